#include "src/ops/transformer/cached_attention.h"

#include "src/ops/shape_context.h"

namespace frit {
namespace {

const OpDef& PlainAttention() { return *StandardOps().Find("frit.Attention"); }

Status CheckStores(const ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const Dim& rows = context.shape(kSlots)[0];
  const Dim& keys = context.shape(kSlots)[1];
  const Dim& prompts = context.shape(kKeyStore)[0];
  const Dim& capacity = context.shape(kKeyStore)[2];
  for (const auto& [store, size] : {std::pair{kKeyStore, "head_size"}, {kValueStore, "value_size"}}) {
    FRIT_TRY(context.RequireShape(store, {prompts, attributes.GetInt("kv_heads"), capacity, attributes.GetInt(size)}));
  }
  for (const int operand : {kQuery, kKey, kValue}) {
    FRIT_TRY(Unify(context.shape(operand)[0], rows, "the rows of an attention and of its cache").status());
  }
  const Dim& queries = context.shape(kQuery).end()[-2];
  FRIT_ASSIGN(const Dim added, Unify(context.shape(kKey).end()[-2], context.shape(kValue).end()[-2],
                                     "the numbers of new keys and values"));
  if (!ToShape({rows, keys, prompts, capacity, added, queries})) return OkStatus();
  const int64_t group = rows.value() / prompts.value();
  const std::optional<Shape> filled = context.has_input(kFilled) ? context.ints(kFilled) : std::nullopt;
  const bool is_one_each = added == 1 && queries == 1;
  FRIT_REQUIRE((!filled || filled->front() + group * added.value() <= capacity.value()) &&
                   (is_one_each || (group == 1 && added.value() <= keys.value() && keys.value() <= capacity.value())),
               "the model adds ", added, " keys to its cache, which is not one for each token");
  return OkStatus();
}

// The result is that of plain attention to all the keys.
Status CachedAttentionShapes(ShapeContext& context) {
  for (const int operand : {kKey, kValue}) FRIT_TRY(context.RequireMinRank(operand, 3));
  Fact whole[] = {context.input(kKey), context.input(kValue)};
  for (Fact& fact : whole) fact.shape->end()[-2] = context.shape(kSlots)[1];
  const Fact* inputs[kKeyStore] = {};
  for (size_t i = 0; i < kKeyStore; ++i) {
    if (context.has_input(i)) inputs[i] = i == kKey || i == kValue ? &whole[i - kKey] : &context.input(i);
  }
  ShapeContext plain(context.node(), inputs, {&context.output(0), 1});
  FRIT_TRY(PlainAttention().shape_rule()(plain));
  return CheckStores(context);
}

HeadStrides StridesOfStore(const Shape& shape) {
  const Shape strides = Strides(shape);
  return {.batch = strides[0], .head = strides[1], .row = strides[2]};
}

const OpDef& Define(OpRegistry& registry) {
  OpDef& def = registry.Define("frit.CachedAttention")
                   .Input("query", kFloatTypes)
                   .Input("key", SameAs(kQuery))
                   .Input("value", SameAs(kQuery))
                   .Input("bias?", kFloatTypes)
                   .Input("mask?", kBool)
                   .PlanInput("band?")
                   .Input("sink?", kFloatTypes)
                   .Input("key_store", SameAs(kQuery))
                   .Input("value_store", SameAs(kQuery))
                   .Input("slots", kInt64)
                   .PlanInput("filled?")
                   .Output("output")
                   .Types(PlainAttention().type_rule())
                   .Shapes(CachedAttentionShapes);
  for (const AttributeDef& attribute : PlainAttention().attributes()) def.OptionalAttr(attribute.name, attribute.type);
  return def;
}

}  // namespace

const OpDef& CachedAttentionOp() {
  static OpRegistry registry;
  static const OpDef& definition = Define(registry);
  return definition;
}

CachedAttentionProblem DescribeCachedAttention(const Attributes& attributes, Span<const Shape* const> shapes,
                                               const Shape& band) {
  AttentionProblem rows = DescribeAttention(attributes, shapes.first(kBand), band);
  const HeadStrides new_k = std::exchange(rows.k, StridesOfStore(*shapes[kKeyStore]));
  const HeadStrides new_v = std::exchange(rows.v, StridesOfStore(*shapes[kValueStore]));
  const int64_t added = std::exchange(rows.keys, shapes[kSlots]->back());
  rows.band_low += rows.keys - added;
  rows.band_high += rows.keys - added;
  return {rows, new_k, new_v, added, rows.batch / shapes[kKeyStore]->front()};
}

}  // namespace frit
