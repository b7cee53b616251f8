#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/tensor/operands.h"

// Operators that choose elements by their values.
namespace frit::ops {
namespace {

Status TopKShapes(ShapeContext& context) {
  Dims shape = context.shape(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), shape.size()));
  FRIT_TRY(context.RequireOneElement(1));
  const Dim k = context.elements(1) != nullptr ? (*context.elements(1))[0] : Dim::Unknown();
  FRIT_REQUIRE(k.upper_bound() >= 0 && k.lower_bound() <= shape[axis].upper_bound(), "K is ", k,
               ", but must be from 0 to the axis's extent, ", shape[axis]);
  shape[axis] = k;
  context.SetShape(0, shape);
  context.SetShape(1, shape);
  return OkStatus();
}

Status NonZeroShapes(ShapeContext& context) {
  context.SetShape(0, {static_cast<int64_t>(context.rank(0)), Dim::Unknown()});
  return OkStatus();
}

Status UniqueShapes(ShapeContext& context) {
  Dims shape = {Product(context.shape(0))};
  int axis = 0;
  if (context.attributes().Has("axis")) {
    shape = context.shape(0);
    FRIT_ASSIGN(axis, NormalizeAxis(context.attributes().GetInt("axis"), shape.size()));
  }
  context.SetShape(2, {shape[axis]});
  shape[axis] = Dim::Unknown();
  context.SetShape(0, shape);
  context.SetShape(1, {shape[axis]});
  context.SetShape(3, {shape[axis]});
  return OkStatus();
}

StatusOr<Values> DecomposeCompress(Builder& builder, const Node& node) {
  const bool has_axis = node.attributes.Has("axis");
  Value* data = has_axis ? node.input(0) : builder.Reshape(node.input(0), {-1});
  // ONNX Runtime reads a condition of any shape, as far as the axis goes.
  Value* extent = builder.Extent(data, has_axis ? node.attributes.GetInt("axis") : 0);
  Value* condition = builder.Op("Slice", {builder.Reshape(node.input(1), {-1}), builder.Ints({0}), extent});
  Value* chosen = builder.Op("Squeeze", {builder.Op("NonZero", {condition}), builder.Ints({0})});
  return Values{builder.Op("Gather", {data, chosen}, node.attributes)};
}

}  // namespace

void DefineSelection(OpRegistry& ops) {
  ops.Define("TopK")
      .Input("X", kNumberTypes)
      .PlanInput("K")
      .Output("Values")
      .Output("Indices", kInt64)
      .Attr("axis", -1)
      .Attr("largest", 1)
      .Attr("sorted", 1)
      .Shapes(TopKShapes)
      .InputWasAttr(10, 1, "k");
  ops.Define("NonZero")
      .Input("X", kNumberTypes | kBool | kString)
      .Output("Y", kInt64)
      .Is(Trait::kSelfSized)
      .Shapes(NonZeroShapes);
  ops.Define("Unique")
      .Input("X", kNumberTypes | kBool | kString)
      .Output("Y")
      .Output("indices?", kInt64)
      .Output("inverse_indices?", kInt64)
      .Output("counts?", kInt64)
      .OptionalAttr("axis", AttributeType::kInt)
      .Attr("sorted", 1)
      .Is(Trait::kSelfSized)
      .Shapes(UniqueShapes);
  ops.Define("Compress")
      .Input("input")
      .Input("condition", kBool)
      .Output("output")
      .OptionalAttr("axis", AttributeType::kInt)
      .Decompose(DecomposeCompress);
}

}  // namespace frit::ops
