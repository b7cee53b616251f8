#pragma once

#include "providers/cuda/device.h"

// What cuBLASLt and cuDNN compute, as their manuals describe it, in float64.
namespace frit::test {

// These refuse operands whose shapes do not fit together.
Status CheckCall(const cuda::ProductCall& call);
Status CheckCall(const cuda::ConvolutionCall& call);
Status CheckCall(const cuda::AttentionCall& call);

// How a GEMM's algorithms may differ in the last bits.
struct Arithmetic {
  bool sums_in_float = false;
  bool ties_to_even = false;  // In rounding to TF32. Otherwise away from zero, as cvt.rna does.
};

void Compute(const cuda::ProductCall& call, const cuda::ProductOperands& operands, Arithmetic arithmetic = {});
void Compute(const cuda::ConvolutionCall& call, const cuda::ProductOperands& operands);
void Compute(const cuda::AttentionCall& call, const cuda::ProductOperands& operands);

}  // namespace frit::test
