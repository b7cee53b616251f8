#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "providers/cuda/attention_call.h"
#include "providers/cuda/chain.h"
#include "providers/cuda/convolution_call.h"
#include "providers/cuda/counters.h"
#include "providers/cuda/kernels/catalog.h"
#include "providers/cuda/product_call.h"
#include "src/base/memory_account.h"

// All that the provider asks of CUDA and its libraries. gpu/ makes the calls; the test harness stands in for them, so
// the rest of the provider is tested without a GPU.
namespace frit::cuda {

class Product;
class Queue;

// The grid of a launch; a kernel loops over the items beyond it. An H100 starts only about 700 blocks in a microsecond,
// which is slower than its memory where an item is one vector. So such threads take several, once the GPU is full.
inline int64_t BlocksFor(const KernelCode& kernel, int64_t items) {
  constexpr int64_t kResidentBlocks = 1024, kMostTurns = 8;
  const int64_t blocks = CeilDiv(items, kernel.items_per_block);
  const int64_t turns =
      kernel.items_per_block == kernel.threads ? std::clamp<int64_t>(blocks / kResidentBlocks, 1, kMostTurns) : 1;
  return std::min<int64_t>(CeilDiv(blocks, turns), INT32_MAX);
}

// A CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual Status Replay(Queue& queue) const = 0;
};

// A CUDA stream. Work runs in order, some time after the call that adds it.
class Queue {
 public:
  static constexpr int kMarks = 2;

  virtual ~Queue() = default;

  // `args` is copied during the call. `items` is positive.
  virtual Status Launch(const KernelCode& kernel, int64_t items, const void* args) = 0;
  // Either end may be on the host.
  virtual Status Copy(const void* source, void* target, size_t bytes) = 0;
  // As a Stream's, with a cudaStream_t.
  virtual Status Follow(void* other) = 0;
  virtual Status Precede(void* other) = 0;
  virtual Status Wait() = 0;
  // The first moves one of the kMarks marks behind the work so far. The second waits for the work before it, if any.
  virtual Status Mark(int mark) = 0;
  virtual Status WaitForMark(int mark) = 0;
  // Has the products tune themselves, in one bounded buffer that lasts for the call.
  virtual void Tune(Span<const std::shared_ptr<const Product>> /*products*/) {}
  // What `add_work` adds to the queue is recorded, and not run.
  virtual StatusOr<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> add_work) = 0;
};

// A ProductCall, a ConvolutionCall or an AttentionCall, with its algorithm chosen. Threads may share it.
class Product {
 public:
  virtual ~Product() = default;

  virtual size_t workspace_bytes() const = 0;
  virtual Status Enqueue(Queue& queue, const ProductOperands& operands) const = 0;
  // For Queue::Tune. The call recurs, so a search for a faster algorithm pays. It touches no operand and no run's
  // queue.
  virtual void Tune() const {}
};

class Device {
 public:
  virtual ~Device() = default;

  StatusOr<Buffer> Allocate(size_t bytes) const {
    return MemoryAccount::Charge(Memory::kDevice, bytes, [&] { return AllocateUncharged(bytes); });
  }
  // Host memory that the device can reach too, at the same address.
  virtual StatusOr<Buffer> AllocatePinned(size_t bytes) const = 0;
  virtual StatusOr<std::unique_ptr<Queue>> CreateQueue() const = 0;
  // Fails as Unsupported if the library has no algorithm with the call's epilogue.
  virtual StatusOr<std::shared_ptr<const Product>> PlanProduct(const ProductCall& call) const = 0;
  virtual StatusOr<std::shared_ptr<const Product>> PlanConvolution(const ConvolutionCall& call) const = 0;
  // `own` computes the call with Frit's kernels, and so does the result until Tune finds the library's to be faster.
  virtual std::shared_ptr<const Product> OfferAttention(const AttentionCall& call,
                                                        const std::shared_ptr<const Product>& own) const = 0;
  // The kernels last as long as the device.
  virtual StatusOr<ChainKernels> CompileChain(const Chain& chain) const = 0;
  // Does the slow part of CompileChain for all of these side by side. A failure shows when the chain is asked for.
  virtual void PrecompileChains(Span<const Chain> /*chains*/) const {}
  // As a Provider's.
  virtual std::vector<std::pair<std::string, std::string>> facts() const = 0;

  Counters& counters() const { return counters_; }

 private:
  virtual StatusOr<Buffer> AllocateUncharged(size_t bytes) const = 0;

  mutable Counters counters_;
};

}  // namespace frit::cuda
