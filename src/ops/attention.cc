#include "src/ops/attention.h"

#include <algorithm>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit {
namespace {

// Where the heads of q, k or v are.
struct HeadLayout {
  HeadLayout(const Attributes& attributes, int operand)
      : heads(attributes.GetInt(operand == kQuery ? "heads" : "kv_heads")),
        size(attributes.GetInt(operand == kValue ? "value_size" : "head_size")),
        offset(attributes.GetInts("offsets")[operand]) {}

  int64_t heads, size, offset;
};

HeadStrides StridesOf(const Shape& shape, const HeadLayout& layout) {
  const Shape strides = Strides(shape);
  const int64_t batch = shape[0] == 1 ? 0 : strides[0];
  if (shape.size() == 4) return {.batch = batch, .head = strides[1], .row = strides[2]};
  return {.offset = layout.offset, .batch = batch, .head = layout.size, .row = strides[1]};
}

HeadStrides BroadcastStridesOf(const Shape* shape) {
  if (shape == nullptr) return {};
  const Shape strides = BroadcastStrides(*shape, 4);
  return {.batch = strides[0], .head = strides[1], .row = strides[2], .column = strides[3]};
}

// The attributes are checked here too, since a node of unknown ranks is decomposed without its shape rule.
Status AttentionTypes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  FRIT_REQUIRE(attributes.GetInts("offsets").size() == 3, "attribute 'offsets' must have 3 entries");
  for (const int operand : {kQuery, kKey, kValue}) {
    const HeadLayout layout(attributes, operand);
    constexpr int64_t kLimit = 1 << 24;
    FRIT_REQUIRE(layout.heads > 0 && layout.size > 0 && layout.offset >= 0 &&
                     std::max({layout.heads, layout.size, layout.offset}) < kLimit,
                 layout.heads, " heads of size ", layout.size, " from column ", layout.offset, " are out of range");
  }
  FRIT_REQUIRE(attributes.GetInt("heads") % attributes.GetInt("kv_heads") == 0, "the ", attributes.GetInt("heads"),
               " query heads are no multiple of the ", attributes.GetInt("kv_heads"), " key heads");
  for (const int operand : {kBias, kSink}) {
    if (!context.has_input(operand)) continue;
    const DataType dtype = context.dtype(operand);
    FRIT_REQUIRE(dtype == context.dtype(kQuery) || (dtype == kFloat32 && kHalfTypes.contains(context.dtype(kQuery))),
                 "a bias or a sink is ", dtype, ", expected ", context.dtype(kQuery));
  }
  return OkStatus();
}

// Returns the operand's length.
StatusOr<Dim> CheckOperand(const ShapeContext& context, int operand) {
  const HeadLayout layout(context.attributes(), operand);
  const Dims& shape = context.shape(operand);
  if (shape.size() == 4) {
    FRIT_TRY(context.RequireShape(operand, {shape[0], layout.heads, shape[2], layout.size}));
    return shape[2];
  }
  FRIT_TRY(context.RequireRank(operand, 3));
  FRIT_REQUIRE(shape[2].upper_bound() >= layout.offset + layout.heads * layout.size, "an operand of shape ",
               ToString(shape), " has no room for ", layout.heads, " heads of size ", layout.size);
  return shape[1];
}

Status AttentionShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  FRIT_ASSIGN(const Dim queries, CheckOperand(context, kQuery));
  FRIT_ASSIGN(const Dim key_count, CheckOperand(context, kKey));
  FRIT_ASSIGN(const Dim value_count, CheckOperand(context, kValue));
  FRIT_ASSIGN(const Dim keys, Unify(key_count, value_count, "the numbers of keys and values"));
  const int64_t heads = attributes.GetInt("heads");
  FRIT_TRY(context.RequireRank(kBias, 4));
  FRIT_TRY(context.RequireRank(kMask, 4));

  Dims batch = {1};
  for (const int operand : {kQuery, kKey, kValue, kBias, kMask}) {
    if (!context.has_input(operand)) continue;
    FRIT_ASSIGN(batch, BroadcastShapes(batch, {context.shape(operand)[0]}));
  }
  FRIT_TRY(context.RequireBroadcastsTo(kBias, {batch[0], heads, queries, keys}));
  FRIT_TRY(context.RequireBroadcastsTo(kMask, {batch[0], heads, queries, keys}));
  FRIT_TRY(context.RequireShape(kBand, {2}));
  FRIT_TRY(context.RequireShape(kSink, {heads}));
  const int64_t size = attributes.GetInt("value_size");
  context.SetShape(0, attributes.GetBool("merge_heads") ? Dims{batch[0], queries, heads * size}
                                                        : Dims{batch[0], heads, queries, size});
  return OkStatus();
}

// The operand as [batch, heads, length, size], with shared key heads repeated.
Value* SplitHeads(Builder& b, const Node& node, int operand) {
  const HeadLayout layout(node.attributes, operand);
  Value* x = node.input(operand);
  if (x->rank() == 3) {
    x = b.Slice(x, 2, layout.offset, layout.offset + layout.heads * layout.size);
    x = b.Transpose(b.Reshape(x, {0, 0, layout.heads, layout.size}), {0, 2, 1, 3});
  }
  const int64_t heads = node.attributes.GetInt("heads");
  if (layout.heads == heads) return x;
  Value* repeated = b.Op("Expand", {b.Unsqueeze(x, {2}), b.Ints({1, 1, heads / layout.heads, 1, 1})});
  Value* shape =
      b.Op("Concat", {b.Extent(x, 0), b.Ints({heads}), b.Extent(x, 2), b.Ints({layout.size})}, {{"axis", 0}});
  return b.Op("Reshape", {repeated, shape}, {{"allowzero", 1}});
}

// Null if every key is visible.
Value* Visibility(Builder& b, const Node& node, Value* q, Value* k) {
  Value* visible = node.input(kMask);
  Value* band = node.input(kBand);
  if (band == nullptr) return visible;
  const auto positions = [&](Value* x) { return b.Op("Range", {b.Int(0), b.Reshape(b.Extent(x, 2), {}), b.Int(1)}); };
  Value* keys = positions(k);
  Value* queries = b.Unsqueeze(positions(q), {1});
  for (const int side : {0, 1}) {
    Value* limit = b.Op("Add", {queries, b.Op("Gather", {band, b.Int(side)})});
    Value* inside = b.Op(side == 0 ? "GreaterOrEqual" : "LessOrEqual", {keys, limit});
    visible = visible == nullptr ? inside : b.Op("And", {visible, inside});
  }
  return visible;
}

Value* SoftmaxWithSink(Builder& b, Value* scores, Value* sink) {
  if (sink == nullptr) return b.Op("Softmax", {scores});
  Value* rows = b.Op("Concat", {b.Op("Shape", {scores}, {{"end", 3}}), b.Ints({1})}, {{"axis", 0}});
  Value* column = b.Op("Expand", {b.Unsqueeze(b.Cast(sink, scores->dtype()), {1, 2}), rows});
  return b.Slice(b.Op("Softmax", {b.Op("Concat", {scores, column}, {{"axis", 3}})}), 3, 0, -1);
}

StatusOr<Values> DecomposeAttention(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  for (const int operand : {kQuery, kKey, kValue}) {
    FRIT_REQUIRE(node.input(operand)->has_shape(), "the ranks of the query, key and value must be known");
  }
  const DataType storage = node.input(kQuery)->dtype();
  const DataType arithmetic = storage == kFloat64 ? kFloat64 : kFloat32;
  Value* q = b.Cast(SplitHeads(b, node, kQuery), arithmetic);
  Value* k = b.Cast(SplitHeads(b, node, kKey), arithmetic);
  Value* v = b.Cast(SplitHeads(b, node, kValue), arithmetic);

  Value* scores = b.Op("MatMul", {q, b.Transpose(k, {0, 1, 3, 2})});
  scores = b.Op("Mul", {scores, b.Scalar(attributes.GetFloat("scale"), q)});
  if (const float softcap = attributes.GetFloat("softcap"); softcap > 0) {
    Value* cap = b.Scalar(softcap, q);
    scores = b.Op("Mul", {b.Op("Tanh", {b.Op("Div", {scores, cap})}), cap});
  }
  if (Value* bias = node.input(kBias)) scores = b.Op("Add", {scores, b.Cast(bias, arithmetic)});
  if (Value* visible = Visibility(b, node, q, k)) {
    Value* hidden = b.Scalar(attributes.GetFloat("mask_value"), q);
    scores = attributes.GetBool("mask_replaces")
                 ? b.Op("Where", {visible, scores, hidden})
                 : b.Op("Add", {scores, b.Op("Where", {visible, b.Scalar(0, q), hidden})});
  }
  Value* weights = SoftmaxWithSink(b, scores, node.input(kSink));
  if (attributes.GetBool("nan_to_zero")) weights = b.Op("Where", {b.Op("IsNaN", {weights}), b.Scalar(0, q), weights});
  Value* output = b.Cast(b.Op("MatMul", {weights, v}), storage);
  if (!attributes.GetBool("merge_heads")) return Values{output};
  const int64_t width = attributes.GetInt("heads") * attributes.GetInt("value_size");
  return Values{b.Reshape(b.Transpose(output, {0, 2, 1, 3}), {0, 0, width})};
}

}  // namespace

AttentionProblem DescribeAttention(const Attributes& attributes, Span<const Shape* const> shapes, const Shape& band) {
  const auto shape_of = [&](size_t operand) { return operand < shapes.size() ? shapes[operand] : nullptr; };
  const auto length_of = [&](size_t operand) { return *(shapes[operand]->end() - 2); };
  AttentionProblem problem{
      .batch = 1,
      .heads = attributes.GetInt("heads"),
      .kv_heads = attributes.GetInt("kv_heads"),
      .queries = length_of(kQuery),
      .keys = length_of(kKey),
      .head_size = attributes.GetInt("head_size"),
      .value_size = attributes.GetInt("value_size"),
      .q = StridesOf(*shapes[kQuery], {attributes, kQuery}),
      .k = StridesOf(*shapes[kKey], {attributes, kKey}),
      .v = StridesOf(*shapes[kValue], {attributes, kValue}),
      .bias = BroadcastStridesOf(shape_of(kBias)),
      .mask = BroadcastStridesOf(shape_of(kMask)),
      .scale = attributes.GetFloat("scale"),
      .softcap = attributes.GetFloat("softcap"),
      .mask_value = attributes.GetFloat("mask_value"),
      .mask_replaces = attributes.GetBool("mask_replaces"),
      .nan_to_zero = attributes.GetBool("nan_to_zero"),
  };
  for (const Shape* shape : shapes) {
    if (shape != nullptr && shape->front() != 1) problem.batch = shape->front();
  }
  const int64_t width = problem.heads * problem.value_size;
  problem.output.batch = problem.queries * width;
  problem.output.head = attributes.GetBool("merge_heads") ? problem.value_size : problem.queries * problem.value_size;
  problem.output.row = attributes.GetBool("merge_heads") ? width : problem.value_size;
  if (!band.empty()) {
    problem.band_low = std::clamp(band[0], -kUnboundedBand, kUnboundedBand);
    problem.band_high = std::clamp(band[1], -kUnboundedBand, kUnboundedBand);
  }
  return problem;
}

void ops::DefineAttention(OpRegistry& ops) {
  ops.Define("frit.Attention")
      .Input("query", kFloatTypes)
      .Input("key", SameAs(kQuery))
      .Input("value", SameAs(kQuery))
      .Input("bias?", kFloatTypes)
      .Input("mask?", kBool)
      .PlanInput("band?")
      .Input("sink?", kFloatTypes)
      .Output("output")
      .RequiredAttr("heads", AttributeType::kInt)
      .RequiredAttr("kv_heads", AttributeType::kInt)
      .RequiredAttr("head_size", AttributeType::kInt)
      .RequiredAttr("value_size", AttributeType::kInt)
      .RequiredAttr("scale", AttributeType::kFloat)
      .Attr("offsets", Shape{0, 0, 0})
      .Attr("softcap", 0.0)
      .Attr("mask_value", -std::numeric_limits<float>::infinity())
      .Attr("mask_replaces", 0)
      .Attr("nan_to_zero", 0)
      .Attr("merge_heads", 0)
      .Types(AttentionTypes)
      .Shapes(AttentionShapes)
      .Decompose(DecomposeAttention);
}

}  // namespace frit
