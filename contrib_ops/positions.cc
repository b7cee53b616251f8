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

}  // namespace

void DefinePositions(OpRegistry& ops) {
  ops.Define("com.microsoft.RotaryEmbedding")
      .Input("input", kFloatTypes)
      .Input("position_ids", kInt64)
      .Input("cos_cache", SameAs(0))
      .Input("sin_cache", SameAs(0))
      .Output("output")
      .Attr("interleaved", 0)
      .Attr("rotary_embedding_dim", 0)
      .Attr("num_heads", 0)
      .Attr("scale", 1.0)
      .Attr("is_packed_batching", 0)
      .Decompose(LowerRotaryEmbedding);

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
