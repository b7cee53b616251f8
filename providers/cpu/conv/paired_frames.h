#pragma once

#include "providers/cpu/conv/method.h"

// A filter bank over a signal, such as an STFT, whose windows are several hops long. With each hop as one pixel, it is
// a convolution at stride one, and Winograd's F(2, 3) and F(2, 2) apply. They take nothing from outside a window, so
// that silence beside a loud frame stays silent, which larger tiles would not ensure.
namespace frit::cpu {

bool SuitsPairedFrames(const ConvProblem& problem);

// The weights are packed for the implicit product.
ConvStep PairedFramesStep(const ConvProblem& problem, PrepareContext& context);

}  // namespace frit::cpu
