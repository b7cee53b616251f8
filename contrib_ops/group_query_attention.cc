#include "contrib_ops/append_cache.h"
#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"
#include "src/ops/attention.h"
#include "src/ops/transformer/rotary.h"

namespace frit::contrib {
namespace {

enum Input : uint8_t {
  kQ,
  kK,
  kV,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosCache,
  kSinCache,
  kPositionIds,
  kScoreBias,
  kHeadSink,
  kFirstUnsupported,
};

// Decoding steps round their reach up to a multiple of this many keys, so that as many steps share one plan.
constexpr int64_t kKeysPerPlan = 256;

// Where the rows of the batch stand. Each row's new tokens follow its own past, and padding follows them.
struct Timeline {
  Value* added;     // [1]: new tokens.
  Value* total;     // [1]: tokens in the longest row.
  Value* capacity;  // [1]: rows in the present cache.
  Value* is_first;  // [1]: whether this is a first prompt, which has no past.
  Value* lengths;   // [batch]: real tokens, new ones included.
  Value* past;      // [batch]: tokens before the new ones.
  Value* reach;     // [1]: the longest past; in a step of one token, maybe more.
};

Status RefuseNewerFeatures(const Node& node) {
  for (size_t i = kFirstUnsupported; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr) return Unsupported("input '", node.def().input(i)->name, "' is not supported");
  }
  const Attributes& attributes = node.attributes;
  if (attributes.GetString("k_quant_type") != "NONE" || attributes.GetString("v_quant_type") != "NONE") {
    return Unsupported("a quantized cache is not supported: k_quant_type and v_quant_type must be NONE");
  }
  if (!attributes.GetBool("causal")) return Unsupported("causal=0 is not supported");
  if (attributes.GetBool("sliding_window_cache")) return Unsupported("sliding_window_cache is not supported");
  return OkStatus();
}

Status ReadOperands(Builder& b, const Node& node, AttentionCall& call) {
  const int64_t kv_heads = node.attributes.GetInt("kv_num_heads");
  FRIT_REQUIRE(kv_heads > 0 && call.heads.value() % kv_heads == 0, "num_heads (", call.heads,
               ") must be a multiple of kv_num_heads (", kv_heads, ")");
  FRIT_REQUIRE((node.input(kK) == nullptr) == (node.input(kV) == nullptr), "key and value must be given together");
  call.kv_heads = kv_heads;
  Values operands(3);
  for (const Input input : {kQ, kK, kV}) {
    FRIT_ASSIGN(operands[input], InputOfRank(b, node, input, 3));
  }
  if (operands[kK] == nullptr) {
    const int64_t heads = call.heads.value();
    Value* packed = SplitLastAxis(b, operands[kQ], heads + 2 * kv_heads);
    const auto part = [&](int64_t first, int64_t count) {
      return MergeLastAxes(b, b.Slice(packed, 2, first, first + count));
    };
    operands = {part(0, heads), part(heads, kv_heads), part(heads + kv_heads, kv_heads)};
  }
  FRIT_TRY(UseProjections(b, operands, nullptr, call));
  call.head_size = FirstConstant({call.head_size, KnownExtent(node.input(kPastKey), 3)});
  call.value_size = FirstConstant({call.value_size, KnownExtent(node.input(kPastValue), 3)});
  return OkStatus();
}

Timeline ReadTimeline(Builder& b, const Node& node, Value* query) {
  Timeline t = {.added = TokenCount(b, query), .total = AsInt64(b, node.input(kTotalLength), {1})};
  Value* stored = node.input(kPastKey) != nullptr ? TokenCount(b, node.input(kPastKey)) : b.Ints({0});
  t.capacity = b.Op("Max", {stored, t.total});
  t.is_first = b.Op("Equal", {t.added, t.total});
  t.lengths = b.Op("Add", {AsInt64(b, node.input(kLastPositions), {-1}), b.Int(1)});
  t.past = b.Op("Max", {b.Op("Sub", {t.lengths, t.added}), b.Int(0)});
  // Gather's range check refuses a row that claims more past than the cache or the total allows.
  Value* most = b.Op("Min", {stored, b.Op("Sub", {t.total, t.added})});
  Value* allowed = Positions(b, b.Op("Add", {most, b.Int(1)}));
  b.set_name(StrCat(node.name, ": the past length that seqlens_k implies"));
  t.past = Gather(b, allowed, t.past);
  b.set_name(node.name);
  // Taken from the data and not from the total, the reach starts a new stage, which sees no shape that grows.
  Value* granule = b.Op("Where", {b.Op("Equal", {t.added, b.Int(1)}), b.Int(kKeysPerPlan), b.Int(1)});
  Value* granules = b.Op("Div", {b.Op("ReduceMax", {Concat(b, {t.past, b.Ints({0})})}), granule});
  t.reach = b.Op("Sub", {b.Op("Mul", {b.Op("Add", {granules, b.Int(1)}), granule}), b.Int(1)});
  return t;
}

// `past` is [batch or 1], and `is_first` is [1], or null if all the ids count.
Status Rotate(Builder& b, const Node& node, Value* past, Value* is_first, AttentionCall& call) {
  if (!node.attributes.GetBool("do_rotary")) return OkStatus();
  FRIT_REQUIRE(node.input(kCosCache) != nullptr && node.input(kSinCache) != nullptr,
               "do_rotary needs the inputs cos_cache and sin_cache");
  Value* steps = Positions(b, TokenCount(b, call.query));
  Value* positions = b.Op("Add", {b.Unsqueeze(past, {1}), steps});
  if (Value* ids = node.input(kPositionIds)) {
    // On a first prompt, only the first id counts.
    positions = is_first == nullptr
                    ? ids
                    : b.Op("Where", {is_first, b.Op("Add", {b.Slice(b.Reshape(ids, {1, -1}), 1, 0, 1), steps}), ids});
  }
  const Angles angles = LookUpAngles(b, node.input(kCosCache), node.input(kSinCache), positions,
                                     node.attributes.GetBool("rotary_interleaved"));
  call.query = RotateMergedHeads(b, call.query, call.heads.value(), angles);
  call.key = RotateMergedHeads(b, call.key, call.kv_heads.value(), angles);
  return OkStatus();
}

// Where all rows have the same past, the band gives causality and the window, and the mask is one flag per key.
// Otherwise the mask has a row per query, which in a decoding step is still one.
void HideKeys(Builder& b, const Timeline& t, Value* keys, int64_t window, AttentionCall& call) {
  Value* one = b.Ints({1});
  Value* is_chunk = b.Op("And", {b.Op("Equal", {b.Extent(call.query, 0), one}), b.Op("Greater", {t.added, one})});
  Value* aligned = b.Op("Or", {t.is_first, is_chunk});
  Value* mask_rows = b.Op("Where", {aligned, one, t.added});

  // Key j lies this far ahead of the first query that a row of the mask stands for.
  Value* first_query = b.Op("Add", {b.Unsqueeze(t.past, {1, 2, 3}), b.Unsqueeze(Positions(b, mask_rows), {1})});
  Value* ahead = b.Op("Sub", {Positions(b, keys), first_query});
  call.mask = LengthMask(b, t.lengths, keys);
  AddMask(b, call, b.Op("LessOrEqual", {ahead, b.Op("Sub", {t.added, mask_rows})}));

  call.band = CausalBand(b, t.reach);
  if (window <= 0) return;
  AddMask(b, call, b.Op("Greater", {ahead, b.Int(-window)}));
  Value* is_exact = b.Op("And", {aligned, b.Op("Greater", {t.added, one})});
  Value* low = b.Op("Where", {is_exact, b.Op("Sub", {t.reach, b.Int(window - 1)}), b.Ints({-kUnboundedBand})});
  call.band = Concat(b, {low, t.reach});
  call.nan_to_zero = true;  // A padding token's window may hold only padding.
}

// The keys and values so far.
struct Present {
  Value* key;
  Value* value;
  Value* total;  // [1]: tokens in the longest row.
};

// These two give the call its keys, values and masks.

StatusOr<Present> ExtendRaggedRows(Builder& b, const Node& node, int64_t window, AttentionCall& call) {
  FRIT_ASSIGN(Value * past_key, InputOfRank(b, node, kPastKey, 4));
  FRIT_ASSIGN(Value * past_value, InputOfRank(b, node, kPastValue, 4));
  const Timeline t = ReadTimeline(b, node, call.query);
  FRIT_TRY(Rotate(b, node, t.past, t.is_first, call));
  // Scores that are built as a tensor read every slot of the cache, so the spare ones must hold zeros.
  const bool skips_hidden = node.output(3) == nullptr && call.query->dtype() != kFloat64 &&
                            call.head_size.is_constant() && call.value_size.is_constant();
  const auto extend = past_key != nullptr && skips_hidden ? AppendCache : CopyCache;
  call.key = extend(b, past_key, SplitHeads(b, call.key, call.kv_heads), t.past, t.capacity);
  call.value = extend(b, past_value, SplitHeads(b, call.value, call.kv_heads), t.past, t.capacity);
  const Present present = {call.key, call.value, t.total};

  Value* keys = t.capacity;
  if (extend == AppendCache && kHalfTypes.contains(call.query->dtype())) {
    // A provider may widen all that the attention is given, so that is only the part in use.
    keys = b.Op("Min", {keys, b.Op("Add", {t.reach, t.added})});
    call.key = Prefix(b, call.key, 2, keys);
    call.value = Prefix(b, call.value, 2, keys);
  }
  HideKeys(b, t, keys, window, call);
  if (call.bias != nullptr) call.bias = PadLastAxis(b, call.bias, keys, 0);
  return present;
}

// Frit's decoding loop leaves out the lengths, to say that the past fills every row.
StatusOr<Present> ExtendFullRows(Builder& b, const Node& node, int64_t window, AttentionCall& call) {
  Value* past = node.input(kPastKey) != nullptr ? TokenCount(b, node.input(kPastKey)) : b.Ints({0});
  FRIT_TRY(Rotate(b, node, past, nullptr, call));
  const Values present = PrependPast(b, {node.input(kPastKey), node.input(kPastValue)}, call);
  call.key = present[0];
  call.value = present[1];
  call.band = window > 0 ? Concat(b, {b.Op("Sub", {past, b.Int(window - 1)}), past}) : CausalBand(b, past);
  return Present{call.key, call.value, TokenCount(b, call.key)};
}

StatusOr<Values> LowerGroupQueryAttention(Builder& b, const Node& node) {
  FRIT_TRY(RefuseNewerFeatures(node));
  FRIT_REQUIRE((node.input(kPastKey) == nullptr) == (node.input(kPastValue) == nullptr),
               "past_key and past_value must be given together");
  const Attributes& attributes = node.attributes;
  FRIT_ASSIGN(AttentionCall call, StartCall(node));
  FRIT_TRY(ReadOperands(b, node, call));
  call.bias = node.input(kScoreBias);
  const auto extend = node.input(kLastPositions) != nullptr ? ExtendRaggedRows : ExtendFullRows;
  FRIT_ASSIGN(const Present present,
              extend(b, node, std::min(attributes.GetInt("local_window_size"), kUnboundedBand), call));
  call.softcap = attributes.GetFloat("softcap");
  call.sink = node.input(kHeadSink);
  if (call.sink == nullptr && attributes.GetInt("smooth_softmax") == 1) {
    call.sink = Zeros(b, {b.Ints({call.heads.value()})}, call.query);
  }

  Value* scores = nullptr;
  if (node.output(3) != nullptr) {
    const int64_t mode = attributes.GetInt("qk_output");
    FRIT_REQUIRE(mode == 1 || mode == 2, "output_qk needs qk_output to be 1 or 2, but it is ", mode);
    const ScoreStages stages = BuildScores(b, call);
    scores = b.Cast(Prefix(b, mode == 1 ? stages.masked : stages.weights, 3, present.total), call.query->dtype());
  }
  return ResultsFor(node, {Attend(b, call), present.key, present.value, scores});
}

}  // namespace

void DefineGroupQueryAttention(OpRegistry& ops) {
  DefineAttentionOp(ops, "com.microsoft.GroupQueryAttention")
      .Input("query", kFloatTypes)
      .Input("key?", SameAs(0))
      .Input("value?", SameAs(0))
      .Input("past_key?")
      .Input("past_value?")
      .Input("seqlens_k", kInt32)
      .Input("total_sequence_length", kInt32)
      .Input("cos_cache?", SameAs(0))
      .Input("sin_cache?", SameAs(0))
      .Input("position_ids?", kInt64)
      .Input("attention_bias?", SameAs(0))
      .Input("head_sink?", SameAs(0))
      .Input("k_scale?")
      .Input("v_scale?")
      .Input("q_norm_weight?")
      .Input("k_norm_weight?")
      .Output("output")
      .Output("present_key?")
      .Output("present_value?")
      .Output("output_qk?")
      .RequiredAttr("kv_num_heads", AttributeType::kInt)
      .Attr("softcap", 0.0)
      .Attr("local_window_size", -1)
      .Attr("do_rotary", 0)
      .Attr("rotary_interleaved", 0)
      .Attr("smooth_softmax", -1)
      .Attr("qk_output", 0)
      .Attr("causal", 1)
      .Attr("k_quant_type", "NONE")
      .Attr("v_quant_type", "NONE")
      .Attr("sliding_window_cache", 0)
      .OptionalAttr("kv_cache_bit_width", AttributeType::kInt)
      .OptionalAttr("qk_norm_epsilon", AttributeType::kFloat)
      .Decompose(LowerGroupQueryAttention);
}

}  // namespace frit::contrib
