#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/elementwise/shape_arithmetic.h"
#include "src/ops/families.h"

namespace frit::ops {
namespace {

// Before opset 7 the second operand could line up with the first from any axis, not only from the end.
Status AlignLegacyBroadcast(Builder& builder, NodeDraft& draft) {
  const Attribute* axis = draft.attributes.Find("axis");
  if (axis != nullptr && draft.inputs.size() == 2 && draft.inputs[0] != nullptr && draft.inputs[1] != nullptr) {
    FRIT_REQUIRE(axis->type() == AttributeType::kInt, "attribute 'axis' must be an integer");
    FRIT_REQUIRE(draft.inputs[0]->has_shape() && draft.inputs[1]->has_shape(),
                 "broadcasting from an axis needs operands of known rank; convert the model to opset 7 or later");
    const auto rank = static_cast<int64_t>(draft.inputs[0]->rank());
    const auto operand_rank = static_cast<int64_t>(draft.inputs[1]->rank());
    FRIT_ASSIGN(const int first, NormalizeAxis(draft.attributes.GetInt("axis"), std::max<int64_t>(rank, 1)));
    Shape trailing;
    for (int64_t i = operand_rank; i < rank - first; ++i) trailing.push_back(i);
    draft.inputs[1] = builder.Unsqueeze(draft.inputs[1], trailing);
  }
  draft.attributes.Erase("axis");
  draft.attributes.Erase("broadcast");
  return OkStatus();
}

// Before opset 7 a vector of slopes held one per channel.
Status AlignSlopeWithChannels(Builder& builder, NodeDraft& draft) {
  const auto has_shape = [](const Value* value) { return value != nullptr && value->has_shape(); };
  if (draft.inputs.size() != 2 || !std::ranges::all_of(draft.inputs, has_shape)) return OkStatus();
  if (draft.inputs[1]->rank() != 1) return OkStatus();
  Shape spatial;
  for (size_t axis = 2; axis < draft.inputs[0]->rank(); ++axis) spatial.push_back(static_cast<int64_t>(axis) - 1);
  draft.inputs[1] = builder.Unsqueeze(draft.inputs[1], spatial);
  return OkStatus();
}

Status CheckShiftDirection(ShapeContext& context) {
  return RequireChoice(context.attributes(), "direction", {"LEFT", "RIGHT"});
}

Status RequireOneType(ShapeContext& context) {
  for (size_t i = 0; i < context.input_count(); ++i) {
    FRIT_REQUIRE(context.dtype(i) == context.dtype(0), "input ", i, " is ", context.dtype(i), "; expected ",
                 context.dtype(0), " like input 0");
  }
  return OkStatus();
}

Value* Chain(Builder& builder, std::string_view op, const Values& inputs) {
  if (inputs.size() == 1) return builder.Op("Identity", inputs);
  Value* result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = builder.Op(op, {result, inputs[i]});
  return result;
}

// Kernels take two operands.
StatusOr<Values> DecomposeExtremum(Builder& builder, const Node& node) {
  if (node.inputs().size() != 2) return Values{Chain(builder, node.op(), node.inputs())};
  Value* a = node.input(0);
  Value* b = node.input(1);
  Value* takes_a = builder.Op(node.is("Max") ? "Greater" : "Less", {a, b});
  if (kFloatTypes.contains(a->dtype())) takes_a = builder.Op("Or", {takes_a, builder.Op("IsNaN", {a})});
  return Values{builder.Op("Where", {takes_a, a, b})};
}

StatusOr<Values> DecomposeSum(Builder& builder, const Node& node) {
  return Values{Chain(builder, "Add", node.inputs())};
}

StatusOr<Values> DecomposeMean(Builder& builder, const Node& node) {
  Value* sum = Chain(builder, "Add", node.inputs());
  return Values{builder.Op("Div", {sum, builder.Scalar(static_cast<double>(node.inputs().size()), node.input(0))})};
}

StatusOr<Values> DecomposeSwiGlu(Builder& builder, const Node& node) {
  return Values{builder.Op("Mul", {builder.Op("Swish", {node.input(0)}, node.attributes), node.input(1)})};
}

Status SwiGluShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireShape(1, context.shape(0)));
  return BroadcastInputs(context);
}

OpDef& Broadcasting(OpRegistry& ops, std::string_view name) {
  return ops.Define(name).Is(Trait::kElementwise).Shapes(ElementwiseShapes);
}

OpDef& Binary(OpRegistry& ops, std::string_view name, TypeSet types, TypeRule result = SameAs(0)) {
  return Broadcasting(ops, name).Input("A", types).Input("B", SameAs(0)).Output("C", result);
}

OpDef& Variadic(OpRegistry& ops, std::string_view name, TypeSet types, std::string_view result) {
  return Broadcasting(ops, name).Input("data_0...", types).Output(result).Types(RequireOneType).Is(Trait::kCommutative);
}

void DefineArithmetic(OpRegistry& ops) {
  for (const char* name : {"Add", "Mul"}) {
    Binary(ops, name, kNumberTypes).Is(Trait::kCommutative).Before(7, AlignLegacyBroadcast);
  }
  for (const char* name : {"Sub", "Div"}) Binary(ops, name, kNumberTypes).Before(7, AlignLegacyBroadcast);
  Binary(ops, "Mod", kNumberTypes).Attr("fmod", 0);
  Broadcasting(ops, "Pow")
      .Input("X", kFloatTypes | kIndexTypes)
      .Input("Y", kNumberTypes)
      .Output("Z")
      .Before(7, AlignLegacyBroadcast);
  Broadcasting(ops, "PRelu")
      .Input("X", kFloatTypes | kIndexTypes | kUint32 | kUint64)
      .Input("slope", SameAs(0))
      .Output("Y")
      .Before(7, AlignSlopeWithChannels);
  ops.Define("SwiGLU")
      .Input("A", kFloatTypes)
      .Input("B", SameAs(0))
      .Output("Y")
      .Attr("alpha", 1.0)
      .Shapes(SwiGluShapes)
      .Decompose(DecomposeSwiGlu);
  Variadic(ops, "Max", kNumberTypes, "max").Decompose(DecomposeExtremum);
  Variadic(ops, "Min", kNumberTypes, "min").Decompose(DecomposeExtremum);
  Variadic(ops, "Sum", kFloatTypes, "sum").Decompose(DecomposeSum);
  Variadic(ops, "Mean", kFloatTypes, "mean").Decompose(DecomposeMean);
}

void DefineLogic(OpRegistry& ops) {
  Binary(ops, "Equal", kNumberTypes | kBool | kString, kBool).Is(Trait::kCommutative).Before(7, AlignLegacyBroadcast);
  for (const char* name : {"Less", "Greater"}) Binary(ops, name, kNumberTypes, kBool).Before(7, AlignLegacyBroadcast);
  for (const char* name : {"LessOrEqual", "GreaterOrEqual"}) Binary(ops, name, kNumberTypes, kBool);
  for (const char* name : {"And", "Or", "Xor"}) {
    Binary(ops, name, kBool).Is(Trait::kCommutative).Before(7, AlignLegacyBroadcast);
  }
  Broadcasting(ops, "Where").Input("condition", kBool).Input("X").Input("Y", SameAs(1)).Output("output", SameAs(1));
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    Binary(ops, name, kIntegerTypes).Is(Trait::kCommutative);
  }
  Broadcasting(ops, "BitShift")
      .Input("X", kIntegerTypes)
      .Input("Y", SameAs(0))
      .Output("Z")
      .RequiredAttr("direction", AttributeType::kString)
      .Types(CheckShiftDirection);
}

}  // namespace

void DefineBinaryOps(OpRegistry& ops) {
  DefineArithmetic(ops);
  DefineLogic(ops);
}

}  // namespace frit::ops
