#include "contrib_ops/append_cache.h"

#include "contrib_ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::contrib {
namespace {

enum Input : uint8_t { kPast, kAdded, kStarts, kCapacity };

Status AppendCacheShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(kPast, 4));
  FRIT_TRY(context.RequireRank(kAdded, 4));
  Dims shape = context.shape(kAdded);
  shape[2] = context.shape(kPast)[2];
  FRIT_TRY(context.RequireShape(kPast, shape));
  FRIT_TRY(context.RequireShape(kStarts, {shape[0]}));
  FRIT_TRY(context.RequireShape(kCapacity, {1}));
  const Dims* capacity = context.elements(kCapacity);
  shape[2] = capacity != nullptr ? capacity->front() : Dim::Unknown();
  context.SetShape(0, shape);
  return OkStatus();
}

StatusOr<Values> DecomposeAppendCache(Builder& b, const Node& node) {
  return Values{CopyCache(b, node.input(kPast), node.input(kAdded), node.input(kStarts), node.input(kCapacity))};
}

// `tokens` is [batch, 1, count].
Value* GatherTokens(Builder& b, Value* cache, Value* tokens) {
  Value* heads = b.Op("Mul", {b.Extent(cache, 0), b.Extent(cache, 1)});
  Value* head_start = b.Op("Mul", {Positions(b, heads), b.Extent(cache, 2)});
  head_start = ReshapeTo(b, head_start, {b.Extent(cache, 0), b.Extent(cache, 1), b.Ints({1})});
  return Gather(b, b.Op("Flatten", {cache}, {{"axis", 3}}), b.Op("Add", {head_start, tokens}));
}

}  // namespace

// One gather does it, from a pool of the added tokens, one of zeros, and the past.
Value* CopyCache(Builder& b, Value* past, Value* added, Value* starts, Value* capacity) {
  Values parts = {added, Zeros(b, {b.Extent(added, 0), b.Extent(added, 1), b.Ints({1}), b.Extent(added, 3)}, added)};
  if (past != nullptr) parts.push_back(past);
  Value* pool = Concat(b, parts, 2);

  Value* tokens = b.Extent(added, 2);
  Value* slots = Positions(b, capacity);
  Value* step = b.Op("Sub", {slots, b.Unsqueeze(starts, {1, 2})});
  Value* in_past = b.Op("Add", {slots, b.Op("Add", {tokens, b.Int(1)})});
  Value* source = b.Op("Where", {b.Op("Less", {step, b.Int(0)}), in_past, b.Op("Min", {step, tokens})});
  return GatherTokens(b, pool, source);
}

Value* CacheFrom(Builder& b, Value* cache, Value* firsts, Value* count) {
  Value* tokens = b.Op("Add", {b.Unsqueeze(firsts, {1, 2}), Positions(b, count)});
  return GatherTokens(b, cache, b.Op("Min", {tokens, b.Op("Sub", {b.Extent(cache, 2), b.Int(1)})}));
}

Value* AppendCache(Builder& b, Value* past, Value* added, Value* starts, Value* capacity) {
  return b.Op("frit.AppendCache", {past, added, b.Op("Expand", {starts, b.Extent(added, 0)}), capacity});
}

void DefineAppendCache(OpRegistry& ops) {
  ops.Define("frit.AppendCache")
      .Input("past", kFloatTypes)
      .Input("added", SameAs(kPast))
      .Input("starts", kInt64)
      .PlanInput("capacity", kInt64)
      .Output("present")
      .Is(Trait::kUpdate)
      .Shapes(AppendCacheShapes)
      .Decompose(DecomposeAppendCache);
}

}  // namespace frit::contrib
