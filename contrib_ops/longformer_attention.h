#pragma once

#include "src/ops/builder.h"

namespace frit::contrib {

struct LongformerOperands {
  // Q, K and V side by side, [batch, length, 3 * width], for the tokens that attend in a window and for the others.
  Value* local;
  Value* global;
  // Both [batch, length]. `padding` is added to the scores, and is negative where a token is padding.
  Value* padding;
  Value* is_global;
};

// Follows the node's num_heads, scale and window.
StatusOr<Value*> AttendInWindows(Builder& b, const Node& node, const LongformerOperands& operands);

}  // namespace frit::contrib
