#pragma once

#include "src/onnx/model.h"

// Standard ONNX cannot say that an overflow is an error, so a saved model keeps Graph::rounded_to_float16 in its
// metadata.
namespace frit {

void WriteRoundingNote(Model& model);
void ReadRoundingNote(Model& model);

}  // namespace frit
