#include <algorithm>

#include "contrib_ops/families.h"
#include "contrib_ops/indices.h"

// Operators that move or make elements. Most were in this domain before the standard had them.
namespace frit::contrib {
namespace {

StatusOr<Values> LowerTrilu(Builder& b, const Node& node) {
  return Values{b.Op("Trilu", node.inputs(), node.attributes)};
}

StatusOr<Values> LowerExpandDims(Builder& b, const Node& node) {
  return Values{b.Op("Unsqueeze", {node.input(0), AsInt64(b, node.input(1), {1})})};
}

StatusOr<Values> LowerGatherND(Builder& b, const Node& node) {
  return Values{b.Op("GatherND", {node.input(0), b.Cast(node.input(1), kInt64)})};
}

// The pads may be a matrix of one row, and the value a vector.
StatusOr<Values> LowerPad(Builder& b, const Node& node) {
  Value* fill = node.input(2) != nullptr ? b.Reshape(node.input(2), {}) : nullptr;
  return Values{b.Op("Pad", {node.input(0), b.Reshape(node.input(1), {-1}), fill}, node.attributes)};
}

StatusOr<Values> LowerRange(Builder& b, const Node& node) {
  Value* delta = node.input(2) != nullptr ? b.Reshape(node.input(2), {}) : b.Scalar(1, node.input(0));
  return Values{b.Op("Range", {b.Reshape(node.input(0), {}), b.Reshape(node.input(1), {}), delta})};
}

// torch.Tensor.unfold: the axis counts the windows, and a new last axis runs within each.
StatusOr<Values> LowerUnfoldTensor(Builder& b, const Node& node) {
  const int64_t size = node.attributes.GetInt("size"), step = node.attributes.GetInt("step");
  FRIT_REQUIRE(size > 0 && step > 0, "size and step must be positive, but are ", size, " and ", step);
  FRIT_ASSIGN(const size_t rank, InputRank(node, 0));
  FRIT_ASSIGN(const int axis, NormalizeAxis(node.attributes.GetInt("dim"), rank));
  Value* x = node.input(0);
  FRIT_REQUIRE(size <= x->shape()[axis].upper_bound(), "size is ", size, ", but axis ", axis, " has ", x->shape()[axis],
               " elements");
  // An axis that turns out too short still gets one window, so that Gather reports it.
  Value* room = b.Op("Max", {b.Op("Sub", {b.Extent(x, axis), b.Int(size)}), b.Int(0)});
  Value* count = b.Op("Add", {b.Op("Div", {room, b.Int(step)}), b.Int(1)});
  Shape order = FirstAxes(rank + 1);
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  return Values{b.Transpose(Gather(b, x, WindowIndices(b, count, b.Ints({size}), step), axis), order)};
}

StatusOr<Values> LowerUnique(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, 0, 1));
  const Values found = b.MultiOp("Unique", {x}, 4, {{"sorted", 0}});
  return ResultsFor(node, {found[0], found[2], found[3]});
}

}  // namespace

void DefineTensors(OpRegistry& ops) {
  ops.Define("com.microsoft.ExpandDims").Input("X").Input("axis", kInt32).Output("Y").Decompose(LowerExpandDims);
  ops.Define("com.microsoft.GatherND")
      .Input("data")
      .Input("indices", kIndexTypes)
      .Output("output")
      .Decompose(LowerGatherND);
  ops.Define("com.microsoft.Pad")
      .Input("data")
      .Input("pads", kInt64)
      .Input("value?", SameAs(0))
      .Output("output")
      .Attr("mode", "constant")
      .Decompose(LowerPad);
  ops.Define("com.microsoft.Range")
      .Input("start", kFloat32 | kFloat64 | kInt16 | kIndexTypes)
      .Input("limit", SameAs(0))
      .Input("delta?", SameAs(0))
      .Output("Y")
      .Decompose(LowerRange);
  ops.Define("com.microsoft.Trilu").Input("X").Input("k?", kInt64).Output("Y").Attr("upper", 1).Decompose(LowerTrilu);
  ops.Define("com.microsoft.UnfoldTensor")
      .Input("input")
      .Output("output")
      .Attr("dim", -1)
      .RequiredAttr("size", AttributeType::kInt)
      .Attr("step", 1)
      .Decompose(LowerUnfoldTensor);
  ops.Define("com.microsoft.Unique")
      .Input("x", kNumberTypes | kBool | kString)
      .Output("y")
      .Output("idx?", kInt64)
      .Output("counts?", kInt64)
      .Decompose(LowerUnique);
}

}  // namespace frit::contrib
