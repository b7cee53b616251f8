#pragma once

#include "ort_api/operators/definition.h"

namespace frit::ort {

// The types, and what the library can tell of the shapes, of a node that this kernel serves.
std::vector<OutputDescription> InferOutputs(const Definition& definition, Node node);

}  // namespace frit::ort
