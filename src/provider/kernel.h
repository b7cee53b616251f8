#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "src/base/datum.h"
#include "src/base/thread_pool.h"
#include "src/graph/graph.h"

namespace frit {

class Stream;

// An operand or a result at plan time.
struct TensorSpec {
  size_t rank() const { return shape.size(); }
  int64_t count() const { return ElementCount(shape); }

  DataType dtype = kUndefined;  // Undefined for one that is left out.
  Shape shape;
  Tensor contents;  // Defined for a PlanInput.
};

// What a kernel sees once per set of shapes. The shape rule has already accepted them.
class PrepareContext {
 public:
  PrepareContext(const Node& node, Span<const TensorSpec> inputs, Span<const TensorSpec> outputs, int threads)
      : node_(node), inputs_(inputs), outputs_(outputs), threads_(threads) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  int threads() const { return threads_; }

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return outputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index].dtype != kUndefined; }
  bool has_output(size_t index) const { return index < outputs_.size() && outputs_[index].dtype != kUndefined; }
  const TensorSpec& input(size_t index) const { return inputs_[index]; }
  const TensorSpec& output(size_t index) const { return outputs_[index]; }
  // The shapes of the first `count` inputs; null for one that is left out.
  absl::InlinedVector<const Shape*, 8> shapes(size_t count) const {
    absl::InlinedVector<const Shape*, 8> shapes(count);
    for (size_t i = 0; i < count; ++i) shapes[i] = has_input(i) ? &inputs_[i].shape : nullptr;
    return shapes;
  }
  // The contents of a PlanInput; empty if it is left out.
  Shape ints(size_t index) const { return has_input(index) ? input(index).contents.ToInts() : Shape(); }

  // Reserves uninitialised memory for the length of the step, in the provider's memory. Give the result to
  // RunContext::scratch. The plan is refused if the total is more than size_t holds.
  size_t ReserveScratch(uint64_t bytes) {
    const auto offset = static_cast<size_t>(scratch_bytes_);
    scratch_bytes_ += RoundUp(static_cast<int64_t>(bytes), kAlignment);
    return offset;
  }
  uint64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const Node& node_;
  Span<const TensorSpec> inputs_;
  Span<const TensorSpec> outputs_;
  int threads_;
  uint64_t scratch_bytes_ = 0;
};

// What a step sees in each run. An operand that is left out, or that the kernel has packed, is null.
// Operands are aligned to their element type only.
class RunContext {
 public:
  RunContext(Span<void* const> inputs, Span<void* const> outputs, void* scratch, ThreadPool& pool, Stream* stream)
      : inputs_(inputs), outputs_(outputs), scratch_(scratch), pool_(pool), stream_(stream) {}

  template <class T = void>
  const T* input(size_t index) const {
    return index < inputs_.size() ? static_cast<const T*>(inputs_[index]) : nullptr;
  }
  template <class T = void>
  T* output(size_t index) const {
    return index < outputs_.size() ? static_cast<T*>(outputs_[index]) : nullptr;
  }
  template <class T = void>
  T* scratch(size_t offset) const {
    return static_cast<T*>(static_cast<void*>(static_cast<std::byte*>(scratch_) + offset));
  }

  ThreadPool& pool() const { return pool_; }
  // The stream that the step's provider created for this run; null on the host.
  Stream* stream() const { return stream_; }

 private:
  Span<void* const> inputs_;
  Span<void* const> outputs_;
  void* scratch_;
  ThreadPool& pool_;
  Stream* stream_;
};

// A node, prepared for one set of shapes. Concurrent runs share it, so it keeps no state and allocates nothing.
using Step = std::function<Status(const RunContext&)>;

// A node, compiled once per session. It outlives its steps, and the node outlives it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // For ordinary operators. Not called when every result is empty.
  virtual StatusOr<Step> Prepare(PrepareContext& context) const;
  // For Trait::kSelfSized operators, which run on the host. Returns one datum per result; an input that is
  // left out is none. The shape rule has already accepted the inputs.
  virtual StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& pool) const;

  // Whether the kernel keeps its own form of this constant input, so that the runtime can drop the original.
  virtual bool HasPacked(size_t /*input*/) const { return false; }
  // The memory that those forms take.
  virtual size_t packed_bytes() const { return 0; }
};

}  // namespace frit
