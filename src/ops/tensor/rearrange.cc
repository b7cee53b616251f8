#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/tensor/operands.h"

// Operators that reorder, repeat or blank a tensor's elements.
namespace frit::ops {
namespace {

// The input's shape, if its elements are known and the result is small enough to take them.
std::optional<Shape> TrackedInput(ShapeContext& context) {
  if (context.elements(0) == nullptr || !TrackedShape(context, 0)) return std::nullopt;
  return ToShape(context.shape(0));
}

Status TransposeShapes(ShapeContext& context) {
  const Dims& data = context.shape(0);
  const Shape permutation = Permutation(context.attributes(), data.size());
  const StatusOr<Shape> axes = DistinctAxes(permutation, data.size());
  FRIT_REQUIRE(axes.ok() && *axes == permutation && permutation.size() == data.size(), "perm is ",
               ToString(permutation), ", but must list each axis of ", ToString(data), " once, counting from 0");
  Dims shape;
  for (const int64_t axis : permutation) shape.push_back(data[axis]);
  context.SetShape(0, shape);
  if (const auto input = TrackedInput(context)) PassElements(context, 0, TransposeView(*input, permutation));
  return OkStatus();
}

Status ExpandShapes(ShapeContext& context) {
  // PyTorch exports x.expand(n) with a scalar.
  std::optional<Dims> target =
      Dims{context.elements(1) != nullptr && context.rank(1) == 0 ? (*context.elements(1))[0] : Dim::Unknown()};
  if (context.rank(1) != 0) {
    FRIT_ASSIGN(target, ListedExtents(context, 1));
  }
  if (!target) return OkStatus();
  FRIT_ASSIGN(const Dims shape, BroadcastShapes(context.shape(0), *target));
  context.SetShape(0, shape);
  if (const auto input = TrackedInput(context)) PassElements(context, 0, ExpandView(*input, *ToShape(shape)));
  return OkStatus();
}

Status TileShapes(ShapeContext& context) {
  Dims shape = context.shape(0);
  FRIT_TRY(context.RequireShape(1, {static_cast<int64_t>(shape.size())}));
  FRIT_ASSIGN(const std::optional<Dims> repeats, ListedExtents(context, 1));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = repeats ? shape[axis] * (*repeats)[axis] : Dim::Unknown();
  }
  context.SetShape(0, shape);
  const std::optional<Shape> input = TrackedInput(context);
  if (input && context.ints(1) && Product(shape) != 0) PassElements(context, 0, TileView(*input, *context.ints(1)));
  return OkStatus();
}

Status TriluShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 2));
  FRIT_TRY(context.RequireOneElement(1));
  return SameShapeAsInput(context);
}

Status ReverseSequenceShapes(ShapeContext& context) {
  const int64_t batch_axis = context.attributes().GetInt("batch_axis");
  const int64_t time_axis = context.attributes().GetInt("time_axis");
  FRIT_REQUIRE((batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0), "batch_axis is ", batch_axis,
               " and time_axis is ", time_axis, ", but one must be 0 and the other 1");
  FRIT_TRY(context.RequireMinRank(0, 2));
  FRIT_TRY(context.RequireShape(1, {context.shape(0)[batch_axis]}));
  return SameShapeAsInput(context);
}

// An image's extents and the block size, each as a vector of one element.
struct BlockedImage {
  Value* batch;
  Value* channels;
  Value* height;
  Value* width;
  Value* block;
};

StatusOr<BlockedImage> MeasureImage(Builder& builder, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "mode", {"DCR", "CRD"}));
  Value* x = node.input(0);
  const int64_t block = node.attributes.GetInt("blocksize");
  FRIT_REQUIRE(block > 0 && block <= 1 << 20, "blocksize is ", block, ", but must be positive and fit the image");
  FRIT_REQUIRE(!x->has_shape() || x->rank() == 4, "the input has shape ", ToString(x->shape()),
               ", but must be [batch, channels, height, width]");
  return BlockedImage{builder.Extent(x, 0), builder.Extent(x, 1), builder.Extent(x, 2), builder.Extent(x, 3),
                      builder.Ints({block})};
}

StatusOr<Values> DecomposeDepthToSpace(Builder& builder, const Node& node) {
  FRIT_ASSIGN(const BlockedImage image, MeasureImage(builder, node));
  const auto& [batch, channels, height, width, block] = image;
  Value* depth = builder.Op("Div", {channels, builder.Op("Mul", {block, block})});
  Value* x = node.input(0);
  x = node.attributes.GetString("mode") == "DCR"
          ? builder.Transpose(ReshapeTo(builder, x, {batch, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2})
          : builder.Transpose(ReshapeTo(builder, x, {batch, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return Values{
      ReshapeTo(builder, x, {batch, depth, builder.Op("Mul", {height, block}), builder.Op("Mul", {width, block})})};
}

StatusOr<Values> DecomposeSpaceToDepth(Builder& builder, const Node& node) {
  FRIT_ASSIGN(const BlockedImage image, MeasureImage(builder, node));
  const auto& [batch, channels, height, width, block] = image;
  Value* rows = builder.Op("Div", {height, block});
  Value* columns = builder.Op("Div", {width, block});
  Value* x = ReshapeTo(builder, node.input(0), {batch, channels, rows, block, columns, block});
  Value* depth = builder.Op("Mul", {channels, builder.Op("Mul", {block, block})});
  const Shape order = node.attributes.GetString("mode") == "DCR" ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4};
  return Values{ReshapeTo(builder, builder.Transpose(x, order), {batch, depth, rows, columns})};
}

}  // namespace

void DefineRearrangements(OpRegistry& ops) {
  ops.Define("Transpose")
      .Input("data")
      .Output("transposed")
      .OptionalAttr("perm", AttributeType::kInts)
      .Shapes(TransposeShapes);
  ops.Define("Expand").Input("input").PlanInput("shape").Output("output").Shapes(ExpandShapes);
  ops.Define("Tile").Input("input").PlanInput("repeats").Output("output").Shapes(TileShapes);
  ops.Define("Trilu").Input("input").PlanInput("k?").Output("output").Attr("upper", 1).Shapes(TriluShapes);
  ops.Define("ReverseSequence")
      .Input("input")
      .Input("sequence_lens", kInt64)
      .Output("Y")
      .Attr("batch_axis", 1)
      .Attr("time_axis", 0)
      .Shapes(ReverseSequenceShapes);
  ops.Define("DepthToSpace")
      .Input("input")
      .Output("output")
      .RequiredAttr("blocksize", AttributeType::kInt)
      .Attr("mode", "DCR")
      .Decompose(DecomposeDepthToSpace);
  ops.Define("SpaceToDepth")
      .Input("input")
      .Output("output")
      .RequiredAttr("blocksize", AttributeType::kInt)
      .Attr("mode", "DCR")
      .Decompose(DecomposeSpaceToDepth);
}

}  // namespace frit::ops
