#pragma once

#include <cstddef>

#include "src/graph/graph.h"

namespace frit::cpu {

// Whether the node is a product whose factors the processor can multiply as bfloat16, given a wide result.
bool MultipliesPairs(const Node& node);

// Whether the node's kernel packs this half-precision weight in 16 bits, and takes its other operands in float32.
bool PacksHalfWeight(const Node& node, size_t input);

}  // namespace frit::cpu
