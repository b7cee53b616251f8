#include <cmath>
#include <limits>

#include "absl/functional/function_ref.h"
#include "contrib_ops/families.h"
#include "src/ops/choice.h"
#include "src/ops/deferred.h"
#include "src/ops/shape_context.h"
#include "src/ops/transformer/state_space.h"

// The layers of hybrid language models that carry a state of fixed size from token to token.
namespace frit::contrib {
namespace {

constexpr size_t kStateInput = 3;

StatusOr<int64_t> CountAttribute(const Node& node, std::string_view name, int64_t least, int64_t most = INT32_MAX) {
  const int64_t count = node.attributes.GetInt(name);
  FRIT_REQUIRE(count >= least && count <= most, name, " is ", count, ", but must be from ", least, " to ", most);
  return count;
}

// The most tokens that ONNX Runtime lets a speculative decoder take back.
constexpr int64_t kMaxDraft = 8;

// Gives a layer's output and next state from its operands, which are [batch, length, width] or null, and its state.
using Layer = absl::FunctionRef<StatusOr<Values>(const Values& tokens, Value* state)>;

// With a state_window of W, the state has a leading axis for the states after each of the last W tokens, and zeros
// where there are fewer. So the layer runs W times: up to the first of those tokens, and then on each later one.
StatusOr<Values> RunLayer(Builder& b, const Node& node, const Values& tokens, Layer layer) {
  FRIT_ASSIGN(const int64_t window, CountAttribute(node, "state_window", 0, kMaxDraft));
  Value* state = node.input(kStateInput);
  if (window == 0) return layer(tokens, state);
  if (state != nullptr) {
    FRIT_REQUIRE(!ProvablyDifferent(KnownExtent(state, 0), window), "past_state has shape ", ToString(state->shape()),
                 ", but its first extent must be the state_window, ", window);
    state = Gather(b, state, b.Int(window - 1));
  }
  Value* length = b.Extent(tokens[0], 1);
  Values outputs, states;
  for (int64_t later = window - 1; later >= 0; --later) {
    const int64_t end = later > 0 ? -later : std::numeric_limits<int64_t>::max();
    Values part = tokens;
    for (Value*& x : part) x = x != nullptr ? b.Slice(x, 1, outputs.empty() ? 0 : -later - 1, end) : nullptr;
    FRIT_ASSIGN(const Values results, layer(part, state));
    state = results[1];
    outputs.push_back(results[0]);
    Value* exists = b.Op("Greater", {length, b.Int(later)});
    states.push_back(b.Unsqueeze(b.Op("Where", {exists, state, b.Scalar(0, state)}), {0}));
  }
  // The sum of the parts' lengths is an expression that no later shape rule would know for the length.
  Value* output = ReshapeTo(b, Concat(b, outputs, 1), {b.Extent(tokens[0], 0), length, b.Extent(outputs[0], 2)});
  return Values{output, Concat(b, states)};
}

// [batch, length, channels...] as [batch, length, channels], and back to the channels of `like`.
Value* MergeChannels(Builder& b, Value* x) {
  if (x == nullptr || !x->has_shape()) return x;
  for (size_t rank = x->rank(); rank > 3; --rank) x = MergeLastAxes(b, x);
  return x;
}
Value* SplitChannels(Builder& b, Value* x, Value* like) {
  if (like->rank() == 3) return x;
  return ReshapeTo(b, x, {b.Op("Shape", {x}, {{"end", 2}}), b.Op("Shape", {like}, {{"start", 2}})});
}

// The input as [batch, length, channels], cut to the channels that the node convolves.
StatusOr<Value*> ConvolvedTokens(Builder& b, const Node& node) {
  FRIT_ASSIGN(const size_t rank, InputRank(node, kConvTokens));
  const bool channels_last = node.attributes.GetBool("channels_last");
  FRIT_REQUIRE(rank == 3 || (rank > 3 && channels_last), "input has shape ", ToString(node.input(kConvTokens)->shape()),
               ", but must have 3 axes, or more with channels_last");
  Value* x = (channels_last ? MergeChannels : SwapTokensAndChannels)(b, node.input(kConvTokens));
  FRIT_ASSIGN(const int64_t first, CountAttribute(node, "input_channel_offset", 0));
  FRIT_ASSIGN(const int64_t count, CountAttribute(node, "input_channels", 0));
  if (first == 0 && count == 0) return x;
  FRIT_REQUIRE(rank == 3 && count > 0, "input_channel_offset and input_channels need a count, and an input of 3 axes");
  return b.Slice(x, 2, first, first + count);
}

StatusOr<Values> LowerCausalConv(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  if (attributes.GetInt("ndim") != 1) return Unsupported("ndim is ", attributes.GetInt("ndim"), ", but must be 1");
  FRIT_ASSIGN(const int64_t dilation, CountAttribute(node, "dilation", 1));
  FRIT_ASSIGN(const int64_t kept, CountAttribute(node, "state_length", 0));
  FRIT_ASSIGN(const int64_t state_layout, CountAttribute(node, "state_channels_last", -1, 1));
  FRIT_ASSIGN(const int64_t captured, CountAttribute(node, "state_update_capacity", 0, kMaxDraft));
  FRIT_ASSIGN(Value * x, ConvolvedTokens(b, node));
  const bool channels_last = attributes.GetBool("channels_last");
  const bool state_channels_last = state_layout < 0 ? channels_last : state_layout == 1;
  const auto enter = state_channels_last ? MergeChannels : SwapTokensAndChannels;
  const auto leave = [&](Value* y, bool last) {
    return last ? SplitChannels(b, y, node.input(kConvTokens)) : SwapTokensAndChannels(b, y);
  };

  const Dim expected = kept > 0 ? Dim(kept) : (KnownExtent(node.input(kConvWeight), 2) - 1) * dilation;
  const auto convolve = [&](const Values& tokens, Value* state) -> StatusOr<Values> {
    Value* past = enter(b, state);
    FRIT_REQUIRE(!ProvablyDifferent(KnownExtent(past, 1), expected), "past_state holds ", KnownExtent(past, 1),
                 " tokens, but must hold ", expected);
    FRIT_ASSIGN(const Values results, ConvolveCausally(b, node, tokens[0], past, dilation, kept));
    return Values{results[0], leave(results[1], state_channels_last)};
  };
  FRIT_ASSIGN(const Values results, RunLayer(b, node, {x}, convolve));
  Value* first_tokens = nullptr;
  if (node.output(2) != nullptr) {
    Value* padded = b.Op("Pad", {b.Slice(x, 1, 0, captured), b.Ints({0, 0, 0, 0, captured, 0})});
    first_tokens = b.Slice(padded, 1, 0, captured);
  }
  return ResultsFor(node, {leave(results[0], channels_last), results[1], first_tokens});
}

// [batch, length, heads * size] with each head `times` times in a row.
Value* RepeatHeads(Builder& b, Value* x, int64_t heads, int64_t times) {
  if (times == 1) return x;
  Value* repeated = b.Op("Expand", {b.Unsqueeze(SplitLastAxis(b, x, heads), {3}), b.Ints({times, 1})});
  return MergeLastAxes(b, MergeLastAxes(b, repeated));
}

struct Heads {
  int64_t query, key, value;
};

// The standard LinearAttention on query, key, value, decay and beta. There, each head of values has a key and at least
// one query of its own; here, several may share one.
StatusOr<Values> AttendLinearly(Builder& b, const Node& node, const Heads& heads, const Values& tokens, Value* state) {
  FRIT_REQUIRE(heads.key > 0 && heads.value % heads.key == 0, "the ", heads.value,
               " heads of values must be a multiple of the ", heads.key, " heads of keys");
  FRIT_REQUIRE(heads.query > 0 && (heads.query % heads.value == 0 || heads.value % heads.query == 0), "of the ",
               heads.query, " heads of queries and the ", heads.value,
               " of values, one must be a multiple of the other");
  const int64_t query_heads = std::max(heads.query, heads.value);
  return b.MultiOp(
      "LinearAttention",
      {RepeatHeads(b, tokens[0], heads.query, query_heads / heads.query),
       RepeatHeads(b, tokens[1], heads.key, heads.value / heads.key), tokens[2], state, tokens[3], tokens[4]},
      2,
      {{"q_num_heads", query_heads},
       {"kv_num_heads", heads.value},
       {"scale", node.attributes.GetFloat("scale")},
       {"update_rule", node.attributes.GetString("update_rule")}});
}

StatusOr<Values> LowerLinearAttention(Builder& b, const Node& node) {
  FRIT_ASSIGN(const int64_t query_heads, CountAttribute(node, "q_num_heads", 1));
  FRIT_ASSIGN(const int64_t value_heads, CountAttribute(node, "kv_num_heads", 1));
  const Dim key_size = KnownPart(node.input(0), query_heads), key_width = KnownExtent(node.input(1), -1);
  if (!key_size.is_constant() || !key_width.is_constant()) return NeedsShapeOf("the query and the key");
  FRIT_REQUIRE(key_size.value() > 0, "the query is narrower than its ", query_heads, " heads");
  const Heads heads = {query_heads, key_width.value() / key_size.value(), value_heads};

  // ONNX Runtime ignores a gate that the rule does not use.
  const std::string& rule = node.attributes.GetString("update_rule");
  const Values operands = {node.input(0), node.input(1), node.input(2),
                           rule.starts_with("gated") ? node.input(4) : nullptr,
                           rule.ends_with("delta") ? node.input(5) : nullptr};
  FRIT_ASSIGN(const Values results, RunLayer(b, node, operands, [&](const Values& tokens, Value* state) {
                return AttendLinearly(b, node, heads, tokens, state);
              }));
  return ResultsFor(node, results);
}

Status LinearAttentionTypes(ShapeContext& context) {
  if (context.output_count() > 1)
    context.output(1).dtype = context.dtype(context.has_input(kStateInput) ? kStateInput : 0);
  return OkStatus();
}

enum DeltaNetInput : uint8_t { kQ, kK, kV, kSequenceStarts, kDecay, kBeta, kInitialState, kLogRate, kStepBias };

// An input in float32, with its tokens on two axes: [batch, length, ...]. The node may have them all on one.
Value* InBatches(Builder& b, const Node& node, DeltaNetInput input, bool is_flat) {
  if (node.input(input) == nullptr) return nullptr;
  Value* x = b.Cast(node.input(input), kFloat32);
  if (!is_flat) return x;
  Value* batch = b.Extent(node.input(kInitialState), 0);
  return ReshapeTo(b, x, {batch, b.Op("Div", {b.Extent(x, 0), batch}), b.Op("Shape", {x}, {{"start", 1}})});
}

// Query, key and value as [batch, length, heads, size]. Where one tensor holds all three, the state gives the sizes.
StatusOr<Values> DeltaNetHeads(Builder& b, const Node& node, bool is_flat) {
  Value* query = InBatches(b, node, kQ, is_flat);
  if (node.input(kK) != nullptr) return Values{query, InBatches(b, node, kK, is_flat), InBatches(b, node, kV, is_flat)};
  const Value* state = node.input(kInitialState);
  const std::optional<Shape> sizes =
      ToShape(Dims{KnownExtent(query, 2), KnownExtent(state, 1), KnownExtent(state, 2), KnownExtent(state, 3)});
  if (!sizes) return NeedsShapeOf("the query and the state");
  const int64_t width = (*sizes)[0], value_heads = (*sizes)[1], key_size = (*sizes)[3];
  FRIT_TRY(CheckedByteSize(*sizes, sizeof(float)).status());
  const int64_t keys = (width - value_heads * (*sizes)[2]) / 2;
  FRIT_REQUIRE(value_heads > 0 && key_size > 0 && keys >= key_size, "a query of ", width,
               " channels cannot hold the queries, keys and values of a state of shape ", ToString(state->shape()));
  return Values{SplitLastAxis(b, b.Slice(query, 2, 0, keys), keys / key_size),
                SplitLastAxis(b, b.Slice(query, 2, keys, 2 * keys), keys / key_size),
                SplitLastAxis(b, b.Slice(query, 2, 2 * keys, width), value_heads)};
}

// The logarithm of the share of the state that each token keeps, as [batch, length, heads or heads * key size].
StatusOr<Value*> DeltaNetDecay(Builder& b, const Node& node, bool is_flat, int64_t heads, bool is_bounded) {
  const bool is_raw = node.attributes.GetString("gate_activation") != "none";
  FRIT_REQUIRE((node.input(kLogRate) != nullptr) == is_raw && (node.input(kStepBias) != nullptr) == is_raw,
               "a_log and dt_bias must be given if, and only if, there is a gate_activation");
  if (node.input(kDecay) == nullptr) return nullptr;
  FRIT_TRY(InputRank(node, kDecay).status());
  Value* decay = MergeChannels(b, InBatches(b, node, kDecay, is_flat));
  if (!is_raw) return decay;
  Value* step = b.Op("Add", {SplitLastAxis(b, decay, heads), b.Reshape(node.input(kStepBias), {heads, -1})});
  Value* rate = b.Op("Exp", {b.Reshape(node.input(kLogRate), {heads, 1})});
  if (!is_bounded) return MergeLastAxes(b, b.Op("Mul", {b.Op("Softplus", {step}), b.Op("Neg", {rate})}));
  Value* bound = b.Scalar(node.attributes.GetFloat("gate_lower_bound"), step);
  return MergeLastAxes(b, b.Op("Mul", {b.Op("Sigmoid", {b.Op("Mul", {step, rate})}), bound}));
}

// x / sqrt(sum(x^2) + epsilon) over the last axis, which has `size` channels.
Value* ToUnitLength(Builder& b, Value* x, int64_t size, double epsilon) {
  return b.Op("RMSNormalization", {x, b.Op("Expand", {b.Scalar(1 / std::sqrt(size), x), b.Ints({size})})},
              {{"epsilon", epsilon / size}});
}

// LinearAttention with its gates and normalisation inside, and with the state transposed.
StatusOr<Values> LowerGatedDeltaNet(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.input(kSequenceStarts) != nullptr || attributes.GetInt("state_update_capacity") != 0) {
    return Unsupported(
        "cu_seqlens and state_update_capacity serve onnxruntime-genai's paged engine. Export the model again without "
        "the builder's option use_paged_attention");
  }
  FRIT_TRY(RequireChoice(attributes, "gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"}));
  FRIT_TRY(RequireChoice(attributes, "beta_activation", {"none", "sigmoid"}));
  const bool is_packed = node.input(kK) == nullptr;
  FRIT_REQUIRE(is_packed == (node.input(kV) == nullptr), "key and value must be given together");
  const size_t flat_rank = is_packed ? 2 : 3;
  FRIT_ASSIGN(const size_t rank, InputRank(node, kQ, {flat_rank, flat_rank + 1}));
  const bool is_flat = rank == flat_rank;
  FRIT_ASSIGN(Value * state, InputOfRank(b, node, kInitialState, 4));
  FRIT_REQUIRE(state != nullptr || !(is_flat || is_packed), "a query of this shape needs initial_state");

  FRIT_ASSIGN(Values tokens, DeltaNetHeads(b, node, is_flat));
  const std::optional<Shape> sizes = ToShape(
      Dims{KnownExtent(tokens[0], 2), KnownExtent(tokens[1], 2), KnownExtent(tokens[2], 2), KnownExtent(tokens[0], 3)});
  if (!sizes) return NeedsShapeOf("the query, the key and the value");
  const Heads heads = {(*sizes)[0], (*sizes)[1], (*sizes)[2]};
  FRIT_REQUIRE(std::ranges::min(*sizes) > 0 && heads.query == heads.key,
               "the query and the key must have the same heads, and no operand may have none");
  const std::string& gate = attributes.GetString("gate_activation");
  const bool is_bounded = gate == "sigmoid" || gate == "kda";
  if (attributes.GetBool("qk_l2_norm")) {
    for (const size_t i : {0, 1}) tokens[i] = ToUnitLength(b, tokens[i], (*sizes)[3], is_bounded ? 1e-6 : 1e-12);
  }
  for (Value*& x : tokens) x = MergeLastAxes(b, x);
  FRIT_ASSIGN(tokens.emplace_back(), DeltaNetDecay(b, node, is_flat, heads.value, is_bounded));
  Value* beta = InBatches(b, node, kBeta, is_flat);
  tokens.push_back(beta != nullptr && attributes.GetString("beta_activation") != "none" ? b.Op("Sigmoid", {beta})
                                                                                        : beta);

  const Shape swap = {0, 1, 3, 2};
  FRIT_ASSIGN(const Values results,
              AttendLinearly(b, node, heads, tokens, state != nullptr ? b.Transpose(state, swap) : nullptr));
  Value* y = SplitLastAxis(b, b.Cast(results[0], node.input(kQ)->dtype()), heads.value);
  if (is_flat) y = ReshapeTo(b, y, {b.Extent(node.input(kQ), 0), b.Op("Shape", {y}, {{"start", 2}})});
  Value* no_updates = Zeros(b, {b.Extent(results[1], 0), b.Ints({0})}, results[1]);
  return ResultsFor(node, {y, b.Transpose(results[1], swap), no_updates});
}

}  // namespace

void DefineStateLayers(OpRegistry& ops) {
  constexpr TypeSet kTypes = kFloat32 | kHalfTypes;
  ops.Define("com.microsoft.CausalConvWithState")
      .Input("input", kTypes)
      .Input("weight", SameAs(0))
      .Input("bias?", SameAs(0))
      .Input("past_state?", SameAs(0))
      .Output("output")
      .Output("present_state")
      .Output("state_update?")
      .Attr("activation", "none")
      .Attr("ndim", 1)
      .Attr("dilation", 1)
      .Attr("channels_last", 0)
      .Attr("input_channel_offset", 0)
      .Attr("input_channels", 0)
      .Attr("state_channels_last", -1)
      .Attr("state_length", 0)
      .Attr("state_window", 0)
      .Attr("state_update_capacity", 0)
      .Decompose(LowerCausalConv);

  ops.Define("com.microsoft.LinearAttention")
      .Input("query", kTypes)
      .Input("key", SameAs(0))
      .Input("value", SameAs(0))
      .Input("past_state?", kTypes)
      .Input("decay?", SameAs(0))
      .Input("beta?", SameAs(0))
      .Output("output")
      .Output("present_state", kTypes)
      .RequiredAttr("q_num_heads", AttributeType::kInt)
      .RequiredAttr("kv_num_heads", AttributeType::kInt)
      .Attr("update_rule", "gated_delta")
      .Attr("scale", 0.0)
      .Attr("chunk_size", 64)
      .Attr("state_window", 0)
      .Types(LinearAttentionTypes)
      .Decompose(LowerLinearAttention);

  ops.Define("com.microsoft.GatedDeltaNet")
      .Input("query", kTypes)
      .Input("key?", SameAs(kQ))
      .Input("value?", SameAs(kQ))
      .Input("cu_seqlens?", kInt32)
      .Input("decay?", kTypes)
      .Input("beta?", kTypes)
      .Input("initial_state?", kFloat32)
      .Input("a_log?", kFloat32)
      .Input("dt_bias?", kFloat32)
      .Input("capture_count?", kInt32)
      .Input("state_update_active?", kInt32)
      .Output("output")
      .Output("final_state?", kFloat32)
      .Output("state_update?", kFloat32)
      .Attr("update_rule", "gated_delta")
      .Attr("scale", 0.0)
      .Attr("chunk_size", 64)
      .Attr("qk_l2_norm", 0)
      .Attr("gate_activation", "none")
      .Attr("gate_lower_bound", -5.0)
      .Attr("beta_activation", "none")
      .Attr("state_update_capacity", 0)
      .Decompose(LowerGatedDeltaNet);
}

}  // namespace frit::contrib
