#include "src/ops/choice.h"
#include "src/ops/deferred.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"
#include "src/ops/transformer/lowering.h"

// Operators that carry a state of fixed size from token to token.
namespace frit::ops {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

Status LinearAttentionTypes(ShapeContext& context) {
  const std::string& rule = context.attributes().GetString("update_rule");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool delta = rule == "delta" || rule == "gated_delta";
  FRIT_TRY(RequireChoice(context.attributes(), "update_rule", {"linear", "gated", "delta", "gated_delta"}));
  FRIT_REQUIRE(context.has_input(kDecay) == gated, "update_rule '", rule, gated ? "' needs" : "' takes no", " decay");
  FRIT_REQUIRE(context.has_input(kBeta) == delta, "update_rule '", rule, delta ? "' needs" : "' takes no", " beta");
  if (context.output_count() > 1)
    context.output(1).dtype = context.dtype(context.has_input(kPastState) ? kPastState : 0);
  return OkStatus();
}

// Passes for an input that is left out, or is [batch, length, either width].
Status RequireEitherWidth(const ShapeContext& context, Input input, const Dim& usual, const Dim& other) {
  const Dims& query = context.shape(kQuery);
  if (context.RequireShape(input, {query[0], query[1], other}).ok()) return OkStatus();
  return context.RequireShape(input, {query[0], query[1], usual});
}

Status LinearAttentionShapes(ShapeContext& context) {
  const int64_t heads = context.attributes().GetInt("q_num_heads");
  const int64_t kv_heads = context.attributes().GetInt("kv_num_heads");
  FRIT_REQUIRE(heads > 0 && kv_heads > 0 && heads % kv_heads == 0, "q_num_heads (", heads,
               ") must be a positive multiple of kv_num_heads (", kv_heads, ")");
  FRIT_TRY(context.RequireRank(kQuery, 3));
  FRIT_TRY(context.RequireRank(kValue, 3));
  const Dim& batch = context.shape(kQuery)[0];
  const Dim& length = context.shape(kQuery)[1];
  const Dim key_size = FloorDiv(context.shape(kQuery)[2], heads);
  const Dim value_size = FloorDiv(context.shape(kValue)[2], kv_heads);
  const Dims state = {batch, kv_heads, key_size, value_size};
  FRIT_TRY(context.RequireShape(kQuery, {batch, length, heads * key_size}));
  FRIT_TRY(context.RequireShape(kKey, {batch, length, kv_heads * key_size}));
  FRIT_TRY(context.RequireShape(kValue, {batch, length, kv_heads * value_size}));
  FRIT_TRY(context.RequireShape(kPastState, state));
  FRIT_TRY(RequireEitherWidth(context, kDecay, kv_heads * key_size, kv_heads));
  FRIT_TRY(RequireEitherWidth(context, kBeta, kv_heads, 1));
  context.SetShape(0, {batch, length, heads * value_size});
  context.SetShape(1, state);
  return OkStatus();
}

StatusOr<Values> DecomposeCausalConv(Builder& b, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "activation", {"none", "silu", "swish"}));
  Value* x = node.input(0);
  Value* weight = node.input(1);
  const Dim channels = FirstConstant({KnownExtent(weight, 0), KnownExtent(x, 1)});
  if (!channels.is_constant()) return NeedsShapeOf("the input");
  FRIT_TRY(CheckInputShape(node, 0, {Dim::Unknown(), channels, Dim::Unknown()}));
  FRIT_TRY(CheckInputShape(node, 1, {channels, 1, Dim::Unknown()}));
  FRIT_TRY(CheckInputShape(node, 3, {KnownExtent(x, 0), channels, KnownExtent(weight, 2) - 1}));

  Value* past = node.input(3);
  if (past == nullptr)
    past = Zeros(b, {b.Extent(x, 0), b.Extent(x, 1), b.Op("Sub", {b.Extent(weight, 2), b.Int(1)})}, x);
  Value* history = Concat(b, {past, x}, 2);
  Value* y = b.Op("Conv", {history, weight, node.input(2)}, {{"group", channels.value()}});
  if (node.attributes.GetString("activation") != "none") y = b.Op("frit.Silu", {y});
  return ResultsFor(node, {y, b.Op("Slice", {history, b.Extent(x, 2), b.Extent(history, 2), b.Ints({2})})});
}

}  // namespace

void DefineStateSpace(OpRegistry& ops) {
  constexpr TypeSet kTypes = kFloat32 | kHalfTypes;
  ops.Define("LinearAttention")
      .Input("query", kTypes)
      .Input("key", SameAs(0))
      .Input("value", SameAs(0))
      .Input("past_state?", kTypes)
      .Input("decay?", SameAs(0))
      .Input("beta?", SameAs(0))
      .Output("output")
      .Output("present_state", kTypes)
      .Attr("chunk_size", 64)
      .RequiredAttr("kv_num_heads", AttributeType::kInt)
      .RequiredAttr("q_num_heads", AttributeType::kInt)
      .Attr("scale", 0.0)
      .Attr("update_rule", "gated_delta")
      .Types(LinearAttentionTypes)
      .Shapes(LinearAttentionShapes);

  ops.Define("CausalConvWithState")
      .Input("input", kTypes)
      .Input("weight", SameAs(0))
      .Input("bias?", SameAs(0))
      .Input("past_state?", SameAs(0))
      .Output("output")
      .Output("present_state")
      .Attr("activation", "none")
      .Decompose(DecomposeCausalConv);
}

}  // namespace frit::ops
