#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "providers/cuda/gpu/calls.h"

namespace frit::cuda {

// Where the tuner tries things out: memory, a stream and a clock of its own, so that no run's values are touched.
// A process has one at a time, which bounds the memory and keeps trials from disturbing each other. It serves
// Product::Tune, during which the GPU is the current one.
class TrialBench {
 public:
  static constexpr size_t kMostBytes = 512 << 20;

  // While one lives, its thread's trials share a bench. Setting one up costs more than most trials, and freeing its
  // memory waits for the whole GPU.
  class Scope {
   public:
    Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    friend TrialBench;

    // Taken at once: a thread that waited for it inside a product's Tune would block the holder at that product.
    std::unique_lock<std::mutex> turn_;
    std::unique_ptr<TrialBench> bench_;  // Made by the first trial.
  };

  // The current Scope's bench, with at least `bytes` of memory. It holds until the next call.
  static StatusOr<TrialBench*> Reserve(const Device& device, size_t bytes);
  // Writing this much pushes all else out of the current GPU's cache.
  static size_t EvictionBytes();

  std::byte* memory() const { return static_cast<std::byte*>(memory_.get()); }
  GpuQueue& queue() const { return static_cast<GpuQueue&>(*queue_); }

  // The milliseconds that the work takes at best, from a cold cache. It overwrites the memory with small numbers.
  StatusOr<float> Time(absl::FunctionRef<Status()> add_work);

 private:
  static constexpr int kReplays = 3;

  Status Fill();

  Buffer memory_;
  size_t capacity_ = 0, used_ = 0;
  std::unique_ptr<Queue> queue_;
  std::array<std::shared_ptr<CUevent_st>, 2 * kReplays> events_;  // The start and the end of each replay.
};

}  // namespace frit::cuda
