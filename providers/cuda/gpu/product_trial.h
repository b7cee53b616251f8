#pragma once

#include <vector>

#include "providers/cuda/gpu/trial_bench.h"

namespace frit::cuda {

// Compares ways to compute one GEMM, on the TrialBench.
class ProductTrial {
 public:
  using Enqueue = absl::FunctionRef<Status(GpuQueue&, const ProductOperands&)>;

  // Fails if the operands would take too much memory, or the result is too small to tell two orders of summing apart.
  static StatusOr<ProductTrial> Create(const Device& device, const ProductCall& call, size_t workspace_bytes);

  // A digest of the result's bits, from operands that are random but the same in each call.
  StatusOr<size_t> Digest(Enqueue enqueue);
  // In a unit that is the same for the whole trial.
  StatusOr<float> Time(Enqueue enqueue);

 private:
  TrialBench* bench_ = nullptr;
  size_t result_bytes_ = 0;
  std::vector<ProductOperands> calls_;
};

}  // namespace frit::cuda
