#include "src/ops/transformer/state_space.h"

#include <limits>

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

Status CausalConvShapes(ShapeContext& context) {
  for (const CausalConvInput input : {kConvTokens, kConvWeight, kConvPast}) FRIT_TRY(context.RequireRank(input, 3));
  const Dims& x = context.shape(kConvTokens);
  const Dim& taps = context.shape(kConvWeight)[2];
  const Dim& kept = context.shape(kConvPast)[1];
  const int64_t dilation = context.attributes().GetInt("dilation");
  FRIT_REQUIRE(dilation > 0 && dilation <= INT32_MAX, "dilation is ", dilation,
               ", but must be positive and fit 32 bits");
  FRIT_TRY(context.RequireShape(kConvWeight, {x[2], 1, taps}));
  FRIT_TRY(context.RequireShape(kConvBias, {x[2]}));
  FRIT_TRY(context.RequireShape(kConvPast, {x[0], kept, x[2]}));
  FRIT_REQUIRE(taps != 0, "the weight has no taps");
  FRIT_REQUIRE(!ProvablyLessOrEqual(FloorDiv(kept, dilation) + 2, taps), "the state holds ", kept,
               " tokens, which is too few for ", taps, " taps with a dilation of ", dilation);
  context.SetShape(0, x);
  context.SetShape(1, context.shape(kConvPast));
  return OkStatus();
}

// How many tokens before the present one the taps reach.
Value* Reach(Builder& b, Value* weight, int64_t dilation) {
  return b.Op("Mul", {b.Op("Sub", {b.Extent(weight, 2), b.Int(1)}), b.Int(dilation)});
}

StatusOr<Values> DecomposeFusedCausalConv(Builder& b, const Node& node) {
  Value* x = node.input(kConvTokens);
  Value* weight = node.input(kConvWeight);
  const Dim channels =
      FirstConstant({KnownExtent(weight, 0), KnownExtent(x, 2), KnownExtent(node.input(kConvBias), 0)});
  if (!channels.is_constant()) return NeedsShapeOf("the input");
  const int64_t dilation = node.attributes.GetInt("dilation");
  Value* history = Concat(b, {node.input(kConvPast), x}, 1);
  const auto from = [&](Value* first) { return b.Op("Slice", {history, first, b.Extent(history, 1), b.Ints({1})}); };
  Value* reached = from(b.Op("Sub", {b.Extent(node.input(kConvPast), 1), Reach(b, weight, dilation)}));
  // A Conv must have a result, so it gets one to spare in case there are no tokens.
  Value* y = b.Op("Conv", {SwapTokensAndChannels(b, reached), weight, node.input(kConvBias)},
                  {{"group", channels.value()}, {"dilations", Shape{dilation}}, {"pads", Shape{1, 0}}});
  y = b.Slice(y, 2, 1, std::numeric_limits<int64_t>::max());
  if (node.attributes.GetBool("silu")) y = b.Op("frit.Silu", {y});
  return ResultsFor(node, {SwapTokensAndChannels(b, y), from(b.Extent(x, 1))});
}

StatusOr<Values> DecomposeCausalConv(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, kConvTokens, 3));
  const Value* weight = node.input(kConvWeight);
  FRIT_TRY(CheckInputShape(node, kConvPast, {KnownExtent(x, 0), KnownExtent(x, 1), KnownExtent(weight, 2) - 1}));
  FRIT_ASSIGN(const Values results,
              ConvolveCausally(b, node, SwapTokensAndChannels(b, x), SwapTokensAndChannels(b, node.input(kConvPast))));
  return ResultsFor(node, {SwapTokensAndChannels(b, results[0]), SwapTokensAndChannels(b, results[1])});
}

}  // namespace

StatusOr<Values> ConvolveCausally(Builder& b, const Node& node, Value* x, Value* past, int64_t dilation, int64_t kept) {
  FRIT_TRY(RequireChoice(node.attributes, "activation", {"none", "silu", "swish"}));
  Value* weight = node.input(kConvWeight);
  FRIT_TRY(CheckInputShape(node, kConvWeight, {KnownExtent(x, 2), 1, Dim::Unknown()}));
  if (past == nullptr) {
    past = Zeros(b, {b.Extent(x, 0), kept > 0 ? b.Ints({kept}) : Reach(b, weight, dilation), b.Extent(x, 2)}, x);
  }
  return b.MultiOp("frit.CausalConv", {x, weight, node.input(kConvBias), past}, 2,
                   {{"dilation", dilation}, {"silu", node.attributes.GetString("activation") != "none"}});
}

Value* SwapTokensAndChannels(Builder& b, Value* x) { return x != nullptr ? b.Transpose(x, {0, 2, 1}) : nullptr; }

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

  ops.Define("frit.CausalConv")
      .Input("input", kTypes)
      .Input("weight", SameAs(0))
      .Input("bias?", SameAs(0))
      .Input("past_state", SameAs(0))
      .Output("output")
      .Output("present_state")
      .Attr("dilation", 1)
      .Attr("silu", 0)
      .Shapes(CausalConvShapes)
      .Decompose(DecomposeFusedCausalConv);
}

}  // namespace frit::ops
