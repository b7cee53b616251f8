#include "src/ops/transformer/lowering.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace frit::ops {

StatusOr<size_t> InputRank(const Node& node, size_t index, std::initializer_list<size_t> allowed) {
  const std::string& name = node.def().input(index)->name;
  const Value* input = node.input(index);
  if (!input->has_shape()) return Unsupported("the rank of input '", name, "' must be known when the model loads");
  FRIT_REQUIRE(allowed.size() == 0 || std::ranges::count(allowed, input->rank()) > 0, "input '", name, "' has shape ",
               ToString(input->shape()), ", but its rank must be ", absl::StrJoin(allowed, " or "));
  return input->rank();
}

Status CheckInputShape(const Node& node, size_t index, const Dims& shape) {
  const Value* input = node.input(index);
  if (input == nullptr || !input->has_shape()) return OkStatus();
  const auto may_match = [](const Dim& a, const Dim& b) { return !ProvablyDifferent(a, b); };
  FRIT_REQUIRE(std::ranges::equal(input->shape(), shape, may_match), "input '", node.def().input(index)->name,
               "' has shape ", ToString(input->shape()), ", but must have shape ", ToString(shape));
  return OkStatus();
}

StatusOr<Value*> InputOfRank(Builder& b, const Node& node, size_t index, size_t rank) {
  Value* input = node.input(index);
  if (input == nullptr) return nullptr;
  if (input->has_shape()) {
    FRIT_TRY(InputRank(node, index, {rank}).status());
    return input;
  }
  return b.Reshape(input, Shape(rank, 0));
}

Dim KnownExtent(const Value* x, int64_t axis) {
  if (x == nullptr || !x->has_shape()) return Dim::Unknown();
  const StatusOr<int> index = NormalizeAxis(axis, x->rank());
  return index.ok() ? x->shape()[*index] : Dim::Unknown();
}

Dim KnownPart(const Value* x, int64_t parts) { return FloorDiv(KnownExtent(x, -1), parts); }

Dim FirstConstant(std::initializer_list<Dim> candidates) {
  const Dim* found = std::ranges::find_if(candidates, &Dim::is_constant);
  return found != candidates.end() ? *found : Dim::Unknown();
}

Values ResultsFor(const Node& node, Values results) {
  results.resize(node.outputs().size());
  return results;
}

Value* Concat(Builder& b, const Values& parts, int64_t axis) { return b.Op("Concat", parts, {{"axis", axis}}); }

Value* Gather(Builder& b, Value* x, Value* indices, int64_t axis) {
  return b.Op("Gather", {x, indices}, {{"axis", axis}});
}

Value* AddIfGiven(Builder& b, Value* x, Value* addend) { return addend != nullptr ? b.Op("Add", {x, addend}) : x; }

Value* AsInt64(Builder& b, Value* x, const Shape& shape) { return b.Reshape(b.Cast(x, kInt64), shape); }

Value* Positions(Builder& b, Value* count) { return b.Op("Range", {b.Int(0), b.Op("Squeeze", {count}), b.Int(1)}); }

Value* Prefix(Builder& b, Value* x, int64_t axis, Value* count) {
  return b.Op("Slice", {x, b.Ints({0}), count, b.Ints({axis})});
}

Value* SplitLastAxis(Builder& b, Value* x, int64_t parts) {
  Value* size = b.Op("Div", {b.Extent(x, -1), b.Int(parts)});
  return ReshapeTo(b, x, {b.Op("Shape", {x}, {{"end", -1}}), b.Ints({parts}), size});
}

Value* MergeLastAxes(Builder& b, Value* x) {
  return ReshapeTo(b, x, {b.Op("Shape", {x}, {{"end", -2}}), b.Op("Mul", {b.Extent(x, -2), b.Extent(x, -1)})});
}

Value* Zeros(Builder& b, const Values& extents, const Value* like) {
  return b.Op("Expand", {b.Scalar(0, like), Concat(b, extents)});
}

Value* PadLastAxis(Builder& b, Value* x, Value* extent, double fill) {
  if (extent->fact.elements == Dims{KnownExtent(x, -1)}) return x;
  Value* pads = Concat(b, {b.Ints({0}), b.Op("Sub", {extent, b.Extent(x, -1)})});
  return b.Op("Pad", {x, pads, b.Scalar(fill, x), b.Ints({-1})});
}

}  // namespace frit::ops
