#include "src/ops/vision/quantized_conv.h"

#include "src/ops/families.h"
#include "src/ops/math/quantize.h"
#include "src/ops/shape_context.h"
#include "src/ops/vision/conv.h"
#include "src/ops/window.h"

namespace frit::ops {
namespace {

using namespace quantized_conv;

constexpr TypeSet kByteTypes = kInt8 | kUint8;

Status RequireSingleOrPerFilter(const ShapeContext& context, size_t input, const Dim& filters) {
  if (!context.has_input(input) || !ProvablyDifferent(Product(context.shape(input)), 1)) return OkStatus();
  return context.RequireShape(input, {filters});
}

Status ConvIntegerShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dims shape, ConvolvedShape(context, 0, 1, /*bias=*/context.input_count()));
  context.SetShape(0, shape);
  FRIT_TRY(RequireSingle(context, {2}));
  return RequireSingleOrPerFilter(context, 3, shape[1]);
}

Status QLinearConvShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dims shape, ConvolvedShape(context, kImage, kWeights, kBias));
  context.SetShape(0, shape);
  FRIT_TRY(RequireSingle(context, {kImageScale, kImageZero, kResultScale, kResultZero}));
  FRIT_TRY(RequireSingleOrPerFilter(context, kWeightsScale, shape[1]));
  return RequireSingleOrPerFilter(context, kWeightsZero, shape[1]);
}

Status QuantizedConvTypes(ShapeContext& context) {
  FRIT_REQUIRE(context.has_input(kResultScale) == context.has_input(kResultZero),
               "y_scale and y_zero_point must be given together");
  context.output(0).dtype = context.has_input(kResultZero) ? context.dtype(kResultZero) : kFloat32;
  return OkStatus();
}

// A scalar or a vector, followed by `trailing` axes of one.
Value* Column(Builder& b, Value* vector, size_t trailing) {
  Shape shape(trailing + 1, 1);
  shape[0] = -1;
  return b.Reshape(vector, shape);
}

// Sums of byte products are exact in float32 while they stay below 2^24, and always in float64.
DataType ExactSumType(const Dims& weights) {
  const Dim terms = Product(Span<const Dim>(weights).subspan(1));
  return terms.is_constant() && terms.value() <= (1 << 24) / (255 * 255) ? kFloat32 : kFloat64;
}

StatusOr<Values> DecomposeConvInteger(Builder& b, const Node& node) {
  Value* weights = node.input(1);
  FRIT_REQUIRE(weights->has_shape() && weights->rank() >= 3, "the weights must have a known rank of 3 or more");
  const DataType type = ExactSumType(weights->shape());
  Value* x = b.Cast(node.input(0), type);
  Value* w = b.Cast(weights, type);
  if (node.input(2) != nullptr) x = b.Op("Sub", {x, b.Cast(b.Reshape(node.input(2), {1}), type)});
  if (node.input(3) != nullptr) w = b.Op("Sub", {w, Column(b, b.Cast(node.input(3), type), weights->rank() - 1)});
  Attributes attributes = node.attributes;
  attributes.Set(kExactSums, 1);
  // Rounding undoes the error of a library that reorders its arithmetic all the same.
  return Values{b.Cast(b.Op("Round", {b.Op("Conv", {x, w}, attributes)}), kInt32)};
}

StatusOr<Values> DecomposeQLinearConv(Builder& b, const Node& node) {
  Value* weights = node.input(kWeights);
  FRIT_REQUIRE(weights->has_shape() && weights->rank() >= 3, "the weights must have a known rank of 3 or more");
  const size_t spatial = weights->rank() - 2;
  Value* sum = b.Op("ConvInteger", {node.input(kImage), weights, node.input(kImageZero), node.input(kWeightsZero)},
                    node.attributes);
  if (node.input(kBias) != nullptr) sum = b.Op("Add", {sum, Column(b, node.input(kBias), spatial)});
  Value* scale =
      b.Op("Div", {b.Op("Mul", {node.input(kImageScale), node.input(kWeightsScale)}), node.input(kResultScale)});
  Value* real = b.Op("Mul", {b.Cast(sum, kFloat32), Column(b, scale, spatial)});
  return Values{b.Op("QuantizeLinear", {real, b.Scalar(1, real), b.Reshape(node.input(kResultZero), {})})};
}

StatusOr<Values> DecomposeQuantizedConv(Builder& b, const Node& node) {
  Value* x = b.Op("DequantizeLinear", {node.input(kImage), node.input(kImageScale), node.input(kImageZero)});
  Value* w = b.Op("DequantizeLinear", {node.input(kWeights), node.input(kWeightsScale), node.input(kWeightsZero)},
                  {{"axis", 0}});
  Attributes attributes = node.attributes;
  attributes.Erase("min");
  attributes.Erase("max");
  return Values{BoundAndQuantize(b, node, b.Op("Conv", {x, w, node.input(kBias)}, attributes), kResultScale)};
}

}  // namespace

void DefineQuantizedConv(OpRegistry& ops) {
  DefineConvolution(ops, "ConvInteger")
      .Input("x", kByteTypes)
      .Input("w", kByteTypes)
      .Input("x_zero_point?", SameAs(0))
      .Input("w_zero_point?", SameAs(1))
      .Output("y", kInt32)
      .Shapes(ConvIntegerShapes)
      .Decompose(DecomposeConvInteger);
  DefineConvolution(ops, "QLinearConv")
      .Input("x", kByteTypes)
      .Input("x_scale", kFloat32)
      .Input("x_zero_point", SameAs(0))
      .Input("w", kByteTypes)
      .Input("w_scale", kFloat32)
      .Input("w_zero_point", SameAs(kWeights))
      .Input("y_scale", kFloat32)
      .Input("y_zero_point", kByteTypes)
      .Input("B?", kInt32)
      .Output("y", SameAs(kResultZero))
      .Shapes(QLinearConvShapes)
      .Decompose(DecomposeQLinearConv);
  WithBounds(DefineConvolution(ops, "frit.QuantizedConv"))
      .Input("x", kByteTypes)
      .Input("x_scale", kFloat32)
      .Input("x_zero_point?", SameAs(0))
      .Input("w", kByteTypes)
      .Input("w_scale", kFloat32)
      .Input("w_zero_point?", SameAs(kWeights))
      .Input("y_scale?", kFloat32)
      .Input("y_zero_point?", kByteTypes)
      .Input("B?", kFloat32)
      .Output("y", kByteTypes | kFloat32)
      .Types(QuantizedConvTypes)
      .Shapes(QLinearConvShapes)
      .Decompose(DecomposeQuantizedConv);
}

}  // namespace frit::ops
