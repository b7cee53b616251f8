#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "providers/cuda/device.h"
#include "test/providers/cuda/harness/emulator.h"

namespace frit::test {

// Runs kernels in the emulator, and library calls as libraries.h does. Its memory is the host's.
class EmulatedDevice final : public cuda::Device {
 public:
  struct Counts {
    std::atomic<int> launches, recordings, replays;  // A replay's launches do not count.
    std::atomic<int> live_recordings;
    std::atomic<int> offers;  // Of attention.
    std::atomic<int> waits;   // Those that find work.
  };

  StatusOr<Buffer> AllocatePinned(size_t bytes) const override;
  // A queue's address is what Follow and Precede take for a stream.
  StatusOr<std::unique_ptr<cuda::Queue>> CreateQueue() const override;
  StatusOr<std::shared_ptr<const cuda::Product>> PlanProduct(const cuda::ProductCall& call) const override;
  StatusOr<std::shared_ptr<const cuda::Product>> PlanConvolution(const cuda::ConvolutionCall& call) const override;
  // The library takes over at once, unless it has no epilogues.
  std::shared_ptr<const cuda::Product> OfferAttention(const cuda::AttentionCall& call,
                                                      const std::shared_ptr<const cuda::Product>& own) const override;
  StatusOr<cuda::ChainKernels> CompileChain(const cuda::Chain& chain) const override;
  std::vector<std::pair<std::string, std::string>> facts() const override { return {{"card", "emulated on the host"}}; }

  // The libraries and the driver may refuse any of these.
  bool has_epilogues = true, can_record = true;
  size_t largest_allocation = SIZE_MAX;
  // With a small one, the kernels must loop over their items.
  int64_t largest_grid = INT64_MAX;

  mutable Counts counts = {};

 private:
  StatusOr<Buffer> AllocateUncharged(size_t bytes) const override;

  mutable std::list<HostKernel> chains_;
};

}  // namespace frit::test
