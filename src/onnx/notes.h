#pragma once

#include "src/onnx/model.h"

// Standard ONNX cannot say that an overflow is an error, or that a product may round its activations. So a saved model
// keeps Graph::rounded_to_float16 and Graph::int8_activations in its metadata.
namespace frit {

void WriteNotes(Model& model);
void ReadNotes(Model& model);

}  // namespace frit
