#include "src/provider/padding/packed_tokens.h"

#include "src/ops/shape_context.h"

namespace frit::padding {
namespace {

Status FindTokensShapes(ShapeContext& context) {
  const Dims& padding = context.shape(0);
  context.SetRank(kSources, 1);
  context.SetShape(kPlaces, {padding[0], padding[3]});
  context.SetShape(kRealPlaces, {padding[0], padding[3]});
  context.SetShape(kStarts, {padding[0] + 1});
  return OkStatus();
}

Status UnpackTokensShapes(ShapeContext& context) {
  context.SetShape(0, {context.shape(1)[0], context.shape(1)[1], context.shape(0)[2]});
  return OkStatus();
}

Status PackedAttentionShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  context.SetShape(0, {1, context.shape(kQuery)[1], attributes.GetInt("heads") * attributes.GetInt("value_size")});
  return OkStatus();
}

OpRegistry Define(bool starts_are_data) {
  OpRegistry ops;
  ops.Define("frit.FindTokens")
      .Input("padding", kBool | kFloat32)
      .Input("gate?", kBool)
      .Output("sources", kInt64)
      .Output("places", kInt64)
      .Output("real_places", kInt64)
      .Output("starts", kInt64)
      .RequiredAttr("rows", AttributeType::kInts)
      .RequiredAttr("coarse", AttributeType::kInt)
      .Is(Trait::kSelfSized)
      .Shapes(FindTokensShapes);
  ops.Define("frit.UnpackTokens").Input("packed").Input("places", kInt64).Output("padded").Shapes(UnpackTokensShapes);
  OpDef& attention = ops.Define("frit.PackedAttention");
  for (const char* name : {"query", "key", "value", "bias?", "mask?"}) attention.Input(name);
  starts_are_data ? attention.Input("starts", kInt64) : attention.PlanInput("starts");
  attention.Input("places", kInt64).Output("output").Shapes(PackedAttentionShapes);
  for (const AttributeDef& attribute : StandardOps().Find("frit.Attention")->attributes()) {
    attention.RequiredAttr(attribute.name, attribute.type);
  }
  return ops;
}

const OpDef& Find(std::string_view op, bool starts_are_data = false) {
  static const OpRegistry definitions[] = {Define(false), Define(true)};
  return *definitions[starts_are_data].Find(op);
}

}  // namespace

const OpDef& FindTokensOp() { return Find("frit.FindTokens"); }

const OpDef& UnpackTokensOp() { return Find("frit.UnpackTokens"); }

const OpDef& PackedAttentionOp(bool starts_are_data) { return Find("frit.PackedAttention", starts_are_data); }

}  // namespace frit::padding
