#include <limits>
#include <numbers>

#include "src/graph/constants.h"
#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/elementwise/shape_arithmetic.h"
#include "src/ops/families.h"

namespace frit::ops {
namespace {

constexpr TypeSet kFloatsWithNaN = kFloatTypes | (kTinyFloatTypes - kFloat8E8M0 - kFloat4E2M1);

Status CheckGeluForm(ShapeContext& context) {
  return RequireChoice(context.attributes(), "approximate", {"none", "tanh"});
}

StatusOr<Values> DecomposeGelu(Builder& builder, const Node& node) {
  Value* x = node.input(0);
  const auto times = [&](Value* value, double factor) { return builder.Op("Mul", {value, builder.Scalar(factor, x)}); };
  Value* gate = nullptr;
  if (node.attributes.GetString("approximate") == "tanh") {
    Value* cube = builder.Op("Mul", {builder.Op("Mul", {x, x}), x});
    Value* inner = builder.Op("Add", {x, times(cube, 0.044715)});
    gate = builder.Op("Tanh", {times(inner, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    gate = builder.Op("Erf", {times(x, 1 / std::numbers::sqrt2)});
  }
  Value* half = times(x, 0.5);
  return Values{builder.Op("Mul", {half, builder.Op("Add", {gate, builder.Scalar(1, x)})})};
}

StatusOr<Values> DecomposeSilu(Builder& builder, const Node& node) {
  Value* x = node.input(0);
  const float alpha = node.attributes.GetFloat("alpha");
  Value* scaled = alpha == 1 ? x : builder.Op("Mul", {x, builder.Scalar(alpha, x)});
  return Values{builder.Op("Mul", {x, builder.Op("Sigmoid", {scaled})})};
}

StatusOr<Values> DecomposeSwish(Builder& builder, const Node& node) {
  return Values{builder.Op("frit.Silu", node.inputs(), node.attributes)};
}

StatusOr<Values> DecomposeShrink(Builder& builder, const Node& node) {
  const DataType dtype = node.input(0)->dtype();
  Value* x = builder.Cast(node.input(0), kFloatTypes.contains(dtype) ? dtype : kFloat64);
  const float threshold = node.attributes.GetFloat("lambd");
  Value* bias = builder.Scalar(node.attributes.GetFloat("bias"), x);
  Value* above = builder.Op("Greater", {x, builder.Scalar(threshold, x)});
  Value* below = builder.Op("Less", {x, builder.Scalar(-threshold, x)});
  Value* rest = builder.Op("Where", {above, builder.Op("Sub", {x, bias}), builder.Scalar(0, x)});
  return Values{builder.Cast(builder.Op("Where", {below, builder.Op("Add", {x, bias}), rest}), dtype)};
}

Status ClipShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireOneElement(1));
  FRIT_TRY(context.RequireOneElement(2));
  return SameShapeAsInput(context);
}

Status ClipBoundsWereAttributes(Builder& builder, NodeDraft& draft) {
  FRIT_REQUIRE(draft.inputs.size() == 1 && draft.inputs[0] != nullptr, "expected one input before opset 11");
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (const auto& [name, fallback] : {std::pair{"min", -kLargest}, std::pair{"max", kLargest}}) {
    const Attribute* bound = draft.attributes.Find(name);
    FRIT_REQUIRE(bound == nullptr || bound->type() == AttributeType::kFloat, "attribute '", name, "' must be a float");
    draft.inputs.push_back(builder.Scalar(bound ? draft.attributes.GetFloat(name) : fallback, draft.inputs[0]));
    draft.attributes.Erase(name);
  }
  return OkStatus();
}

Status DropoutShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireOneElement(1));
  FRIT_TRY(context.RequireOneElement(2));
  context.SetShape(0, context.shape(0));
  context.SetShape(1, context.shape(0));
  return OkStatus();
}

Values DropAtRandom(Builder& builder, const Node& node) {
  const DataType dtype = node.input(0)->dtype();
  Value* x = builder.Cast(node.input(0), dtype == kFloat64 ? kFloat64 : kFloat32);
  Value* ratio = node.input(1) != nullptr ? builder.Cast(node.input(1), x->dtype()) : builder.Scalar(0.5, x);
  ratio = builder.Reshape(builder.Op("Where", {node.input(2), ratio, builder.Scalar(0, x)}), {});
  Attributes seed;
  if (node.attributes.Has("seed")) seed.Set("seed", static_cast<float>(node.attributes.GetInt("seed")));
  Value* kept = builder.Op("GreaterOrEqual", {builder.Op("RandomUniformLike", {x}, std::move(seed)), ratio});
  Value* scaled = builder.Op("Div", {x, builder.Op("Sub", {builder.Scalar(1, x), ratio})});
  return {builder.Cast(builder.Op("Where", {kept, scaled, builder.Scalar(0, x)}), dtype), kept};
}

StatusOr<Values> DecomposeDropout(Builder& builder, const Node& node) {
  const bool may_train = node.input(2) != nullptr && ScalarOf(node.input(2)) != 0 && ScalarOf(node.input(1)) != 0;
  if (may_train) return DropAtRandom(builder, node);
  Values results = {builder.Op("Identity", {node.input(0)})};
  if (node.outputs().size() > 1) {
    results.push_back(
        builder.Op("Expand", {builder.Constant(Tensor::Scalar(1, kBool)), builder.Op("Shape", {node.input(0)})}));
  }
  return results;
}

Status DropTrainingAttributes(Builder& /*builder*/, NodeDraft& draft) {
  draft.attributes.Erase("is_test");
  draft.attributes.Erase("ratio");
  return OkStatus();
}

Status MaskHadTheDatasType(Builder& builder, NodeDraft& draft) {
  if (draft.output_count != 2) return OkStatus();
  draft.results = builder.MultiOp("Dropout", draft.inputs, 2);
  draft.results[1] = builder.Cast(draft.results[1], draft.inputs[0]->dtype());
  return OkStatus();
}

// The standard spells the parameters in two ways.
OpDef& FromXToY(OpRegistry& ops, std::string_view name, TypeSet types = kFloatTypes, TypeRule result = SameAs(0)) {
  return ops.Define(name).Input("X", types).Output("Y", result).Is(Trait::kElementwise).Shapes(ElementwiseShapes);
}

OpDef& FromInputToOutput(OpRegistry& ops, std::string_view name, TypeSet types = kFloatTypes) {
  return ops.Define(name).Input("input", types).Output("output").Is(Trait::kElementwise).Shapes(SameShapeAsInput);
}

void DefineFunctions(OpRegistry& ops) {
  for (const char* name : {"Sqrt", "Reciprocal", "Floor", "Ceil", "Round"}) FromXToY(ops, name);
  for (const char* name : {"Exp", "Log", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh",
                           "Asinh", "Acosh", "Atanh"}) {
    FromInputToOutput(ops, name);
  }
  FromXToY(ops, "Neg", kFloatTypes | kSignedTypes);
  FromXToY(ops, "Abs", kNumberTypes);
  FromInputToOutput(ops, "Sign", kNumberTypes);
  FromXToY(ops, "Not", kBool);
  FromXToY(ops, "BitwiseNot", kIntegerTypes);
  FromXToY(ops, "IsNaN", kFloatsWithNaN, kBool);
  FromXToY(ops, "IsInf", kFloatsWithNaN, kBool).Attr("detect_negative", 1).Attr("detect_positive", 1);
  FromInputToOutput(ops, "Clip", kNumberTypes)
      .Input("min?", SameAs(0))
      .Input("max?", SameAs(0))
      .Shapes(ClipShapes)
      .Before(11, ClipBoundsWereAttributes);
}

void DefineActivations(OpRegistry& ops) {
  FromXToY(ops, "Relu", kFloatTypes | kSignedTypes);
  for (const char* name : {"Sigmoid", "HardSwish", "Mish", "Softplus"}) FromXToY(ops, name);
  for (const char* name : {"Elu", "Celu", "ThresholdedRelu"}) FromXToY(ops, name).Attr("alpha", 1.0);
  FromInputToOutput(ops, "Softsign");
  FromXToY(ops, "LeakyRelu").Attr("alpha", 0.01);
  FromXToY(ops, "HardSigmoid").Attr("alpha", 0.2).Attr("beta", 0.5);
  FromXToY(ops, "Selu").Attr("alpha", 1.6732631921768188).Attr("gamma", 1.0507010221481323);
  FromXToY(ops, "Gelu").Attr("approximate", "none").Types(CheckGeluForm).Decompose(DecomposeGelu);
  FromXToY(ops, "frit.Silu").Attr("alpha", 1.0).Decompose(DecomposeSilu);
  FromXToY(ops, "Swish").Attr("alpha", 1.0).Decompose(DecomposeSwish);
  FromInputToOutput(ops, "Shrink", kNumberTypes).Attr("bias", 0.0).Attr("lambd", 0.5).Decompose(DecomposeShrink);
  ops.Define("Dropout")
      .Input("data", kFloatsWithNaN)
      .Input("ratio?", kFloatsWithNaN)
      .Input("training_mode?", kBool)
      .Output("output")
      .Output("mask?", kBool)
      .OptionalAttr("seed", AttributeType::kInt)
      .Shapes(DropoutShapes)
      .Decompose(DecomposeDropout)
      .Before(10, MaskHadTheDatasType)
      .Before(12, DropTrainingAttributes);
}

}  // namespace

void DefineUnaryOps(OpRegistry& ops) {
  DefineFunctions(ops);
  DefineActivations(ops);
}

}  // namespace frit::ops
