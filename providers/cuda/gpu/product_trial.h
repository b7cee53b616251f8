#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "providers/cuda/gpu/calls.h"

namespace frit::cuda {

// Times ways to compute one product, on operands and a stream of its own, so that no run's values are touched.
// A process has one trial at a time, which bounds their memory and keeps them from disturbing each other.
class ProductTrial {
 public:
  using Enqueue = absl::FunctionRef<Status(GpuQueue&, const ProductOperands&)>;

  // Fails if the operands would take too much memory, or the result is too small to tell two orders of summing apart.
  static StatusOr<ProductTrial> Create(const Device& device, const ProductCall& call, size_t workspace_bytes);

  int ordinal() const { return queue().ordinal(); }
  // For both, the GPU must be the current one.
  // A digest of the result's bits, from operands that are random but the same in each call.
  StatusOr<size_t> Digest(Enqueue enqueue);
  // In a unit that is the same for the whole trial.
  StatusOr<float> Time(Enqueue enqueue);

 private:
  GpuQueue& queue() const { return static_cast<GpuQueue&>(*queue_); }
  Status Fill();

  std::unique_lock<std::mutex> turn_;
  Buffer memory_;
  size_t bytes_ = 0, result_bytes_ = 0;
  std::unique_ptr<Queue> queue_;
  std::shared_ptr<CUevent_st> start_, end_;
  std::vector<ProductOperands> calls_;
};

}  // namespace frit::cuda
