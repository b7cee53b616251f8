#pragma once

#include "src/ops/op_def.h"

// The files of lowerings for what onnxruntime-genai's builder writes beside attention and products.
namespace frit::contrib {

void DefineFloatQuantized(OpRegistry& ops);
void DefineGates(OpRegistry& ops);
void DefineSparseAttention(OpRegistry& ops);
void DefineStateLayers(OpRegistry& ops);

}  // namespace frit::contrib
