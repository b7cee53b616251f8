#include "src/ops/signal/recurrent.h"

#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status RecurrentShapes(ShapeContext& context, int64_t gates, bool transposed = false) {
  const Attributes& attributes = context.attributes();
  FRIT_TRY(RequireChoice(attributes, "direction", {"forward", "reverse", "bidirectional"}));
  FRIT_REQUIRE(!attributes.Has("clip") || attributes.GetFloat("clip") >= 0, "clip is ", attributes.GetFloat("clip"),
               ", but must not be negative");
  FRIT_TRY(context.RequireRank(0, 3));
  FRIT_TRY(context.RequireRank(2, 3));
  const bool batch_first = attributes.GetBool("layout");
  const Dims& x = context.shape(0);
  const Dim& steps = x[batch_first ? 1 : 0];
  const Dim& batch = x[batch_first ? 0 : 1];
  const Dim directions = attributes.GetString("direction") == "bidirectional" ? 2 : 1;
  const Dim hidden =
      attributes.Has("hidden_size") ? attributes.GetInt("hidden_size") : context.shape(2)[transposed ? 1 : 2];
  const Dims state = batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  const auto weights = [&](const Dim& depth) {
    return transposed ? Dims{directions, depth, gates * hidden} : Dims{directions, gates * hidden, depth};
  };

  FRIT_TRY(context.RequireShape(1, weights(x[2])));
  FRIT_TRY(context.RequireShape(2, weights(hidden)));
  FRIT_TRY(context.RequireShape(3, {directions, 2 * gates * hidden}));
  FRIT_TRY(context.RequireShape(4, {batch}));
  FRIT_TRY(context.RequireShape(5, state));
  FRIT_TRY(context.RequireShape(6, state));
  FRIT_TRY(context.RequireShape(7, {directions, 3 * hidden}));
  context.SetShape(0, batch_first ? Dims{batch, steps, directions, hidden} : Dims{steps, directions, batch, hidden});
  context.SetShape(1, state);
  context.SetShape(2, state);
  return OkStatus();
}

OpDef& DefineCell(OpRegistry& ops, std::string_view name, TypeSet types = kFloatTypes, TypeRule weights = SameAs(0)) {
  return ops.Define(name)
      .Input("X", types)
      .Input("W", weights)
      .Input("R", weights)
      .Input("B?", SameAs(0))
      .Input("sequence_lens?", kInt32)
      .Input("initial_h?", SameAs(0))
      .Output("Y?")
      .Output("Y_h?")
      .OptionalAttr("activation_alpha", AttributeType::kFloats)
      .OptionalAttr("activation_beta", AttributeType::kFloats)
      .OptionalAttr("clip", AttributeType::kFloat)
      .Attr("direction", "forward")
      .OptionalAttr("hidden_size", AttributeType::kInt)
      .Attr("layout", 0)
      .Before(7, [](Builder& /*builder*/, NodeDraft& draft) {
        draft.attributes.Erase("output_sequence");
        return OkStatus();
      });
}

}  // namespace

OpDef& DefineLstm(OpRegistry& ops, std::string_view name, TypeSet types, TypeRule weights) {
  return DefineCell(ops, name, types, weights)
      .Input("initial_c?", SameAs(0))
      .Input("P?", SameAs(0))
      .Output("Y_c?")
      .OptionalAttr("activations", AttributeType::kStrings)
      .Attr("input_forget", 0);
}

Status LstmShapes(ShapeContext& context, bool transposed) { return RecurrentShapes(context, 4, transposed); }

void DefineRecurrent(OpRegistry& ops) {
  DefineCell(ops, "RNN")
      .Attr("activations", std::vector<std::string>{"Tanh", "Tanh"})
      .Shapes([](ShapeContext& context) { return RecurrentShapes(context, 1); });
  DefineCell(ops, "GRU")
      .OptionalAttr("activations", AttributeType::kStrings)
      .Attr("linear_before_reset", 0)
      .Shapes([](ShapeContext& context) { return RecurrentShapes(context, 3); });
  DefineLstm(ops, "LSTM", kFloatTypes, SameAs(0)).Shapes([](ShapeContext& context) {
    return LstmShapes(context, /*transposed=*/false);
  });
}

}  // namespace frit::ops
