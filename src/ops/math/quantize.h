#pragma once

#include "src/ops/builder.h"

// What the fused operators on quantised tensors share.
namespace frit::ops {

// Declares the attributes `min` and `max`.
OpDef& WithBounds(OpDef& def);

// `x` within the node's bounds, and then quantised by the node's input `scale` and the next, if it has them.
Value* BoundAndQuantize(Builder& b, const Node& node, Value* x, size_t scale);

// Each of these inputs, unless it is left out, must have one element.
Status RequireSingle(const ShapeContext& context, std::initializer_list<size_t> inputs);

}  // namespace frit::ops
