#pragma once

#include <string_view>

#include "src/ops/builder.h"
#include "src/ops/tensor/operands.h"

// Steps that the decompositions of transformer operators share, here and in contrib_ops.
namespace frit::ops {

// The rank of an input on which the decomposition depends. Fails unless it is known and among `allowed`.
StatusOr<size_t> InputRank(const Node& node, size_t index, std::initializer_list<size_t> allowed = {});
// Fails if the input is given and provably lacks this shape. Dim::Unknown() matches any extent.
Status CheckInputShape(const Node& node, size_t index, const Dims& shape);
// An input whose rank the operator fixes. If that rank is unknown, each run checks it. Null if it is left out.
StatusOr<Value*> InputOfRank(Builder& b, const Node& node, size_t index, size_t rank);
// What is known at load time about an extent. `x` may be null, and `axis` negative.
Dim KnownExtent(const Value* x, int64_t axis);
// The same for one of `parts` equal parts of the last axis.
Dim KnownPart(const Value* x, int64_t parts);
// The first of the candidates that is an integer, else an unknown.
Dim FirstConstant(std::initializer_list<Dim> candidates);

// `results`, cut or filled to one per output of the node.
Values ResultsFor(const Node& node, Values results);

Value* Concat(Builder& b, const Values& parts, int64_t axis = 0);
Value* Gather(Builder& b, Value* x, Value* indices, int64_t axis = 0);
// x + addend, or x if addend is null.
Value* AddIfGiven(Builder& b, Value* x, Value* addend);
// Integers of any type and shape as an int64 tensor of this shape.
Value* AsInt64(Builder& b, Value* x, const Shape& shape);

// Below, `count`, `extent` and each of `extents` are int64 vectors of one element, as from Builder::Extent.

// 0, 1, ..., count - 1.
Value* Positions(Builder& b, Value* count);
// The first `count` entries along an axis.
Value* Prefix(Builder& b, Value* x, int64_t axis, Value* count);
// [..., parts * size] as [..., parts, size].
Value* SplitLastAxis(Builder& b, Value* x, int64_t parts);
// [..., parts, size] as [..., parts * size].
Value* MergeLastAxes(Builder& b, Value* x);
Value* Zeros(Builder& b, const Values& extents, const Value* like);
// Fills the last axis up to `extent`.
Value* PadLastAxis(Builder& b, Value* x, Value* extent, double fill);

}  // namespace frit::ops
