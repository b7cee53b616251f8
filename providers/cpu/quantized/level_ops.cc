#include "providers/cpu/quantized/level_ops.h"

#include "providers/cpu/quantized/levels.h"
#include "src/ops/math/quantize.h"
#include "src/ops/shape_context.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

constexpr TypeSet kByteTypes = kInt8 | kUint8;

// With the operands, the attributes and the shape of `original`. A node is made from one whose defaults are filled in.
OpDef& Derive(OpRegistry& ops, std::string_view name, const OpDef& original) {
  OpDef& def = ops.Define(name);
  for (const Parameter& input : original.inputs()) def.Input(StrCat(input.name, input.optional ? "?" : ""), input.type);
  for (const AttributeDef& attribute : original.attributes()) def.OptionalAttr(attribute.name, attribute.type);
  return def.Output("y", original.outputs()[0].type).Types(original.type_rule()).Shapes(original.shape_rule());
}

Status ScaledTypes(ShapeContext& context) {
  context.output(0).dtype = context.has_input(scaled::kResultZero) ? context.dtype(scaled::kResultZero) : kFloat32;
  return OkStatus();
}

void WithScales(OpDef& def) {
  ops::WithBounds(def)
      .Input("addends?", kInt32)
      .Input("scales", kFloat32)
      .Input("shifts?", kFloat32)
      .Input("y_scale?", kFloat32)
      .Input("y_zero_point?", kByteTypes)
      .Types(ScaledTypes);
}

void WithTableAndResidual(OpRegistry& ops, std::string_view name) {
  const OpDef& original = *ChannelsLastForm(name);
  Derive(ops, StrCat("last.fused.", name), original)
      .Input("residual?", kByteTypes)
      .Input("residual_scale?", kFloat32)
      .Input("residual_zero_point?", kByteTypes)
      .Input("absent?", kByteTypes)
      .Input("own_scale?", kFloat32)
      .Input("own_zero_point?", kByteTypes)
      .Input("sum_scale?", kFloat32)
      .Input("sum_zero_point?", kByteTypes)
      .OptionalAttr("table", AttributeType::kTensor)
      .OptionalAttr("sum_min", AttributeType::kFloat)
      .OptionalAttr("sum_max", AttributeType::kFloat)
      .Shapes([&original](ShapeContext& context) {
        FRIT_TRY(original.shape_rule()(context));
        FRIT_TRY(ops::RequireSingle(
            context, {kResidual + 1, kResidual + 2, kResidual + 4, kResidual + 5, kResidual + 6, kResidual + 7}));
        return context.RequireShape(kResidual, *context.output(0).shape);
      });
}

OpDef& DefineConversion(OpRegistry& ops, std::string_view name, TypeSet from, TypeRule to) {
  return ops.Define(name)
      .Input("x", from)
      .Input("scale", kFloat32)
      .Input("zero_point", kByteTypes)
      .Output("y", to)
      .Shapes(SameShapeAsInput);
}

OpRegistry DefineLevelOps() {
  const OpRegistry& standard = StandardOps();
  OpRegistry ops;
  DefineConversion(ops, "cpu.Quantize", kFloat32, SameAs(2));
  DefineConversion(ops, "cpu.Dequantize", kByteTypes, kFloat32);
  ops.Define("cpu.Lookup")
      .Input("x", kByteTypes)
      .Output("y", kByteTypes)
      .RequiredAttr("table", AttributeType::kTensor)
      .Is(Trait::kElementwise)
      .Types([](ShapeContext& context) {
        context.output(0).dtype = context.attributes().GetTensor("table").dtype();
        return OkStatus();
      })
      .Shapes(SameShapeAsInput);
  Derive(ops, "cpu.QuantizedArithmetic", *standard.Find("frit.QuantizedAdd"))
      .RequiredAttr("operator", AttributeType::kInt)
      .Shapes([](ShapeContext& context) {
        FRIT_TRY(context.RequireBroadcastsTo(LevelArithmetic::kSecond, context.shape(0)));
        return SameShapeAsInput(context);
      });
  ops.Define("cpu.QuantizedMean")
      .Input("x", kByteTypes)
      .PlanInput("axes")
      .Input("scale", kFloat32)
      .Input("zero_point", SameAs(0))
      .Output("y", kFloat32)
      .Attr("keepdims", 1)
      .Attr("noop_with_empty_axes", 0)
      .Shapes(standard.Find("ReduceMean")->shape_rule());
  WithScales(Derive(ops, "fused.MatMulInteger", *standard.Find("MatMulInteger")));
  WithScales(Derive(ops, "last.fused.ConvInteger", *ChannelsLastForm("ConvInteger")));
  WithTableAndResidual(ops, "QLinearConv");
  WithTableAndResidual(ops, "QuantizedConv");
  return ops;
}

}  // namespace

const OpDef& LevelOp(std::string_view name) {
  static const OpRegistry ops = DefineLevelOps();
  return *ops.Find(name);
}

}  // namespace frit::cpu
