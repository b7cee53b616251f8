#pragma once

#include "src/graph/graph.h"

namespace frit::cpu {

// Whether the node is a frit.Attention that multiplies bfloat16 as it is. That rounds the softmax's weights too, so the
// caller must have asked for it.
bool AttendsInPairs(const Node& node);

}  // namespace frit::cpu
