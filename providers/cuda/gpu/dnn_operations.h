#pragma once

#include "providers/cuda/gpu/dnn_graph.h"

// Frit's calls, spelled in cuDNN's operations. Their operands take the slots that each call's comment gives.
namespace frit::cuda {

DnnGraph GraphOf(const ConvolutionCall& call);
DnnGraph GraphOf(const AttentionCall& call);

}  // namespace frit::cuda
