#include "contrib_ops/ordered_int8.h"

#include <cmath>

#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"
#include "contrib_ops/longformer_attention.h"
#include "contrib_ops/matrix_order.h"
#include "contrib_ops/products.h"
#include "src/ops/deferred.h"
#include "src/ops/shape_context.h"

// Layers on int8 tensors that have a scale, no zero point, and one of cuBLASLt's orders. Each computes on rows, and
// rounds wherever its definition has a scale.
namespace frit::contrib {
namespace {

Value* Quantize(Builder& b, Value* x, Value* scale) {
  return b.Op("QuantizeLinear", {b.Cast(x, kFloat32), b.Reshape(scale, {}), b.Constant(Tensor::Scalar(0, kInt8))});
}

Value* Dequantize(Builder& b, Value* x, Value* scale) { return b.Op("DequantizeLinear", {x, b.Reshape(scale, {})}); }

// What an int8 tensor of this scale keeps of `x`, or all of it if there is no scale.
Value* Rounded(Builder& b, Value* x, Value* scale) {
  return scale != nullptr ? Dequantize(b, Quantize(b, x, scale), scale) : x;
}

// In these three, `order` names the attribute that gives it.
StatusOr<Value*> ReadRows(Builder& b, const Node& node, size_t index, std::string_view order) {
  FRIT_ASSIGN(const MatrixOrder stored, OrderAttribute(node, order));
  return ToRowMajor(b, node.input(index), stored);
}

StatusOr<Value*> ReadWeight(Builder& b, const Node& node, size_t index, std::string_view order) {
  FRIT_ASSIGN(const MatrixOrder stored, OrderAttribute(node, order));
  return WeightToRowMajor(b, node.input(index), stored);
}

StatusOr<Values> WriteRows(Builder& b, const Node& node, Value* rows, std::string_view order) {
  FRIT_ASSIGN(const MatrixOrder stored, OrderAttribute(node, order));
  FRIT_ASSIGN(Value * result, FromRowMajor(b, rows, stored));
  return Values{result};
}

// The first two inputs of both attentions.
StatusOr<Quantized> ReadTokens(Builder& b, const Node& node) {
  FRIT_TRY(InputRank(node, 0, {3}).status());
  FRIT_ASSIGN(Value * tokens, ReadRows(b, node, 0, "order_input"));
  return Quantized{tokens, node.input(1), nullptr};
}

StatusOr<Values> LowerQuantizeWithOrder(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, ReadRows(b, node, 0, "order_input"));
  return WriteRows(b, node, Quantize(b, x, node.input(1)), "order_output");
}

Status DequantizedType(ShapeContext& context) {
  FRIT_ASSIGN(const DataType dtype, DataTypeFromCode(context.attributes().GetInt("to")));
  FRIT_REQUIRE(dtype == kFloat32 || dtype == kFloat16, "'to' is ", dtype, ", expected float32 or float16");
  context.output(0).dtype = dtype;
  return OkStatus();
}

StatusOr<Values> LowerDequantizeWithOrder(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, ReadRows(b, node, 0, "order_input"));
  return WriteRows(b, node, b.Cast(Dequantize(b, x, node.input(1)), node.output()->dtype()), "order_output");
}

StatusOr<Values> LowerGelu(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  FRIT_REQUIRE(!attributes.Has("order_X") || !attributes.Has("order_Y") ||
                   attributes.GetInt("order_X") == attributes.GetInt("order_Y"),
               "order_X and order_Y must be the same");
  return Values{Quantize(b, b.Op("Gelu", {Dequantize(b, node.input(0), node.input(1))}), node.input(2))};
}

StatusOr<Values> LowerLayerNormalization(Builder& b, const Node& node) {
  enum Input : uint8_t { kX, kXScale, kGamma, kBeta, kYScale };
  FRIT_ASSIGN(Value * x, ReadRows(b, node, kX, "order_X"));
  Value* beta = node.input(kBeta) != nullptr ? b.Cast(node.input(kBeta), kFloat32) : nullptr;
  Value* y =
      b.Op("LayerNormalization", {Dequantize(b, x, node.input(kXScale)), b.Cast(node.input(kGamma), kFloat32), beta},
           AttributesFor(b, "LayerNormalization", node));
  return WriteRows(b, node, Quantize(b, y, node.input(kYScale)), "order_Y");
}

StatusOr<Values> LowerMatMul(Builder& b, const Node& node) {
  enum Input : uint8_t { kA, kAScale, kB, kBScale, kYScale, kAddend, kC, kCScale };
  FRIT_ASSIGN(Value * left, ReadRows(b, node, kA, "order_A"));
  FRIT_ASSIGN(Value * right, ReadWeight(b, node, kB, "order_B"));
  Value* y = QuantizedProduct(b, {left, node.input(kAScale), nullptr}, {right, node.input(kBScale), nullptr});
  y = AddIfGiven(b, y, node.input(kAddend));
  if (node.input(kC) != nullptr) {
    FRIT_REQUIRE(node.input(kCScale) != nullptr, "C is given without scale_C");
    FRIT_ASSIGN(Value * residual, ReadRows(b, node, kC, "order_Y"));
    y = b.Op("Add", {y, Dequantize(b, residual, node.input(kCScale))});
  }
  return WriteRows(b, node, Quantize(b, y, node.input(kYScale)), "order_Y");
}

// The scores and the weights are rounded, which frit.Attention cannot do.
StatusOr<Values> LowerAttention(Builder& b, const Node& node) {
  enum Input : uint8_t {
    // The first of three each, for Q, K and V.
    kProjectionScale = 2,
    kWeight = 5,
    kWeightScale = 8,
    kAddend = 11,

    kScoreScale = 14,
    kSoftmaxScale,
    kOutputScale,
    kPadding,
    kPast,
    kScoreBias,
  };
  if (node.input(kPast) != nullptr)
    return Unsupported("the input past is not supported, as no scale is defined for it");
  FRIT_ASSIGN(AttentionCall call, StartCall(node));
  FRIT_ASSIGN(const Quantized x, ReadTokens(b, node));
  Values projections;
  for (size_t i = 0; i < 3; ++i) {
    FRIT_ASSIGN(Value * weight, ReadWeight(b, node, kWeight + i, "order_weight"));
    Value* product = QuantizedProduct(b, x, {weight, node.input(kWeightScale + i), nullptr});
    projections.push_back(
        Rounded(b, b.Op("Add", {product, node.input(kAddend + i)}), node.input(kProjectionScale + i)));
  }
  FRIT_TRY(UseProjections(b, projections, nullptr, call));
  if (!call.head_size.is_constant()) return NeedsShapeOf("the weights");
  call.bias = node.input(kScoreBias);
  FRIT_TRY(ApplyMasks(b, node, kPadding, call));

  Value* keys = b.Transpose(SplitHeads(b, call.key, call.heads), {0, 1, 3, 2});
  Value* scores = Rounded(b, b.Op("MatMul", {SplitHeads(b, call.query, call.heads), keys}), node.input(kScoreScale));
  scores = b.Op("Mul", {scores, b.Scalar(call.scale.value_or(1 / std::sqrt(call.head_size.value())), scores)});
  scores = AddIfGiven(b, scores, call.bias);
  if (call.band != nullptr) {
    Value* positions = Positions(b, TokenCount(b, call.query));
    AddMask(b, call, b.Op("LessOrEqual", {positions, b.Unsqueeze(positions, {1})}));
  }
  if (call.mask != nullptr) {
    scores = b.Op("Add", {scores, b.Op("Where", {call.mask, b.Scalar(0, scores), b.Scalar(call.mask_value, scores)})});
  }
  Value* y = WeighValues(b, call, Rounded(b, b.Op("Softmax", {scores}), node.input(kSoftmaxScale)));
  return WriteRows(b, node, Quantize(b, y, node.input(kOutputScale)), "order_output");
}

StatusOr<Values> LowerLongformerAttention(Builder& b, const Node& node) {
  enum Input : uint8_t {
    // Each weight is followed by its scale and its bias.
    kWeight = 2,
    kProjectionScale = 6,
    kPadding,
    kGlobalWeight,
    kGlobalProjectionScale = 11,
    kIsGlobal,
    kOutputScale,
  };
  FRIT_ASSIGN(const Quantized x, ReadTokens(b, node));
  const auto project = [&](size_t index, std::string_view order, Value* scale) -> StatusOr<Value*> {
    FRIT_ASSIGN(Value * weight, ReadWeight(b, node, index, order));
    Value* product = QuantizedProduct(b, x, {weight, node.input(index + 1), nullptr});
    // Unlike the other operators' biases, this one counts in steps of the projection's scale.
    return Rounded(b, b.Op("Add", {product, b.Op("Mul", {node.input(index + 2), scale})}), scale);
  };
  FRIT_ASSIGN(Value * local, project(kWeight, "order_weight", node.input(kProjectionScale)));
  FRIT_ASSIGN(Value * global, project(kGlobalWeight, "order_global_weight", node.input(kGlobalProjectionScale)));
  FRIT_ASSIGN(Value * y,
              AttendInWindows(b, node, {local, global, b.Cast(node.input(kPadding), kFloat32), node.input(kIsGlobal)}));
  return WriteRows(b, node, Quantize(b, y, node.input(kOutputScale)), "order_output");
}

OpDef& WithOrders(OpDef& def, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) def.RequiredAttr(name, AttributeType::kInt);
  return def;
}

}  // namespace

void DefineOrderedInt8(OpRegistry& ops) {
  WithOrders(ops.Define("com.microsoft.QuantizeWithOrder"), {"order_input", "order_output"})
      .Input("input", kFloat32 | kFloat16)
      .Input("scale_input", kFloat32)
      .Output("output", kInt8)
      .Decompose(LowerQuantizeWithOrder);

  WithOrders(ops.Define("com.microsoft.DequantizeWithOrder"), {"order_input", "order_output"})
      .Input("input", kInt8)
      .Input("scale_input", kFloat32)
      .Output("output", kFloat32 | kFloat16)
      .RequiredAttr("to", AttributeType::kInt)
      .Types(DequantizedType)
      .Decompose(LowerDequantizeWithOrder);

  ops.Define("com.microsoft.QOrderedGelu")
      .Input("X", kInt8)
      .Input("scale_X", kFloat32)
      .Input("scale_Y", kFloat32)
      .Output("Y")
      .OptionalAttr("order_X", AttributeType::kInt)
      .OptionalAttr("order_Y", AttributeType::kInt)
      .Decompose(LowerGelu);

  ops.Define("com.microsoft.QOrderedLayerNormalization")
      .Input("X", kInt8)
      .Input("scale_X", kFloat32)
      .Input("scale", kFloat32 | kFloat16)
      .Input("B?", SameAs(2))
      .Input("scale_Y", kFloat32)
      .Output("Y")
      .Attr("axis", -1)
      .Attr("epsilon", 1e-5)
      .Attr("order_X", 1)
      .Attr("order_Y", 1)
      .Decompose(LowerLayerNormalization);

  WithOrders(ops.Define("com.microsoft.QOrderedMatMul"), {"order_A", "order_B", "order_Y"})
      .Input("A", kInt8)
      .Input("scale_A", kFloat32)
      .Input("B", kInt8)
      .Input("scale_B", kFloat32)
      .Input("scale_Y", kFloat32)
      .Input("bias?", kFloat32)
      .Input("C?", kInt8)
      .Input("scale_C?", kFloat32)
      .Output("Y")
      .Decompose(LowerMatMul);

  WithOrders(DefineAttentionOp(ops, "com.microsoft.QOrderedAttention"), {"order_input", "order_weight", "order_output"})
      .Input("input", kInt8)
      .Input("scale_input", kFloat32)
      .Input("scale_Q_gemm", kFloat32)
      .Input("scale_K_gemm", kFloat32)
      .Input("scale_V_gemm", kFloat32)
      .Input("Q_weight", kInt8)
      .Input("K_weight", kInt8)
      .Input("V_weight", kInt8)
      .Input("scale_Q_weight", kFloat32)
      .Input("scale_K_weight", kFloat32)
      .Input("scale_V_weight", kFloat32)
      .Input("Q_bias", kFloat32)
      .Input("K_bias", kFloat32)
      .Input("V_bias", kFloat32)
      .Input("scale_QKT_gemm?", kFloat32)
      .Input("scale_QKT_softmax?", kFloat32)
      .Input("scale_values_gemm", kFloat32)
      .Input("mask_index?", kInt32)
      .Input("past?", kInt8)
      .Input("attention_bias?", kFloat32)
      .Output("output")
      .Attr("unidirectional", 0)
      .Attr("mask_filter_value", -10000.0)
      .OptionalAttr("qkv_hidden_sizes", AttributeType::kInts)  // The weights' shapes say the same.
      .Decompose(LowerAttention);

  WithOrders(DefineAttentionOp(ops, "com.microsoft.QOrderedLongformerAttention"),
             {"order_input", "order_weight", "order_global_weight", "order_output"})
      .Input("input", kInt8)
      .Input("scale_input", kFloat32)
      .Input("weight", kInt8)
      .Input("scale_weight", kFloat32)
      .Input("bias", kFloat32)
      .Input("scale_bias", kFloat32)  // Reserved.
      .Input("scale_qkv_gemm", kFloat32)
      .Input("mask", kFloat16)
      .Input("global_weight", kInt8)
      .Input("scale_global_weight", kFloat32)
      .Input("global_bias", kFloat32)
      .Input("scale_global_gemm", kFloat32)
      .Input("global", kInt32)
      .Input("scale_output", kFloat32)
      .Output("output")
      .RequiredAttr("window", AttributeType::kInt)
      .Decompose(LowerLongformerAttention);
}

}  // namespace frit::contrib
