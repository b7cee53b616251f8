#pragma once

#include "providers/cpu/conv/pixel_kernels.h"

namespace frit::cpu {

// With sums this short, a general tile would spend a large part of its time on starting and ending them.
inline constexpr int64_t kShallowDepth = 192;

using PanelProduct = void (*)(const PixelRun& run, const PanelWeights& weights, const Epilogue& finish,
                              Span<const float> ahead);

// PixelKernels::multiply, if the activation IsCheap and a residual has whole vectors. Its sums start from the bias, and
// its tiles know nothing of taps or scales.
PanelProduct ShallowProduct();

}  // namespace frit::cpu
