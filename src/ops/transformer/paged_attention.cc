#include "src/ops/transformer/paged_attention.h"

#include "src/ops/shape_context.h"

namespace frit {
namespace {

const OpDef& PlainAttention() { return *StandardOps().Find("frit.Attention"); }

Status CheckCache(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const Dim& blocks = context.shape(kKeyBlocks)[0];
  for (const auto& [input, size] : {std::pair{kKeyBlocks, "head_size"}, {kValueBlocks, "value_size"}}) {
    FRIT_TRY(
        context.RequireShape(input, {blocks, attributes.GetInt("kv_heads"), kBlockTokens, attributes.GetInt(size)}));
  }
  const Dims& output = *context.output(0).shape;
  for (const int operand : {kQuery, kKey, kValue}) {
    FRIT_TRY(Unify(context.shape(operand)[0], output[0], "the rows of an attention's operands").status());
  }
  return Unify(context.shape(kQuery).end()[-2], context.shape(kKey).end()[-2], "the numbers of queries and new keys")
      .status();
}

// The result is that of plain attention among the new tokens, under a bias and a mask cut to fit.
Status PagedAttentionShapes(ShapeContext& context) {
  Fact facts[kKeyBlocks];
  const Fact* inputs[kKeyBlocks] = {};
  for (size_t i = 0; i < kKeyBlocks; ++i) {
    if (!context.has_input(i)) continue;
    inputs[i] = &(facts[i] = context.input(i));
    if (i != kBias && i != kMask) continue;
    FRIT_TRY(context.RequireRank(i, 4));
    facts[i].shape->back() = 1;
  }
  ShapeContext plain(context.node(), inputs, {&context.output(0), 1});
  FRIT_TRY(PlainAttention().shape_rule()(plain));
  return CheckCache(context);
}

const OpDef& Define(OpRegistry& registry) {
  OpDef& def = registry.Define("frit.PagedAttention")
                   .Input("query", kFloatTypes)
                   .Input("key", SameAs(kQuery))
                   .Input("value", SameAs(kQuery))
                   .Input("bias?", kFloatTypes)
                   .Input("mask?", kBool)
                   .PlanInput("band?")
                   .Input("sink?", kFloatTypes)
                   .Input("key_blocks", kFloatTypes)
                   .Input("value_blocks", SameAs(kKeyBlocks))
                   .Input("spans", kInt32)
                   .Output("output")
                   .Types(PlainAttention().type_rule())
                   .Shapes(PagedAttentionShapes);
  for (const AttributeDef& attribute : PlainAttention().attributes()) def.OptionalAttr(attribute.name, attribute.type);
  return def;
}

}  // namespace

const OpDef& PagedAttentionOp() {
  static OpRegistry registry;
  static const OpDef& definition = Define(registry);
  return definition;
}

PagedAttentionProblem DescribePagedAttention(const Attributes& attributes, Span<const Shape* const> shapes,
                                             const Shape& band) {
  const Shape& spans = *shapes[kSpans];
  int64_t most_keys = (spans[1] - kFirstBlock) * kBlockTokens;
  for (const Shape* per_key : {shapes[kBias], shapes[kMask]}) {
    if (per_key != nullptr && per_key->back() != 1) most_keys = std::min(most_keys, per_key->back());
  }
  return {DescribeAttention(attributes, shapes.first(kBand), band), spans[0], spans[1], most_keys};
}

}  // namespace frit
