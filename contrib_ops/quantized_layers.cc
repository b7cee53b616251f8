#include <limits>

#include "contrib_ops/families.h"
#include "contrib_ops/products.h"
#include "src/graph/constants.h"

// What static quantisation writes. An operand is three inputs in a row: its values, its scale and its zero point.
// Products and convolutions run on integers; the rest dequantise, run the standard operator and quantise.
namespace frit::contrib {
namespace {

constexpr size_t kOperandInputs = 3;

Value* Real(Builder& b, const Node& node, size_t first) {
  return b.Op("DequantizeLinear", {node.input(first), node.input(first + 1), node.input(first + 2)});
}

// The result's scale is at input `scale`, and its zero point follows.
Values Requantize(Builder& b, const Node& node, Value* y, size_t scale) {
  return {b.Op("QuantizeLinear", {y, node.input(scale), node.input(scale + 1)},
               {{"output_dtype", node.output()->dtype()}})};
}

// "Add" for QLinearAdd.
std::string_view StandardName(const Node& node) { return node.def().short_name().substr(sizeof("QLinear") - 1); }

Value* Standard(Builder& b, const Node& node, const Values& operands) {
  return b.Op(StandardName(node), operands, AttributesFor(b, StandardName(node), node));
}

StatusOr<Values> LowerUnary(Builder& b, const Node& node) {
  return Requantize(b, node, Standard(b, node, {Real(b, node, 0)}), kOperandInputs);
}

StatusOr<Values> LowerBinary(Builder& b, const Node& node) {
  return Requantize(b, node, Standard(b, node, {Real(b, node, 0), Real(b, node, kOperandInputs)}), 2 * kOperandInputs);
}

StatusOr<Values> LowerAdd(Builder& b, const Node& node) {
  constexpr size_t kResultZero = 2 * kOperandInputs + 1;
  Values inputs = node.inputs();
  inputs.resize(kResultZero + 1);
  if (inputs[kResultZero] == nullptr) inputs[kResultZero] = b.Scalar(0, node.output());
  const bool is_plain =
      SameShape(inputs[0], inputs[kOperandInputs]) && inputs[kResultZero]->dtype() == node.output()->dtype();
  return is_plain ? Values{b.Op("frit.QuantizedAdd", inputs)} : LowerBinary(b, node);
}

StatusOr<Values> LowerWhere(Builder& b, const Node& node) {
  Value* y = Standard(b, node, {node.input(0), Real(b, node, 1), Real(b, node, 1 + kOperandInputs)});
  return Requantize(b, node, y, 1 + 2 * kOperandInputs);
}

StatusOr<Values> LowerConcat(Builder& b, const Node& node) {
  constexpr size_t kFirstOperand = 2;
  FRIT_REQUIRE((node.inputs().size() - kFirstOperand) % kOperandInputs == 0,
               "each operand needs a scale and a zero point");
  Values operands;
  for (size_t i = kFirstOperand; i < node.inputs().size(); i += kOperandInputs) {
    operands.push_back(Requantize(b, node, Real(b, node, i), 0)[0]);
  }
  return Values{Standard(b, node, operands)};
}

StatusOr<Values> LowerReduceMean(Builder& b, const Node& node) {
  return Requantize(b, node, Standard(b, node, {Real(b, node, 0), b.Ints(node.attributes.GetInts("axes"))}),
                    kOperandInputs);
}

StatusOr<Values> LowerSoftmax(Builder& b, const Node& node) {
  constexpr int64_t kFirstOpsetOfOneAxis = 13;
  if (node.attributes.GetInt("opset") >= kFirstOpsetOfOneAxis) return LowerUnary(b, node);
  Value* rows = b.Op("Flatten", {Real(b, node, 0)}, {{"axis", node.attributes.GetInt("axis")}});
  return Requantize(b, node, ReshapeTo(b, b.Op("Softmax", {rows}), {b.Op("Shape", {node.input(0)})}), kOperandInputs);
}

// The order in which the standard operator sees the axes of the node's first input.
StatusOr<ChannelOrders> Layout(const Node& node) {
  if (!node.attributes.GetBool("channels_last")) return ChannelOrders();
  FRIT_ASSIGN(const size_t rank, InputRank(node, 0, {3, 4, 5}));
  return ChannelOrders::OfRank(rank);
}

StatusOr<Values> LowerPool(Builder& b, const Node& node) {
  FRIT_ASSIGN(const ChannelOrders orders, Layout(node));
  Value* y = Standard(b, node, {b.Transpose(Real(b, node, 0), orders.to_first)});
  return Requantize(b, node, b.Transpose(y, orders.to_last), kOperandInputs);
}

StatusOr<Values> LowerConv(Builder& b, const Node& node) {
  FRIT_ASSIGN(const ChannelOrders orders, Layout(node));
  Values inputs = node.inputs();
  inputs[0] = b.Transpose(inputs[0], orders.to_first);
  return Values{b.Transpose(b.Op("QLinearConv", inputs, AttributesFor(b, "QLinearConv", node)), orders.to_last)};
}

constexpr size_t kGemmAddend = 6;
constexpr size_t kGemmScale = 7;

// The addend is in the units of the integer sums. Without a scale, the result stays float.
StatusOr<Values> LowerGemm(Builder& b, const Node& node) {
  FRIT_REQUIRE((node.input(kGemmScale) == nullptr) == (node.input(kGemmScale + 1) == nullptr),
               "y_scale and y_zero_point must be given together");
  const auto operand = [&](size_t first, std::string_view transposed) {
    Value* values = node.attributes.GetBool(transposed) ? b.Transpose(node.input(first), {1, 0}) : node.input(first);
    return Quantized{values, node.input(first + 1), node.input(first + 2)};
  };
  const Quantized x = operand(0, "transA");
  Quantized weight = operand(kOperandInputs, "transB");
  weight.scale = b.Op("Mul", {weight.scale, b.Scalar(node.attributes.GetFloat("alpha"), weight.scale)});
  Value* y = QuantizedProduct(b, x, weight);
  if (Value* addend = node.input(kGemmAddend)) {
    y = b.Op("Add", {y, b.Op("Mul", {b.Cast(addend, kFloat32), b.Op("Mul", {x.scale, weight.scale})})});
  }
  return node.input(kGemmScale) != nullptr ? Requantize(b, node, y, kGemmScale) : Values{y};
}

OpDef& WithScale(OpDef& def, std::string_view name) {
  return def.Input(StrCat(name, "_scale"), kFloat32).Input(StrCat(name, "_zero_point?"), kByteTypes);
}

OpDef& WithOperand(OpDef& def, std::string_view name) { return WithScale(def.Input(name, kByteTypes), name); }

OpDef& DefineLayer(OpRegistry& ops, std::string_view name, std::initializer_list<std::string_view> operands,
                   Decomposition lower) {
  OpDef& def = ops.Define(StrCat("com.microsoft.QLinear", name));
  for (const std::string_view operand : operands) WithOperand(def, operand);
  return WithScale(def, "y").Output("y").Decompose(lower);
}

OpDef& WithWindow(OpDef& def) {
  return def.Attr("channels_last", 0)
      .Attr("auto_pad", "NOTSET")
      .OptionalAttr("kernel_shape", AttributeType::kInts)
      .OptionalAttr("pads", AttributeType::kInts)
      .OptionalAttr("strides", AttributeType::kInts);
}

// These take 4-bit and 16-bit types in files whose opset is too old for the standard operators to.
Status AsStandard(Builder& b, NodeDraft& draft) {
  draft.results = {b.Op(draft.op.substr(draft.op.rfind('.') + 1), draft.inputs, draft.attributes)};
  return b.status();
}

}  // namespace

void DefineQuantizedLayers(OpRegistry& ops) {
  DefineLayer(ops, "Add", {"a", "b"}, LowerAdd);
  DefineLayer(ops, "Mul", {"a", "b"}, LowerBinary);
  DefineLayer(ops, "Sigmoid", {"x"}, LowerUnary);
  DefineLayer(ops, "LeakyRelu", {"x"}, LowerUnary).Attr("alpha", 0.01);
  DefineLayer(ops, "Softmax", {"x"}, LowerSoftmax).Attr("axis", -1).RequiredAttr("opset", AttributeType::kInt);
  DefineLayer(ops, "ReduceMean", {"x"}, LowerReduceMean)
      .RequiredAttr("axes", AttributeType::kInts)
      .RequiredAttr("keepdims", AttributeType::kInt);
  DefineLayer(ops, "GlobalAveragePool", {"x"}, LowerPool).Attr("channels_last", 0);
  WithWindow(DefineLayer(ops, "AveragePool", {"x"}, LowerPool)).Attr("ceil_mode", 0).Attr("count_include_pad", 0);
  WithWindow(DefineLayer(ops, "Conv", {"x", "w"}, LowerConv))
      .Input("B?", kInt32)
      .Attr("group", 1)
      .OptionalAttr("dilations", AttributeType::kInts);

  OpDef& where = ops.Define("com.microsoft.QLinearWhere").Input("condition", kBool);
  WithScale(WithOperand(WithOperand(where, "x"), "y"), "z").Output("z", SameAs(1)).Decompose(LowerWhere);

  WithScale(ops.Define("com.microsoft.QLinearConcat"), "y")
      .Input("operands...", kByteTypes | kFloat32)
      .Output("y", SameAs(2))
      .RequiredAttr("axis", AttributeType::kInt)
      .Decompose(LowerConcat);

  WithOperand(WithOperand(ops.Define("com.microsoft.QGemm"), "a"), "b")
      .Input("C?", kInt32)
      .Input("y_scale?", kFloat32)
      .Input("y_zero_point?", kByteTypes)
      .Output("y", kByteTypes | kFloat32)
      .Attr("alpha", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .Types([](ShapeContext& context) {
        context.output(0).dtype = context.has_input(kGemmScale + 1) ? context.dtype(kGemmScale + 1) : kFloat32;
        return OkStatus();
      })
      .Decompose(LowerGemm);

  for (const char* name : {"com.microsoft.QuantizeLinear", "com.microsoft.DequantizeLinear"}) {
    ops.Define(name).Before(std::numeric_limits<int>::max(), AsStandard);
  }
}

}  // namespace frit::contrib
