#include "contrib_ops/append_cache.h"
#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"
#include "contrib_ops/quantized_cache.h"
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
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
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

// The past, as floats.
struct Cache {
  Value* key = nullptr;
  Value* value = nullptr;
  Value* slots = nullptr;  // [1]
  CacheFormat key_format, value_format;
};

Status RefuseOtherFeatures(const Node& node) {
  if (node.input(kQueryLengths) != nullptr) return Unsupported("input 'query_seqlens' is not supported");
  if (!node.attributes.GetBool("causal")) return Unsupported("causal=0 is not supported");
  if (node.attributes.GetBool("sliding_window_cache") && node.output(3) != nullptr) {
    return Unsupported("output_qk is not supported together with sliding_window_cache");
  }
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
  return OkStatus();
}

// RMS normalisation of each head of the queries and the new keys.
Status NormalizeHeads(Builder& b, const Node& node, AttentionCall& call) {
  FRIT_REQUIRE((node.input(kQueryNorm) == nullptr) == (node.input(kKeyNorm) == nullptr),
               "q_norm_weight and k_norm_weight must be given together");
  if (node.input(kQueryNorm) == nullptr) return OkStatus();
  const auto normalize = [&](Value* x, const Dim& heads, Input weight, std::string_view own_epsilon) {
    const float epsilon = node.attributes.GetFloat(node.attributes.Has(own_epsilon) ? own_epsilon : "qk_norm_epsilon");
    return MergeLastAxes(
        b, b.Op("RMSNormalization", {SplitLastAxis(b, x, heads.value()), node.input(weight)}, {{"epsilon", epsilon}}));
  };
  call.query = normalize(call.query, call.heads, kQueryNorm, "q_norm_epsilon");
  call.key = normalize(call.key, call.kv_heads, kKeyNorm, "k_norm_epsilon");
  return OkStatus();
}

StatusOr<Cache> ReadCache(Builder& b, const Node& node, AttentionCall& call) {
  FRIT_REQUIRE((node.input(kPastKey) == nullptr) == (node.input(kPastValue) == nullptr),
               "past_key and past_value must be given together");
  Cache cache;
  FRIT_ASSIGN(cache.key, InputOfRank(b, node, kPastKey, 4));
  FRIT_ASSIGN(cache.value, InputOfRank(b, node, kPastValue, 4));
  FRIT_ASSIGN(cache.key_format, CacheFormat::Read(b, node, "k_quant_type", kKeyScale, cache.key));
  FRIT_ASSIGN(cache.value_format, CacheFormat::Read(b, node, "v_quant_type", kValueScale, cache.value));
  cache.key = cache.key_format.Decode(b, cache.key, call.query->dtype());
  cache.value = cache.value_format.Decode(b, cache.value, call.query->dtype());
  cache.slots = cache.key != nullptr ? TokenCount(b, cache.key) : b.Ints({0});
  call.head_size = FirstConstant({call.head_size, KnownExtent(cache.key, 3)});
  call.value_size = FirstConstant({call.value_size, KnownExtent(cache.value, 3)});
  return cache;
}

// Gives the new keys and values the cache's layout and precision.
void MatchCache(Builder& b, const Cache& cache, AttentionCall& call) {
  call.key = cache.key_format.Round(b, SplitHeads(b, call.key, call.kv_heads));
  call.value = cache.value_format.Round(b, SplitHeads(b, call.value, call.kv_heads));
}

Timeline ReadTimeline(Builder& b, const Node& node, Value* query) {
  Timeline t = {.added = TokenCount(b, query), .total = AsInt64(b, node.input(kTotalLength), {1})};
  t.is_first = b.Op("Equal", {t.added, t.total});
  t.lengths = b.Op("Add", {AsInt64(b, node.input(kLastPositions), {-1}), b.Int(1)});
  t.past = b.Op("Max", {b.Op("Sub", {t.lengths, t.added}), b.Int(0)});
  return t;
}

// Sets the capacity and the reach, for a past of `stored` slots.
void FitTimeline(Builder& b, const Node& node, Value* stored, Timeline& t) {
  t.capacity = b.Op("Max", {stored, t.total});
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

// The `count` columns of a bias that start at firsts[row]. Those past its end are of hidden keys, and repeat the last.
Value* BiasFrom(Builder& b, Value* bias, Value* firsts, Value* count) {
  Value* columns = b.Op("Add", {b.Unsqueeze(firsts, {1, 2, 3}), Positions(b, count)});
  columns = b.Op("Min", {columns, b.Op("Sub", {b.Extent(bias, 3), b.Int(1)})});
  const auto expand = [&](Value* x, Value* width) {
    return b.Op("Expand", {x, Concat(b, {b.Extent(firsts, 0), b.Extent(bias, 1), b.Extent(bias, 2), width})});
  };
  return b.Op("GatherElements", {expand(bias, b.Extent(bias, 3)), expand(columns, count)}, {{"axis", 3}});
}

// The keys and values so far.
struct Present {
  Value* key;
  Value* value;
  Value* total;  // [1]: tokens in the longest row.
};

// These three give the call its keys, values and masks.

StatusOr<Present> ExtendRaggedRows(Builder& b, const Node& node, const Cache& past, int64_t window,
                                   AttentionCall& call) {
  Timeline t = ReadTimeline(b, node, call.query);
  FitTimeline(b, node, past.slots, t);
  FRIT_TRY(Rotate(b, node, t.past, t.is_first, call));
  MatchCache(b, past, call);
  // Scores that are built as a tensor read every slot of the cache, so the spare ones must hold zeros.
  const bool skips_hidden = node.output(3) == nullptr && call.query->dtype() != kFloat64 &&
                            call.head_size.is_constant() && call.value_size.is_constant();
  const auto extend = past.key != nullptr && skips_hidden ? AppendCache : CopyCache;
  call.key = extend(b, past.key, call.key, t.past, t.capacity);
  call.value = extend(b, past.value, call.value, t.past, t.capacity);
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

// With sliding_window_cache the cache keeps its size. A row that would outgrow it drops its oldest tokens, as many at a
// time as leaves the window whole, so what a row holds follows from its length alone. A step may need tokens that it
// goes on to drop. It therefore attends to a longer copy, in which positions count from the oldest token of the past.
StatusOr<Present> SlideWindow(Builder& b, const Node& node, const Cache& past, int64_t window, AttentionCall& call) {
  FRIT_REQUIRE(window > 0 && past.key != nullptr, "sliding_window_cache needs local_window_size and past_key");
  Timeline t = ReadTimeline(b, node, call.query);
  FRIT_TRY(Rotate(b, node, t.past, t.is_first, call));
  MatchCache(b, past, call);

  Value* stride = b.Op("Max", {b.Op("Sub", {past.slots, b.Int(window - 1)}), b.Int(1)});
  // A cache that is shorter than the window can drop nothing, so a row that outgrows it fails the check of its past.
  Value* drop = b.Op("Where", {b.Op("Less", {past.slots, b.Int(window)}), b.Int(0), stride});
  const auto dropped = [&](Value* tokens) {
    Value* excess = b.Op("Max", {b.Op("Sub", {tokens, past.slots}), b.Int(0)});
    return b.Op("Mul", {b.Op("Div", {b.Op("Add", {excess, b.Op("Sub", {stride, b.Int(1)})}), stride}), drop});
  };
  Value* oldest = dropped(t.past);
  Value* shift = b.Op("Sub", {dropped(t.lengths), oldest});
  t.lengths = b.Op("Sub", {t.lengths, oldest});
  t.past = b.Op("Sub", {t.past, oldest});
  t.total = b.Op("Add", {past.slots, t.added});
  FitTimeline(b, node, past.slots, t);
  call.key = CopyCache(b, past.key, call.key, t.past, t.total);
  call.value = CopyCache(b, past.value, call.value, t.past, t.total);
  HideKeys(b, t, t.total, window, call);
  if (call.bias != nullptr) call.bias = BiasFrom(b, call.bias, oldest, t.total);
  return Present{CacheFrom(b, call.key, shift, past.slots), CacheFrom(b, call.value, shift, past.slots), t.total};
}

// Frit's decoding loop leaves out the lengths, to say that the past fills every row. It keeps all of the past, also
// under sliding_window_cache.
StatusOr<Present> ExtendFullRows(Builder& b, const Node& node, const Cache& cache, int64_t window,
                                 AttentionCall& call) {
  Value* past = cache.slots;
  FRIT_TRY(Rotate(b, node, past, nullptr, call));
  MatchCache(b, cache, call);
  const Values present = PrependPast(b, {cache.key, cache.value}, call);
  call.key = present[0];
  call.value = present[1];
  call.band = window > 0 ? Concat(b, {b.Op("Sub", {past, b.Int(window - 1)}), past}) : CausalBand(b, past);
  return Present{call.key, call.value, TokenCount(b, call.key)};
}

StatusOr<Values> LowerGroupQueryAttention(Builder& b, const Node& node) {
  FRIT_TRY(RefuseOtherFeatures(node));
  const Attributes& attributes = node.attributes;
  FRIT_ASSIGN(AttentionCall call, StartCall(node));
  FRIT_TRY(ReadOperands(b, node, call));
  FRIT_TRY(NormalizeHeads(b, node, call));
  FRIT_ASSIGN(const Cache past, ReadCache(b, node, call));
  call.bias = node.input(kScoreBias);
  auto extend = attributes.GetBool("sliding_window_cache") ? SlideWindow : ExtendRaggedRows;
  if (node.input(kLastPositions) == nullptr) extend = ExtendFullRows;
  FRIT_ASSIGN(const Present present,
              extend(b, node, past, std::min(attributes.GetInt("local_window_size"), kUnboundedBand), call));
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
  return ResultsFor(node, {Attend(b, call), past.key_format.Encode(b, present.key),
                           past.value_format.Encode(b, present.value), scores});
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
      .Input("q_norm_weight?", SameAs(0))
      .Input("k_norm_weight?", SameAs(0))
      .Input("query_seqlens?", kInt32)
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
      .Attr("qk_norm_epsilon", 1e-6)
      .OptionalAttr("q_norm_epsilon", AttributeType::kFloat)
      .OptionalAttr("k_norm_epsilon", AttributeType::kFloat)
      .Decompose(LowerGroupQueryAttention);
}

}  // namespace frit::contrib
