#pragma once

#include "providers/cpu/product/product.h"
#include "providers/cpu/signal/sweep.h"

// A recurrent layer's GEMM of each step, in float32. It is too short for the schedule of product.h, and drives the same
// tiles itself.
namespace frit::cpu::recurrent {

// In floats, and a whole number of cache lines.
int64_t StatePanelsSize(int64_t depth, int64_t columns);
void PackStatePanels(const MatrixView& matrix, float* panels);

void MultiplyState(const StateProduct<float>& product, const float* panels, int64_t depth);

}  // namespace frit::cpu::recurrent
