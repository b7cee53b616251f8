#include <cmath>
#include <limits>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/tensor/operands.h"

// Operators that make a tensor from a description of it.
namespace frit::ops {
namespace {

Status IntegerRangeShapes(ShapeContext& context) {
  const std::optional<Shape> step = context.ints(2);
  if (context.elements(0) == nullptr || context.elements(1) == nullptr || !step) return OkStatus();
  const Dim& start = (*context.elements(0))[0];
  const Dim& limit = (*context.elements(1))[0];
  const int64_t delta = (*step)[0];
  FRIT_REQUIRE(delta != 0, "delta is zero");
  const Dim count =
      delta > 0 ? CeilDiv(Max(limit - start, 0), Dim(delta)) : CeilDiv(Max(start - limit, 0), -Dim(delta));
  context.SetShape(0, {count});
  if (!TrackedShape(context, 0)) return OkStatus();
  Dims elements;
  for (int64_t i = 0; i < count.value(); ++i) elements.push_back(start + Dim(delta) * i);
  context.SetElements(0, std::move(elements));
  return OkStatus();
}

Status FloatRangeShapes(ShapeContext& context) {
  if (context.contents(0) == nullptr || context.contents(1) == nullptr || context.contents(2) == nullptr) {
    return OkStatus();
  }
  const double start = context.contents(0)->ToDoubles()[0];
  const double limit = context.contents(1)->ToDoubles()[0];
  const double delta = context.contents(2)->ToDoubles()[0];
  // Dividing at the operands' own precision gives Range(0, 0.3, 0.1) three elements, not four.
  const double count =
      std::ceil(context.dtype(0) == kFloat64 ? (limit - start) / delta
                                             : static_cast<float>(limit - start) / static_cast<float>(delta));
  FRIT_REQUIRE(delta != 0 && count < 0x1p62, "a range from ", start, " to ", limit, " by ", delta, " has no end");
  context.SetShape(0, {count > 0 ? static_cast<int64_t>(count) : 0});
  return OkStatus();
}

Status RangeShapes(ShapeContext& context) {
  for (const size_t index : {0, 1, 2}) FRIT_TRY(context.RequireOneElement(index));
  context.SetRank(0, 1);
  return kFloatTypes.contains(context.dtype(0)) ? FloatRangeShapes(context) : IntegerRangeShapes(context);
}

Status ConstantOfShapeTypes(ShapeContext& context) {
  context.output(0).dtype = kFloat32;
  if (!context.attributes().Has("value")) return OkStatus();
  const Tensor& value = context.attributes().GetTensor("value");
  FRIT_REQUIRE(value.count() == 1, "value has shape ", ToString(value.shape()), ", but must hold one element");
  context.output(0).dtype = value.dtype();
  return OkStatus();
}

Status ConstantOfShapeShapes(ShapeContext& context) {
  FRIT_ASSIGN(const std::optional<Dims> extents, ListedExtents(context, 0));
  if (!extents) return OkStatus();
  context.SetShape(0, *extents);
  const std::optional<Shape> shape = TrackedShape(context, 0);
  if (shape && (kIndexTypes | kBool).contains(context.output(0).dtype)) {
    context.SetElements(0, Dims(ElementCount(*shape), context.attributes().GetTensor("value").ToInts()[0]));
  }
  return OkStatus();
}

StatusOr<Values> DecomposeEyeLike(Builder& builder, const Node& node) {
  Value* like = node.input(0);
  FRIT_REQUIRE(!like->has_shape() || like->rank() == 2, "the input has shape ", ToString(like->shape()),
               ", but must be a matrix");
  Value* ones = builder.Op("ConstantOfShape", {builder.Op("Shape", {like})},
                           {{"value", Tensor::Scalar(1, node.output()->dtype()).Reshaped({1})}});
  Value* k = builder.Int(node.attributes.GetInt("k"));
  return Values{builder.Op("Trilu", {builder.Op("Trilu", {ones, k}), k}, {{"upper", 0}})};
}

Status OneHotShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireOneElement(1));
  FRIT_REQUIRE(context.rank(2) == 1 && !ProvablyDifferent(context.shape(2)[0], 2), "input 'values' has shape ",
               ToString(context.shape(2)), ", but must be [off_value, on_value]");
  Dims shape = context.shape(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), shape.size() + 1));
  const Dim depth = context.elements(1) != nullptr   ? (*context.elements(1))[0]
                    : context.contents(1) != nullptr ? Dim(context.contents(1)->ToInts()[0])
                                                     : Dim::Unknown();
  FRIT_REQUIRE(depth.upper_bound() >= 0, "depth is ", depth, ", but must not be negative");
  shape.insert(shape.begin() + axis, depth);
  context.SetShape(0, shape);
  return OkStatus();
}

StatusOr<Values> DecomposeOneHot(Builder& builder, const Node& node) {
  Value* values = node.input(2);
  const int64_t axis = node.attributes.GetInt("axis");
  Value* indices = builder.Unsqueeze(builder.Cast(node.input(0), kInt64), {axis});
  Value* depth = builder.Reshape(builder.Cast(node.input(1), kInt64), {1});
  Value* zero = builder.Int(0);
  indices = builder.Op("Where", {builder.Op("Less", {indices, zero}), builder.Op("Add", {indices, depth}), indices});

  // The classes lie along the new axis, and broadcast over those that follow it.
  Value* following =
      builder.Slice(builder.Op("Shape", {indices}, {{"start", axis}}), 0, 1, std::numeric_limits<int64_t>::max());
  Value* ones = builder.Op("Expand", {builder.Ints({1}), builder.Op("Shape", {following})});
  Value* classes = builder.Op(
      "Reshape",
      {builder.Op("Range", {zero, depth, builder.Int(1)}), builder.Op("Concat", {depth, ones}, {{"axis", 0}})},
      {{"allowzero", 1}});
  return Values{
      builder.Op("Where", {builder.Op("Equal", {indices, classes}), builder.Op("Gather", {values, builder.Int(1)}),
                           builder.Op("Gather", {values, zero})})};
}

// The result has the type that `dtype` names, or else the input's.
ShapeRule TypeFromAttribute(TypeSet allowed) {
  return [allowed](ShapeContext& context) {
    FRIT_ASSIGN(const DataType dtype, context.attributes().Has("dtype")
                                          ? DataTypeFromCode(context.attributes().GetInt("dtype"))
                                          : StatusOr<DataType>(context.dtype(0)));
    FRIT_REQUIRE(allowed.contains(dtype), "the result would be ", dtype, ", but dtype must be one of ",
                 allowed.ToString());
    context.output(0).dtype = dtype;
    return OkStatus();
  };
}

Status ShapeFromAttribute(ShapeContext& context) {
  const Shape& shape = context.attributes().GetInts("shape");
  FRIT_TRY(CheckedByteSize(shape, 1).status());
  context.SetShape(0, ToDims(shape));
  return OkStatus();
}

Status MultinomialShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(0, 2));
  const int64_t samples = context.attributes().GetInt("sample_size");
  FRIT_REQUIRE(samples >= 0, "sample_size is ", samples, ", but must not be negative");
  FRIT_REQUIRE(context.shape(0)[1] != 0, "the input has no class to draw");
  context.SetShape(0, {context.shape(0)[0], samples});
  return OkStatus();
}

StatusOr<Values> DecomposeBernoulli(Builder& builder, const Node& node) {
  // A draw rounded to a half type could reach 1, and so miss a certain event.
  Value* chance = builder.Cast(node.input(0), node.input(0)->dtype() == kFloat64 ? kFloat64 : kFloat32);
  Attributes attributes = node.attributes;
  attributes.Erase("dtype");
  Value* draw = builder.Op("RandomUniformLike", {chance}, std::move(attributes));
  return Values{builder.Cast(builder.Op("Less", {draw, chance}), node.output()->dtype())};
}

OpDef& DefineRandom(OpRegistry& ops, std::string_view name, TypeSet results) {
  return ops.Define(name)
      .Output("output", results)
      .OptionalAttr("seed", AttributeType::kFloat)
      .Is(Trait::kRandom)
      .Types(TypeFromAttribute(results));
}

OpDef& DefineNoise(OpRegistry& ops, std::string_view name) {
  return DefineRandom(ops, name, kFloatTypes)
      .Attr("dtype", kFloat32)
      .RequiredAttr("shape", AttributeType::kInts)
      .Shapes(ShapeFromAttribute);
}

OpDef& DefineNoiseLike(OpRegistry& ops, std::string_view name) {
  return DefineRandom(ops, name, kFloatTypes)
      .Input("input")
      .OptionalAttr("dtype", AttributeType::kInt)
      .Shapes(SameShapeAsInput);
}

}  // namespace

void DefineGenerators(OpRegistry& ops) {
  ops.Define("Range")
      .PlanInput("start", kFloatTypes | kInt16 | kIndexTypes)
      .PlanInput("limit", SameAs(0))
      .PlanInput("delta", SameAs(0))
      .Output("output")
      .Attr("stash_type", kFloat32)
      .Shapes(RangeShapes);
  ops.Define("ConstantOfShape")
      .PlanInput("input")
      .Output("output", kAllTypes)
      .OptionalAttr("value", AttributeType::kTensor)
      .Types(ConstantOfShapeTypes)
      .Shapes(ConstantOfShapeShapes);
  ops.Define("EyeLike")
      .Input("input", kNumberTypes | kBool)
      .Output("output", kNumberTypes | kBool)
      .OptionalAttr("dtype", AttributeType::kInt)
      .Attr("k", 0)
      .Types(TypeFromAttribute(kNumberTypes | kBool))
      .Decompose(DecomposeEyeLike);
  ops.Define("OneHot")
      .Input("indices", kNumberTypes)
      .PlanInput("depth", kNumberTypes)
      .Input("values")
      .Output("output", SameAs(2))
      .Attr("axis", -1)
      .Shapes(OneHotShapes)
      .Decompose(DecomposeOneHot);

  DefineNoise(ops, "RandomNormal").Attr("mean", 0.0).Attr("scale", 1.0);
  DefineNoise(ops, "RandomUniform").Attr("low", 0.0).Attr("high", 1.0);
  DefineNoiseLike(ops, "RandomNormalLike").Attr("mean", 0.0).Attr("scale", 1.0);
  DefineNoiseLike(ops, "RandomUniformLike").Attr("low", 0.0).Attr("high", 1.0);
  DefineRandom(ops, "Multinomial", kIndexTypes)
      .Input("input", kFloatTypes)
      .Attr("dtype", kInt32)
      .Attr("sample_size", 1)
      .Shapes(MultinomialShapes);
  DefineRandom(ops, "Bernoulli", kNumberTypes | kBool)
      .Input("input", kFloatTypes)
      .OptionalAttr("dtype", AttributeType::kInt)
      .Decompose(DecomposeBernoulli);
}

}  // namespace frit::ops
