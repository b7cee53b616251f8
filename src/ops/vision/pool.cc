#include <cmath>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"
#include "src/ops/window.h"

namespace frit::ops {
namespace {

Status RequireValidOrder(const Attributes& attributes) {
  FRIT_REQUIRE(!attributes.Has("p") || attributes.GetInt("p") >= 1, "p is ", attributes.GetInt("p"),
               ", but must be positive");
  return OkStatus();
}

// On a symbolic extent, a window that may overhang counts as one, and the nodes downstream were simplified for that.
Status RequireCountedWindows(const ShapeContext& context, const Dims& kernel, const Dims& extents) {
  const Value* loaded = context.node().output();
  if (Product(extents) != 0 || !loaded->has_shape() || Product(loaded->shape()) == 0) return OkStatus();
  FRIT_ASSIGN(const Dims counted, WindowExtents(context.attributes(), Dims(kernel.size(), Dim::Unknown()), kernel));
  for (size_t i = 0; i < kernel.size(); ++i) {
    FRIT_REQUIRE(extents[i] != 0 || counted[i].lower_bound() < 1, "a window of ", kernel[i],
                 " does not fit spatial axis ", i, ", whose extent is ", context.shape(0)[i + 2]);
  }
  return OkStatus();
}

Status PoolShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 3));
  FRIT_TRY(RequireValidOrder(context.attributes()));
  const Dims& x = context.shape(0);
  const Dims kernel = ToDims(context.attributes().GetInts("kernel_shape"));
  FRIT_ASSIGN(const Dims extents, WindowExtents(context.attributes(), Spatial(x), kernel));
  FRIT_TRY(RequireCountedWindows(context, kernel, extents));
  context.SetShape(0, ImageShape(x[0], x[1], extents));
  context.SetShape(1, ImageShape(x[0], x[1], extents));
  return OkStatus();
}

Status MaxUnpoolShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 3));
  const Dims& x = context.shape(0);
  FRIT_TRY(context.RequireShape(1, x));
  const Dims kernel = ToDims(context.attributes().GetInts("kernel_shape"));
  FRIT_ASSIGN(const Dims extents, TransposedWindowExtents(context.attributes(), Spatial(x), kernel));
  const Dims natural = ImageShape(x[0], x[1], extents);
  if (!context.has_input(2)) {
    context.SetShape(0, natural);
    return OkStatus();
  }
  FRIT_TRY(context.RequireShape(2, {static_cast<int64_t>(x.size())}));
  const Dims* wanted = context.elements(2);
  if (wanted == nullptr) {
    context.SetRank(0, x.size());
    return OkStatus();
  }
  for (size_t i = 0; i < x.size(); ++i) {
    FRIT_REQUIRE(!ProvablyLessOrEqual((*wanted)[i] + 1, natural[i]), "output_shape is ", ToString(*wanted),
                 ", but must be at least ", ToString(natural));
  }
  context.SetShape(0, *wanted);
  return OkStatus();
}

Status Col2ImShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(0, 3));
  FRIT_TRY(context.RequireRank(1, 1));
  FRIT_TRY(context.RequireShape(2, context.shape(1)));
  const Dims* image = context.elements(1);
  const Dims* block = context.elements(2);
  if (image == nullptr || block == nullptr) return OkStatus();
  FRIT_REQUIRE(!image->empty(), "image_shape is empty, but at least one extent is expected");
  FRIT_ASSIGN(const Dims positions, WindowExtents(context.attributes(), *image, *block));
  // A product that overflows is no constant, and would match any extent.
  FRIT_REQUIRE(!ToShape(positions) || Product(positions).is_constant(), "the ", ToString(positions),
               " positions of the block are too many");
  const Dims& x = context.shape(0);
  const Dim channels = FloorDiv(x[1], Product(*block));
  FRIT_TRY(context.RequireShape(0, {x[0], channels * Product(*block), Product(positions)}));
  context.SetShape(0, ImageShape(x[0], channels, *image));
  return OkStatus();
}

Value* ReduceSpatial(Builder& b, std::string_view op, Value* x) {
  if (!x->has_shape()) {
    Value* axes = b.Op("Range", {b.Int(2), b.Op("Size", {b.Op("Shape", {x})}), b.Int(1)});
    return b.Op(op, {x, axes}, {{"noop_with_empty_axes", 1}});
  }
  Shape axes;
  for (size_t axis = 2; axis < x->rank(); ++axis) axes.push_back(axis);
  return axes.empty() ? x : b.Op(op, {x, b.Ints(axes)});
}

// Half types are too narrow for sums of powers.
Value* AtLeastFloat(Builder& b, Value* x) { return kHalfTypes.contains(x->dtype()) ? b.Cast(x, kFloat32) : x; }

StatusOr<Values> DecomposeGlobalLpPool(Builder& b, const Node& node) {
  FRIT_TRY(RequireValidOrder(node.attributes));
  const auto p = static_cast<double>(node.attributes.GetInt("p"));
  Value* x = AtLeastFloat(b, node.input(0));
  Value* sum = ReduceSpatial(b, "ReduceSum", b.Op("Pow", {b.Op("Abs", {x}), b.Scalar(p, x)}));
  return Values{b.Cast(b.Op("Pow", {sum, b.Scalar(1 / p, x)}), node.input(0)->dtype())};
}

// The mean of squares over neighbouring channels is an average pool over [batch, 1, channels, positions].
StatusOr<Values> DecomposeLrn(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  const int64_t size = attributes.GetInt("size");
  FRIT_REQUIRE(size >= 1, "size is ", size, ", but must be positive");
  Value* x = AtLeastFloat(b, node.input(0));
  Value* squares = b.Unsqueeze(b.Reshape(b.Op("Mul", {x, x}), {0, 0, -1}), {1});
  Value* mean = b.Op(
      "AveragePool", {squares},
      {{"kernel_shape", Shape{size, 1}}, {"pads", Shape{(size - 1) / 2, 0, size / 2, 0}}, {"count_include_pad", 1}});
  mean = b.Op("Reshape", {mean, b.Op("Shape", {x})});
  Value* scaled = b.Op("Mul", {mean, b.Scalar(attributes.GetFloat("alpha"), x)});
  Value* base = b.Op("Add", {scaled, b.Scalar(attributes.GetFloat("bias"), x)});
  Value* y = b.Op("Div", {x, b.Op("Pow", {base, b.Scalar(attributes.GetFloat("beta"), x)})});
  return Values{b.Cast(y, node.input(0)->dtype())};
}

Status OrderWasFloat(Builder& /*builder*/, NodeDraft& draft) {
  const Attribute* p = draft.attributes.Find("p");
  if (p == nullptr || p->type() != AttributeType::kFloat) return OkStatus();
  const float order = draft.attributes.GetFloat("p");
  if (order != std::trunc(order) || std::abs(order) > 1e9F) return Unsupported("p is ", order, ", not a whole number");
  draft.attributes.Set("p", static_cast<int64_t>(order));
  return OkStatus();
}

// In these opsets ONNX Runtime divides by the whole window, even where that overhangs the padded image.
Status OverhangWasCounted(Builder& /*builder*/, NodeDraft& draft) {
  const auto is_set = [&](std::string_view name) {
    return draft.attributes.Has(name) && *draft.attributes.Find(name) != Attribute(0);
  };
  if (is_set("count_include_pad") && !is_set("ceil_mode")) draft.attributes.Set("frit.count_overhang", 1);
  return OkStatus();
}

OpDef& DefineWindowedPool(OpRegistry& ops, std::string_view name, TypeSet types) {
  return WithWindowAttributes(ops.Define(name))
      .Input("X", types)
      .Output("Y")
      .Attr("ceil_mode", 0)
      .RequiredAttr("kernel_shape", AttributeType::kInts)
      .Shapes(PoolShapes);
}

OpDef& DefineUnary(OpRegistry& ops, std::string_view name, Decomposition decomposition) {
  return ops.Define(name).Input("X", kFloatTypes).Output("Y").Decompose(decomposition);
}

}  // namespace

void DefinePool(OpRegistry& ops) {
  DefineWindowedPool(ops, "MaxPool", kFloatTypes | kInt8 | kUint8).Output("Indices?", kInt64).Attr("storage_order", 0);
  DefineWindowedPool(ops, "AveragePool", kFloatTypes)
      .Attr("count_include_pad", 0)
      .OptionalAttr("frit.count_overhang", AttributeType::kInt)
      .Before(19, OverhangWasCounted);
  DefineWindowedPool(ops, "LpPool", kFloatTypes).Attr("p", 2).Before(2, OrderWasFloat);
  DefineUnary(ops, "GlobalAveragePool", [](Builder& b, const Node& node) -> StatusOr<Values> {
    return Values{ReduceSpatial(b, "ReduceMean", node.input(0))};
  });
  DefineUnary(ops, "GlobalMaxPool", [](Builder& b, const Node& node) -> StatusOr<Values> {
    return Values{ReduceSpatial(b, "ReduceMax", node.input(0))};
  });
  DefineUnary(ops, "GlobalLpPool", DecomposeGlobalLpPool).Attr("p", 2).Before(2, OrderWasFloat);
  DefineUnary(ops, "LRN", DecomposeLrn)
      .Attr("alpha", 1e-4)
      .Attr("beta", 0.75)
      .Attr("bias", 1.0)
      .RequiredAttr("size", AttributeType::kInt);
  ops.Define("MaxUnpool")
      .Input("X", kFloatTypes)
      .Input("I", kInt64)
      .PlanInput("output_shape?")
      .Output("output")
      .RequiredAttr("kernel_shape", AttributeType::kInts)
      .OptionalAttr("pads", AttributeType::kInts)
      .OptionalAttr("strides", AttributeType::kInts)
      .Shapes(MaxUnpoolShapes);
  ops.Define("Col2Im")
      .Input("input", kNumberTypes)
      .PlanInput("image_shape")
      .PlanInput("block_shape")
      .Output("output")
      .OptionalAttr("dilations", AttributeType::kInts)
      .OptionalAttr("pads", AttributeType::kInts)
      .OptionalAttr("strides", AttributeType::kInts)
      .Shapes(Col2ImShapes);
}

}  // namespace frit::ops
