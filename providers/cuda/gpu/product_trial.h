#pragma once

#include <string>
#include <vector>

#include "providers/cuda/gpu/trial_bench.h"

namespace frit::cuda {

// Compares ways to compute one product, on the TrialBench.
class ProductTrial {
 public:
  using Enqueue = absl::FunctionRef<Status(GpuQueue&, const ProductOperands&)>;

  // A smaller gain may be noise.
  static constexpr float kLeastGain = 1.03F;

  // Of any Product. Operands are counted in elements, and one that is left out has none.
  struct Sizes {
    DataType dtype = kUndefined, result_dtype = kUndefined;  // Of a and b, and of the rest.
    int64_t a = 0, b = 0, c = 0, bias = 0, d = 0;
    double operations = 0;
  };

  // Fails if the operands would take too much memory, or the result is too small to tell two orders of summing apart.
  static StatusOr<ProductTrial> Create(const Device& device, const Sizes& sizes, size_t workspace_bytes);
  static StatusOr<ProductTrial> Create(const Device& device, const ProductCall& call, size_t workspace_bytes);

  // The result's bytes, and a digest of them, from operands that are random but the same in each call.
  StatusOr<std::string> Result(Enqueue enqueue);
  StatusOr<size_t> Digest(Enqueue enqueue);
  // In a unit that is the same for the whole trial.
  StatusOr<float> Time(Enqueue enqueue);

 private:
  TrialBench* bench_ = nullptr;
  size_t result_bytes_ = 0;
  std::vector<ProductOperands> calls_;
};

}  // namespace frit::cuda
