#include <algorithm>
#include <cmath>

#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"
#include "src/ops/deferred.h"
#include "src/ops/transformer/rotary.h"

// Operators that encode where a token stands.
namespace frit::contrib {
namespace {

StatusOr<Values> LowerRotaryEmbedding(Builder& b, const Node& node) {
  if (node.attributes.GetBool("is_packed_batching")) return Unsupported("is_packed_batching is not supported");
  Value* x = node.input(0);
  FRIT_ASSIGN(const size_t rank, InputRank(node, 0, {3, 4}));
  FRIT_ASSIGN(const size_t ids_rank, InputRank(node, 1, {0, 1, 2}));
  Value* positions = node.input(1);
  if (ids_rank < 2) positions = b.Op("Add", {b.Reshape(positions, {1, 1}), Positions(b, TokenCount(b, x))});

  Angles angles = LookUpAngles(b, node.input(2), node.input(3), positions, node.attributes.GetBool("interleaved"));
  if (const int64_t width = node.attributes.GetInt("rotary_embedding_dim"); width > 0) {
    FRIT_REQUIRE(!ProvablyLessOrEqual(2 * KnownExtent(angles.cos, 2) + 1, width), "rotary_embedding_dim is ", width,
                 ", but the caches cover only ", 2 * KnownExtent(angles.cos, 2), " channels");
    angles.cos = b.Slice(angles.cos, 2, 0, width / 2);
    angles.sin = b.Slice(angles.sin, 2, 0, width / 2);
  }
  if (rank == 4) return Values{RotateHeads(b, x, angles)};

  Dim heads = node.attributes.GetInt("num_heads");
  if (heads == 0) heads = FloorDiv(x->shape()[2], 2 * KnownExtent(node.input(2), 1));
  if (!heads.is_constant()) return NeedsShapeOf("the input");
  FRIT_REQUIRE(heads.value() > 0, "num_heads must be given, and positive, for an input of shape ",
               ToString(x->shape()));
  return Values{RotateMergedHeads(b, x, heads.value(), angles)};
}

// For each pair of channels, whether its angle follows this axis of the positions: 1 for height or 2 for width.
Tensor PairsOfAxis(const Shape& sections, int64_t axis, bool in_turns) {
  const int64_t first = sections[0] + (axis == 2 ? sections[1] : 0);
  std::vector<int64_t> follows(sections[0] + sections[1] + sections[2]);
  for (int64_t pair = 0; pair < std::ssize(follows); ++pair) {
    follows[pair] =
        in_turns ? pair % 3 == axis && pair < 3 * sections[axis] : pair >= first && pair < first + sections[axis];
  }
  return Tensor::Vector<int64_t>(follows);
}

// Multimodal rotary embedding: a token has a position in time, height and width, and each pair of channels takes one.
StatusOr<Values> LowerMRotaryEmbedding(Builder& b, const Node& node) {
  constexpr int64_t kMaxPairs = 1 << 16;
  const Attributes& attributes = node.attributes;
  const Shape& sections = attributes.GetInts("mrope_section");
  const auto is_count = [](int64_t pairs) { return pairs >= 0 && pairs <= kMaxPairs; };
  FRIT_REQUIRE(sections.size() == 3 && std::ranges::all_of(sections, is_count), "mrope_section is ", ToString(sections),
               ", but must hold three counts from 0 to ", kMaxPairs);
  const int64_t layout = attributes.GetInt("mrope_layout");
  FRIT_REQUIRE(layout == 0 || layout == 1, "mrope_layout is ", layout, ", but must be 0 (sections) or 1 (interleaved)");
  Value* x = node.input(0);
  FRIT_ASSIGN(const size_t rank, InputRank(node, 0, {3, 4}));
  const int64_t heads = attributes.GetInt("num_heads");
  FRIT_REQUIRE(rank == 4 || (heads > 0 && heads <= INT32_MAX), "an input of rank 3 needs a positive num_heads");
  const int64_t declared = attributes.GetInt("rotary_embedding_dim");
  const Dim width = declared != 0 ? Dim(declared) : KnownPart(x, rank == 3 ? heads : 1);
  const int64_t pairs = sections[0] + sections[1] + sections[2];
  FRIT_REQUIRE(!ProvablyDifferent(width, 2 * pairs), "mrope_section covers ", 2 * pairs, " channels, but ", width,
               " are rotated");
  FRIT_TRY(CheckInputShape(node, 1, {3, Dim::Unknown(), Dim::Unknown()}));
  FRIT_TRY(CheckInputShape(node, 2, {Dim::Unknown(), pairs}));
  FRIT_TRY(CheckInputShape(node, 3, {Dim::Unknown(), pairs}));

  const auto choose = [&](Value* of_each_axis) {
    Value* chosen = Gather(b, of_each_axis, b.Int(0));
    for (const int64_t axis : {1, 2}) {
      Value* follows = b.Cast(b.Constant(PairsOfAxis(sections, axis, layout == 1)), kBool);
      chosen = b.Op("Where", {follows, Gather(b, of_each_axis, b.Int(axis)), chosen});
    }
    const float scale = attributes.GetFloat("scale");
    return scale != 1 ? b.Op("Mul", {chosen, b.Scalar(scale, x)}) : chosen;
  };
  Angles angles = LookUpAngles(b, node.input(2), node.input(3), node.input(1), attributes.GetBool("interleaved"));
  angles.cos = choose(angles.cos);
  angles.sin = choose(angles.sin);
  return Values{rank == 4 ? RotateHeads(b, x, angles) : RotateMergedHeads(b, x, heads, angles)};
}

// T5's bucket for a key that is `ahead` of its query: exact up to half of the buckets, logarithmic from there.
int64_t Bucket(int64_t ahead, int64_t buckets, int64_t max_distance, bool bidirectional) {
  if (bidirectional) buckets /= 2;
  const int64_t base = bidirectional && ahead > 0 ? buckets : 0;
  const int64_t distance = bidirectional ? std::abs(ahead) : std::max<int64_t>(-ahead, 0);
  const int64_t exact = buckets / 2;
  if (distance < exact) return base + distance;
  const auto octaves = [&](int64_t d) { return std::log2(static_cast<double>(d) / exact); };
  // A distance right on a boundary belongs to the upper bucket, however the logarithms round.
  const auto beyond = static_cast<int64_t>(octaves(distance) / octaves(max_distance) * (buckets - exact) + 1e-9);
  return base + std::min(buckets - 1, exact + beyond);
}

StatusOr<Values> LowerRelativePositionBias(Builder& b, const Node& node) {
  constexpr int64_t kMaxDistance = 1 << 20;
  FRIT_TRY(InputRank(node, 0, {2}).status());
  const std::optional<Shape> shape = ToShape(node.input(0)->shape());
  if (!shape) return NeedsShapeOf("bias_table");
  const int64_t buckets = (*shape)[0];
  const int64_t reach = node.attributes.GetInt("max_distance");
  const bool bidirectional = node.attributes.GetBool("is_bidirectional");
  const int64_t exact = buckets / (bidirectional ? 4 : 2);
  FRIT_REQUIRE(exact > 0, "bias_table has only ", buckets, " buckets");
  FRIT_REQUIRE(reach > exact && reach <= kMaxDistance, "max_distance is ", reach, ", but must be from ", exact + 1,
               " to ", kMaxDistance);

  Shape bucket_at;
  for (int64_t ahead = -reach; ahead <= reach; ++ahead)
    bucket_at.push_back(Bucket(ahead, buckets, reach, bidirectional));
  // Whatever its declared shape, the table is stored head by head.
  Value* bias_at = Gather(b, b.Reshape(node.input(0), {1, (*shape)[1], buckets}), b.Ints(bucket_at), 2);
  Value* queries = b.Unsqueeze(Positions(b, AsInt64(b, node.input(1), {1})), {1});
  Value* ahead = b.Op("Sub", {Positions(b, AsInt64(b, node.input(2), {1})), queries});
  return Values{Gather(b, bias_at, b.Op("Clip", {b.Op("Add", {ahead, b.Int(reach)}), b.Int(0), b.Int(2 * reach)}), 2)};
}

StatusOr<Values> LowerGatedRelativePositionBias(Builder& b, const Node& node) {
  const int64_t heads = node.attributes.GetInt("num_heads");
  FRIT_REQUIRE(heads > 0 && heads <= INT32_MAX, "num_heads is ", heads, ", but must be positive and fit 32 bits");
  Value* token_offset = node.input(6);
  FRIT_ASSIGN(Value * query, InputOfRank(b, node, 0, token_offset != nullptr ? 2 : 3));
  if (token_offset != nullptr) query = RestorePadding(b, query, token_offset);
  query = b.Transpose(SplitLastAxis(b, b.Op("Add", {query, node.input(1)}), heads), {0, 2, 1, 3});

  Value* logits = b.Op("Add", {b.Op("MatMul", {query, node.input(3)}), node.input(4)});
  Value* gates = b.Op("Sigmoid", {b.Op("ReduceSum", {SplitLastAxis(b, logits, 2), b.Ints({-1})}, {{"keepdims", 0}})});
  Value* reset = b.Op("Sub", {b.Op("Mul", {b.Slice(gates, 3, 1, 2), node.input(5)}), b.Scalar(1, gates)});
  Value* factor = b.Op("Add", {b.Op("Mul", {b.Slice(gates, 3, 0, 1), reset}), b.Scalar(2, gates)});
  return Values{b.Op("Mul", {factor, node.input(2)})};
}

OpDef& DefineRotation(OpRegistry& ops, std::string_view name) {
  return ops.Define(name)
      .Input("input", kFloatTypes)
      .Input("position_ids", kInt64)
      .Input("cos_cache", SameAs(0))
      .Input("sin_cache", SameAs(0))
      .Output("output")
      .Attr("interleaved", 0)
      .Attr("rotary_embedding_dim", 0)
      .Attr("num_heads", 0)
      .Attr("scale", 1.0)
      .Attr("is_packed_batching", 0);
}

}  // namespace

void DefinePositions(OpRegistry& ops) {
  DefineRotation(ops, "com.microsoft.RotaryEmbedding").Decompose(LowerRotaryEmbedding);
  DefineRotation(ops, "com.microsoft.MRotaryEmbedding")
      .RequiredAttr("mrope_section", AttributeType::kInts)
      .Attr("mrope_layout", 0)
      .Decompose(LowerMRotaryEmbedding);

  ops.Define("com.microsoft.RelativePositionBias")
      .Input("bias_table", kFloatTypes)
      .Input("query_length", kInt64)
      .Input("key_length", kInt64)
      .Output("output")
      .RequiredAttr("max_distance", AttributeType::kInt)
      .Attr("is_bidirectional", 0)
      .Decompose(LowerRelativePositionBias);

  ops.Define("com.microsoft.GatedRelativePositionBias")
      .Input("query_layer", kFloatTypes)
      .Input("query_bias", SameAs(0))
      .Input("rel_pos", SameAs(0))
      .Input("weight", SameAs(0))
      .Input("bias", SameAs(0))
      .Input("eco_a", SameAs(0))
      .Input("token_offset?", kInt32)
      .Output("output")
      .RequiredAttr("num_heads", AttributeType::kInt)
      .Decompose(LowerGatedRelativePositionBias);
}

}  // namespace frit::contrib
