#include <limits>

#include "contrib_ops/families.h"
#include "contrib_ops/indices.h"
#include "contrib_ops/products.h"
#include "src/ops/choice.h"
#include "src/ops/window.h"

// Sampling, pooling and transposed convolution.
namespace frit::contrib {
namespace {

// Where the samples of each box fall along one axis of the image.
struct Samples {
  Value* inside;    // Whether a sample is within the image.
  Value* position;  // In pixels, and 0 if it is not.
};

// Axis 0 is the height. Both results are [boxes, samples, 1, 1] for it, and [boxes, 1, samples, 1] for the width.
Samples SampleAxis(Builder& b, Value* image, Value* boxes, Value* crop_size, int64_t axis) {
  const DataType dtype = boxes->dtype();
  Value *zero = b.Scalar(0, boxes), *one = b.Scalar(1, boxes);
  Value* edge = b.Op("Sub", {b.Cast(b.Extent(image, 2 + axis), dtype), one});
  Value* count = b.Slice(crop_size, 0, axis, axis + 1);
  Value* last = b.Op("Sub", {b.Cast(count, dtype), one});
  Value* index = b.Cast(Positions(b, count), dtype);
  Value *start = b.Slice(boxes, 1, axis, axis + 1), *end = b.Slice(boxes, 1, axis + 2, axis + 3);

  Value* step = b.Op("Div", {b.Op("Mul", {b.Op("Sub", {end, start}), edge}), b.Op("Max", {last, one})});
  Value* position = b.Op("Add", {b.Op("Mul", {start, edge}), b.Op("Mul", {index, step})});
  // The last sample is set apart, so that rounding cannot push it out of the image. A lone one is the box's centre.
  Value* centre = b.Op("Mul", {b.Op("Add", {start, end}), b.Scalar(0.5, boxes)});
  Value* closing = b.Op("Mul", {b.Op("Where", {b.Op("Equal", {last, zero}), centre, end}), edge});
  position = b.Unsqueeze(b.Op("Where", {b.Op("Equal", {index, last}), closing, position}), {2 - axis, 3});
  Value* inside = b.Op("And", {b.Op("GreaterOrEqual", {position, zero}), b.Op("LessOrEqual", {position, edge})});
  return {inside, b.Op("Where", {inside, position, zero})};
}

// TensorFlow's crop_and_resize. The image has its channels last meanwhile, so that a pixel is one row to gather.
StatusOr<Values> LowerCropAndResize(Builder& b, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "mode", {"bilinear", "nearest"}));
  FRIT_ASSIGN(Value * image, InputOfRank(b, node, 0, 4));
  FRIT_ASSIGN(Value * boxes, InputOfRank(b, node, 1, 2));
  FRIT_ASSIGN(Value * image_of_box, InputOfRank(b, node, 2, 1));
  FRIT_TRY(CheckInputShape(node, 1, {KnownExtent(image_of_box, 0), 4}));
  FRIT_TRY(CheckInputShape(node, 3, {2}));
  Value* crop_size = AsInt64(b, node.input(3), {2});
  const Samples y = SampleAxis(b, image, boxes, crop_size, 0);
  const Samples x = SampleAxis(b, image, boxes, crop_size, 1);

  const auto [to_first, to_last] = ChannelOrders::OfRank(4);
  Value* pixels = b.Op("Flatten", {b.Transpose(image, to_last)}, {{"axis", 3}});
  Value* first_row =
      b.Op("Mul", {b.Unsqueeze(b.Cast(WithoutWrapping(b, image_of_box), kInt64), {1, 2, 3}), b.Extent(image, 2)});
  const auto at = [&](Value* row, Value* column) {
    Value* first = b.Op("Mul", {b.Op("Add", {first_row, b.Cast(row, kInt64)}), b.Extent(image, 3)});
    return Gather(b, pixels, b.Op("Squeeze", {b.Op("Add", {first, b.Cast(column, kInt64)}), b.Ints({3})}));
  };
  const auto nearest = [&](const Samples& axis) {
    return b.Op("Floor", {b.Op("Add", {axis.position, b.Scalar(0.5, boxes)})});
  };
  const auto interpolate = [&](const Samples& axis, const auto& value_at) {
    Value* below = b.Op("Floor", {axis.position});
    Value* low = value_at(below);
    Value* rise = b.Op("Sub", {value_at(b.Op("Ceil", {axis.position})), low});
    return b.Op("Add", {low, b.Op("Mul", {rise, b.Op("Sub", {axis.position, below})})});
  };
  const auto along_row = [&](Value* row) { return interpolate(x, [&](Value* column) { return at(row, column); }); };
  Value* crops =
      node.attributes.GetString("mode") == "nearest" ? at(nearest(y), nearest(x)) : interpolate(y, along_row);
  Value* outside = b.Scalar(node.attributes.GetFloat("extrapolation_value"), image);
  return Values{b.Transpose(b.Op("Where", {b.Op("And", {y.inside, x.inside}), crops, outside}), to_first)};
}

StatusOr<Values> LowerGridSample(Builder& b, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "mode", {"bilinear", "nearest", "bicubic"}));
  Attributes attributes = node.attributes;
  const std::string& mode = node.attributes.GetString("mode");
  if (mode != "nearest") attributes.Set("mode", mode == "bilinear" ? "linear" : "cubic");
  return Values{b.Op("GridSample", node.inputs(), attributes)};
}

StatusOr<Values> LowerNhwcMaxPool(Builder& b, const Node& node) {
  const size_t rank = node.attributes.GetInts("kernel_shape").size() + 2;
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, 0, rank));
  const auto [to_first, to_last] = ChannelOrders::OfRank(rank);
  return Values{b.Transpose(b.Op("MaxPool", {b.Transpose(x, to_first)}, node.attributes), to_last)};
}

StatusOr<Values> LowerMaxpoolWithMask(Builder& b, const Node& node) {
  Value* lowest = b.Scalar(std::numeric_limits<float>::lowest(), node.input(0));
  return Values{
      b.Op("MaxPool", {b.Op("Where", {b.Cast(node.input(1), kBool), node.input(0), lowest})}, node.attributes)};
}

// A transposed convolution's padding crops its result.
StatusOr<Values> LowerConvTransposeWithDynamicPads(Builder& b, const Node& node) {
  Value* y = b.Op("ConvTranspose", {node.input(0), node.input(1), node.input(3)}, node.attributes);
  if (node.input(2) == nullptr || node.attributes.GetString("auto_pad") != "NOTSET") return Values{y};
  FRIT_ASSIGN(const size_t rank, InputRank(node, 1, {3, 4, 5}));
  const Shape axes = FirstAxes(rank);
  Value* crops = b.Op("Neg", {node.input(2)});
  return Values{b.Op("Pad", {y, crops, nullptr, b.Ints(Shape(axes.begin() + 2, axes.end()))})};
}

OpDef& DefineMaxPool(OpRegistry& ops, std::string_view name, TypeSet types) {
  return WithWindowAttributes(ops.Define(name))
      .Input("X", types)
      .Output("Y")
      .RequiredAttr("kernel_shape", AttributeType::kInts);
}

}  // namespace

void DefineImages(OpRegistry& ops) {
  ops.Define("com.microsoft.CropAndResize")
      .Input("X", kFloat32 | kFloat64)
      .Input("rois", SameAs(0))
      .Input("batch_indices", kInt32)
      .Input("crop_size", kInt32)
      .Output("Y")
      .Attr("extrapolation_value", 0.0)
      .Attr("mode", "bilinear")
      .Decompose(LowerCropAndResize);

  ops.Define("com.microsoft.GridSample")
      .Input("X", kFloatTypes)
      .Input("Grid", SameAs(0))
      .Output("Y")
      .Attr("align_corners", 0)
      .Attr("mode", "bilinear")
      .Attr("padding_mode", "zeros")
      .Decompose(LowerGridSample);

  DefineMaxPool(ops, "com.microsoft.NhwcMaxPool", kByteTypes).Attr("ceil_mode", 0).Decompose(LowerNhwcMaxPool);
  DefineMaxPool(ops, "com.microsoft.MaxpoolWithMask", kFloat32)
      .Input("M", kInt32)
      .Attr("storage_order", 0)
      .Decompose(LowerMaxpoolWithMask);

  DefineConvolution(ops, "com.microsoft.ConvTransposeWithDynamicPads")
      .Input("X", kFloatTypes)
      .Input("W", SameAs(0))
      .Input("Pads?", kInt64)
      .Input("B?", SameAs(0))
      .Output("Y")
      .OptionalAttr("output_padding", AttributeType::kInts)
      .Decompose(LowerConvTransposeWithDynamicPads);
}

}  // namespace frit::contrib
