#pragma once

#include "providers/cpu/conv/method.h"

// A transposed convolution with too few filters to fill a vector, such as an inverse STFT. Each pixel is multiplied by
// all taps at once, as by that many filters, which gives its frame. The frames are then added where they overlap.
namespace frit::cpu {

bool SuitsOverlapAdd(const Attributes& attributes, const Shape& weights);

// The problem has the transposed window. The weights are packed for the implicit product, as a run of all taps.
ConvStep OverlapAddStep(const ConvProblem& problem, PrepareContext& context);

}  // namespace frit::cpu
