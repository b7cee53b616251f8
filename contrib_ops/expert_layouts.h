#pragma once

#include "src/base/tensor.h"

// QMoE's weights as they are stored for a GPU. Each function takes all experts' bytes, and lazily gives the plain
// levels, [experts, columns, depth * bits / 8].
namespace frit::contrib {

// The order in which CUTLASS's mixed GEMM reads integers on Ampere.
StatusOr<Tensor> FromCutlassLayout(const Tensor& stored, int64_t columns, int64_t depth, int64_t bits);

// Twice a float4e2m1 is an integer from -12 to 12, so this gives levels of 8 bits, for half the scale. Unless it
// `follows_depth`, a stored row holds all columns at one depth.
Tensor FromFloat4(const Tensor& stored, int64_t columns, int64_t depth, bool follows_depth);

}  // namespace frit::contrib
