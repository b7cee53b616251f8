#pragma once

#include "src/onnx/model.h"
#include "src/runtime/providers.h"

namespace frit::quantize {

// Makes each weight a constant operand of a MatMul, Gemm, Conv or Gather, and folds batch normalisation into Conv.
// Nothing else is rewritten: the saved graph then assumes nothing of its inputs, and fuses at load as the original did.
Status ExposeWeights(Model& model, const Providers& host, ThreadPool& pool);

}  // namespace frit::quantize
