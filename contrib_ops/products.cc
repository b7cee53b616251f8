#include "contrib_ops/products.h"

#include <algorithm>

#include "contrib_ops/families.h"
#include "src/ops/window.h"

// Convolutions and matrix products. They lower to the plain nodes that they were fused from, which Frit fuses its own
// way.
namespace frit::contrib {
namespace {

// `parameters` are the activation's alpha and beta, or Clip's bounds. FusedGemm has an attribute for each instead.
StatusOr<Values> Activate(Builder& b, const Node& node, Value* x, const std::vector<float>& parameters) {
  const std::string& name = node.attributes.GetString("activation");
  if (name.empty()) return Values{x};
  if (name == "Clip") {
    FRIT_REQUIRE(parameters.size() == 2, "Clip needs two parameters, but has ", parameters.size());
    return Values{b.Op("Clip", {x, b.Scalar(parameters[0], x), b.Scalar(parameters[1], x)})};
  }
  constexpr std::string_view kActivations[] = {
      "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh", "Selu",
      "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  if (std::ranges::count(kActivations, name) == 0) return Unsupported("activation '", name, "' is not supported");
  Attributes attributes;
  for (const AttributeDef& def : b.graph().ops().Find(name)->attributes()) {
    const size_t index = def.name == "alpha" ? 0 : 1;
    if (index < parameters.size()) attributes.Set(def.name, parameters[index]);
    if (const Attribute* value = node.attributes.Find(StrCat("activation_", def.name)))
      attributes.Set(def.name, *value);
  }
  return Values{b.Op(name, {x}, attributes)};
}

StatusOr<Values> LowerFusedConv(Builder& b, const Node& node) {
  Value* y = b.Op("Conv", {node.input(0), node.input(1), node.input(2)}, AttributesFor(b, "Conv", node));
  return Activate(b, node, AddIfGiven(b, y, node.input(3)), node.attributes.GetFloats("activation_params"));
}

StatusOr<Values> LowerFusedGemm(Builder& b, const Node& node) {
  return Activate(b, node, b.Op("Gemm", node.inputs(), AttributesFor(b, "Gemm", node)), {});
}

StatusOr<Values> LowerNhwcConv(Builder& b, const Node& node) {
  FRIT_ASSIGN(const size_t rank, InputRank(node, 1, {3, 4, 5}));
  const auto [to_first, to_last] = ChannelOrders::OfRank(rank);
  const Values inputs = {b.Transpose(node.input(0), to_first), b.Transpose(node.input(1), to_first), node.input(2)};
  return Values{b.Transpose(b.Op("Conv", inputs, node.attributes), to_last)};
}

StatusOr<Value*> MatMulOperand(Builder& b, const Node& node, size_t index) {
  const std::string& name = node.def().input(index)->name;
  const std::string batch_flag = StrCat("transBatch", name);
  const bool moves_batch = node.attributes.Has(batch_flag) && node.attributes.GetBool(batch_flag);
  const bool swaps = node.attributes.GetBool(StrCat("trans", name));
  if (!moves_batch && !swaps) return node.input(index);
  FRIT_ASSIGN(const size_t rank, InputRank(node, index));
  if (rank < 2) return node.input(index);
  Shape axes = FirstAxes(rank);
  if (moves_batch) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  if (swaps) std::swap(axes[rank - 2], axes[rank - 1]);
  return b.Transpose(node.input(index), axes);
}

StatusOr<Values> LowerFusedMatMul(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * left, MatMulOperand(b, node, 0));
  FRIT_ASSIGN(Value * right, MatMulOperand(b, node, 1));
  Value* y = b.Op("MatMul", {left, right});
  const float alpha = node.attributes.GetFloat("alpha");
  return Values{alpha == 1 ? y : b.Op("Mul", {y, b.Scalar(alpha, y)})};
}

StatusOr<Values> LowerGemmFastGelu(Builder& b, const Node& node) {
  Value* y = AddIfGiven(b, b.Op("MatMul", {node.input(0), node.input(1)}), node.input(2));
  return Values{b.Op("Gelu", {y}, {{"approximate", "tanh"}})};
}

StatusOr<Values> LowerDynamicQuantizeMatMul(Builder& b, const Node& node) {
  const Values x = b.MultiOp("DynamicQuantizeLinear", {node.input(0)}, 3);
  Value* y = QuantizedProduct(b, {x[0], x[1], x[2]}, {node.input(1), node.input(2), node.input(3)});
  return Values{AddIfGiven(b, y, node.input(4))};
}

StatusOr<Values> LowerMatMulIntegerToFloat(Builder& b, const Node& node) {
  Value* y =
      QuantizedProduct(b, {node.input(0), node.input(2), node.input(4)}, {node.input(1), node.input(3), node.input(5)});
  return Values{AddIfGiven(b, b.Cast(y, node.input(2)->dtype()), node.input(6))};
}

StatusOr<Values> LowerMatMulInteger16(Builder& b, const Node& node) {
  const DataType dtype = node.output()->dtype();
  return Values{b.Op("MatMul", {b.Cast(node.input(0), dtype), b.Cast(node.input(1), dtype)})};
}

Status MatMulInteger16Types(ShapeContext& context) {
  context.output(0).dtype = context.dtype(0) == kUint16 && context.dtype(1) == kUint16 ? kUint32 : kInt32;
  return OkStatus();
}

OpDef& DefineFloatConvolution(OpRegistry& ops, std::string_view name) {
  return DefineConvolution(ops, name).Input("X", kFloatTypes).Input("W", SameAs(0)).Input("B?", SameAs(0)).Output("Y");
}

OpDef& DefineProduct(OpRegistry& ops, std::string_view name) {
  return ops.Define(name)
      .Input("A", kFloatTypes)
      .Input("B", SameAs(0))
      .Output("Y")
      .Attr("alpha", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0);
}

}  // namespace

Attributes AttributesFor(const Builder& b, std::string_view op, const Node& node) {
  Attributes shared;
  for (const AttributeDef& def : b.graph().ops().Find(op)->attributes()) {
    if (const Attribute* value = node.attributes.Find(def.name)) shared.Set(def.name, *value);
  }
  return shared;
}

ChannelOrders ChannelOrders::OfRank(size_t rank) {
  ChannelOrders orders = {FirstAxes(rank), FirstAxes(rank)};
  std::rotate(orders.to_first.begin() + 1, orders.to_first.end() - 1, orders.to_first.end());
  std::rotate(orders.to_last.begin() + 1, orders.to_last.begin() + 2, orders.to_last.end());
  return orders;
}

Value* QuantizedProduct(Builder& b, const Quantized& x, const Quantized& weight) {
  Value* sums = b.Op("MatMulInteger", {x.values, weight.values, x.zero_point, weight.zero_point});
  Value* scale = b.Op("Mul", {b.Cast(x.scale, kFloat32), b.Cast(weight.scale, kFloat32)});
  return b.Op("Mul", {b.Cast(sums, kFloat32), scale});
}

void DefineProducts(OpRegistry& ops) {
  DefineFloatConvolution(ops, "com.microsoft.NhwcConv").Decompose(LowerNhwcConv);

  DefineFloatConvolution(ops, "com.microsoft.FusedConv")
      .Input("Z?", SameAs(0))
      .Attr("activation", "")
      .Attr("activation_params", std::vector<float>())
      .Decompose(LowerFusedConv);

  DefineProduct(ops, "com.microsoft.FusedMatMul")
      .Attr("transBatchA", 0)
      .Attr("transBatchB", 0)
      .Decompose(LowerFusedMatMul);

  // FusedMatMul's earlier name.
  DefineProduct(ops, "com.microsoft.TransposeMatMul").Decompose(LowerFusedMatMul);

  DefineProduct(ops, "com.microsoft.FusedGemm")
      .Input("C?", SameAs(0))
      .Attr("beta", 1.0)
      .Attr("activation", "")
      .OptionalAttr("activation_alpha", AttributeType::kFloat)
      .OptionalAttr("activation_beta", AttributeType::kFloat)
      .OptionalAttr("activation_gamma", AttributeType::kFloat)
      .Decompose(LowerFusedGemm);

  ops.Define("com.microsoft.GemmFastGelu")
      .Input("X", kFloatTypes)
      .Input("W", SameAs(0))
      .Input("bias?", SameAs(0))
      .Output("Y")
      .Decompose(LowerGemmFastGelu);

  ops.Define("com.microsoft.DynamicQuantizeMatMul")
      .Input("A", kFloat32)
      .Input("B", kByteTypes)
      .Input("b_scale", kFloat32)
      .Input("b_zero_point?", SameAs(1))
      .Input("bias?", kFloat32)
      .Output("Y")
      .Decompose(LowerDynamicQuantizeMatMul);

  ops.Define("com.microsoft.MatMulIntegerToFloat")
      .Input("A", kByteTypes)
      .Input("B", kByteTypes)
      .Input("a_scale", kFloatTypes)
      .Input("b_scale", SameAs(2))
      .Input("a_zero_point?", SameAs(0))
      .Input("b_zero_point?", SameAs(1))
      .Input("bias?", SameAs(2))
      .Output("Y", SameAs(2))
      .Decompose(LowerMatMulIntegerToFloat);

  ops.Define("com.microsoft.MatMulInteger16")
      .Input("A", kInt16 | kUint16)
      .Input("B", kInt16 | kUint16)
      .Output("Y", kInt32 | kUint32)
      .Types(MatMulInteger16Types)
      .Decompose(LowerMatMulInteger16);
}

}  // namespace frit::contrib
