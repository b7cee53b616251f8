#include "contrib_ops/attention_parts.h"

#include "contrib_ops/families.h"
#include "src/ops/deferred.h"

namespace frit::contrib {
namespace {

// A vector holds each row's end. One of twice the batch size then holds each row's start; a longer one holds nothing
// more that is needed.
Value* MaskFromBounds(Builder& b, Value* bounds, Value* query, Value* keys) {
  if (KnownExtent(bounds, 0) == KnownExtent(query, 0)) return LengthMask(b, bounds, keys);
  Value* batch = b.Extent(query, 0);
  Value* rows = Positions(b, batch);
  Value* has_starts = b.Op("Equal", {b.Extent(bounds, 0), b.Op("Add", {batch, batch})});
  Value* starts = Gather(b, bounds, b.Op("Where", {has_starts, b.Op("Add", {rows, batch}), rows}));
  starts = b.Op("Where", {has_starts, starts, b.Scalar(0, starts)});
  return b.Op("And", {LengthMask(b, Gather(b, bounds, rows), keys), b.Op("Not", {LengthMask(b, starts, keys)})});
}

// The padding mask as booleans of rank 4, or null if it hides nothing.
StatusOr<Value*> ReadMask(Builder& b, const Node& node, size_t index, const AttentionCall& call) {
  Value* mask = node.input(index);
  if (mask == nullptr) return nullptr;
  FRIT_ASSIGN(const size_t rank, InputRank(node, index, {1, 2, 3, 4}));
  Value* keys = TokenCount(b, call.key);
  const auto is_set = [&](Value* x) { return b.Op("Greater", {x, b.Scalar(0, x)}); };

  if (rank == 1) {
    const Dim batch = KnownExtent(call.query, 0);
    const Dim size = mask->shape()[0];
    FRIT_REQUIRE(!ProvablyDifferent(size, batch) || !ProvablyDifferent(size, 2 * batch) ||
                     !ProvablyDifferent(size, 3 * batch + 2),
                 "the mask has ", size, " entries, but a batch of ", batch, " needs B, 2B or 3B + 2");
    return MaskFromBounds(b, mask, call.query, keys);
  }
  if (rank == 2) {
    // A single column is a placeholder.
    if (mask->shape()[1] == 1) return nullptr;
    Value* flags = b.Op("Or", {is_set(mask), b.Op("Equal", {b.Extent(mask, 1), b.Int(1)})});
    return b.Unsqueeze(flags, {1, 2});
  }
  if (rank == 3) return b.Unsqueeze(is_set(mask), {1});
  // A square over the whole capacity, of which the newest rows apply.
  Value* first_query = b.Op("Sub", {keys, TokenCount(b, call.query)});
  return is_set(b.Op("Slice", {mask, Concat(b, {first_query, b.Ints({0})}), Concat(b, {keys, keys}), b.Ints({2, 3})}));
}

// Row t of each beam comes from the beam that `indirection` names.
Value* FollowBeams(Builder& b, Value* rows, Value* indirection) {
  Value* beams = b.Extent(indirection, 1);
  Value* first_beam = b.Unsqueeze(b.Op("Mul", {Positions(b, b.Extent(indirection, 0)), beams}), {1, 2});
  Value* length = b.Extent(rows, 2);
  Value* source = b.Op("Add", {b.Cast(Prefix(b, indirection, 2, length), kInt64), first_beam});
  source = ReshapeTo(b, source, {b.Extent(rows, 0), b.Ints({1}), length, b.Ints({1})});
  return b.Op("GatherElements", {rows, b.Op("Expand", {source, b.Op("Shape", {rows})})}, {{"axis", 0}});
}

}  // namespace

OpDef& DefineAttentionOp(OpRegistry& ops, std::string_view name) {
  return ops.Define(name).RequiredAttr("num_heads", AttributeType::kInt).Attr("scale", 0.0);
}

StatusOr<AttentionCall> StartCall(const Node& node) {
  // Only their ranks tell the layouts of the query, key and value.
  for (const size_t index : {0, 1, 2}) {
    if (node.input(index) != nullptr) FRIT_TRY(InputRank(node, index, {}).status());
  }
  const int64_t heads = node.attributes.GetInt("num_heads");
  FRIT_REQUIRE(heads > 0 && heads <= INT32_MAX, "num_heads is ", heads, ", but must be positive and fit 32 bits");
  AttentionCall call = {.heads = heads, .kv_heads = heads, .merge_heads = true};
  if (const float scale = node.attributes.GetFloat("scale"); scale != 0) call.scale = scale;
  return call;
}

Status UsePackedProjection(const Node& node, Value* packed, const Dim& width, AttentionCall& call) {
  Dims widths(3, FloorDiv(width, 3));
  if (node.attributes.Has("qkv_hidden_sizes")) widths = ToDims(node.attributes.GetInts("qkv_hidden_sizes"));
  if (!ToShape(widths)) return NeedsShapeOf("the weights");
  FRIT_REQUIRE(widths.size() == 3 && widths[0] == widths[1] && widths[0].value() >= 0 && widths[2].value() >= 0,
               "qkv_hidden_sizes is ", ToString(widths), ", but must hold three widths, the first two equal");
  call.head_size = FloorDiv(widths[0], call.heads);
  call.value_size = FloorDiv(widths[2], call.heads);
  const Dim used = call.heads * (2 * call.head_size + call.value_size);
  FRIT_REQUIRE(used == widths[0] + widths[1] + widths[2] && !ProvablyDifferent(used, width), "the weights' ", width,
               " columns do not divide into Q, K and V of widths ", ToString(widths), " with ", call.heads, " heads");
  call.query = call.key = call.value = packed;
  call.offsets = {0, widths[0].value(), 2 * widths[0].value()};
  return OkStatus();
}

Status UseProjections(Builder& b, Values operands, Value* bias, AttentionCall& call) {
  FRIT_REQUIRE(operands[1] != nullptr || operands[2] == nullptr, "value is given without key");
  std::erase(operands, nullptr);
  if (operands.size() < 3) {
    Value* packed = operands.back();
    operands.pop_back();
    const auto parts = static_cast<int64_t>(3 - operands.size());
    FRIT_REQUIRE(packed->has_shape() && packed->rank() == 5 && !ProvablyDifferent(packed->shape()[2], call.heads) &&
                     !ProvablyDifferent(packed->shape()[3], parts),
                 "without a value, the last operand must end in [", call.heads, ", ", parts, ", head size], but is ",
                 packed->fact.ToString());
    for (int64_t i = 0; i < parts; ++i) operands.push_back(MergeLastAxes(b, Gather(b, packed, b.Int(i), 3)));
  }
  call.query = operands[0];
  call.key = operands[1];
  call.value = operands[2];
  call.head_size = FirstConstant({HeadSize(call.query, call.heads), HeadSize(call.key, call.kv_heads)});
  call.value_size = HeadSize(call.value, call.kv_heads);
  const Dims widths = {call.heads * call.head_size, call.kv_heads * call.head_size, call.kv_heads * call.value_size};

  Value* begin = b.Ints({0});
  Value** targets[] = {&call.query, &call.key, &call.value};
  for (size_t i = 0; i < 3; ++i) {
    if (!HasMergedHeads(operands[i])) continue;
    FRIT_REQUIRE(!ProvablyDifferent(KnownExtent(operands[i], 2), widths[i]), "an operand of shape ",
                 ToString(operands[i]->shape()), " does not divide into heads: its width should be ", widths[i]);
    if (bias == nullptr) continue;
    Value* end = b.Op("Add", {begin, b.Extent(operands[i], 2)});
    *targets[i] = b.Op("Add", {operands[i], b.Op("Slice", {bias, begin, end})});
    begin = end;
  }
  return OkStatus();
}

void SeparateHeads(Builder& b, AttentionCall& call) {
  const auto cut = [&](Value* packed, int64_t offset, const Dim& heads, const Dim& size) {
    return SplitHeads(b, b.Slice(packed, 2, offset, offset + (heads * size).value()), heads);
  };
  call.query = cut(call.query, call.offsets[0], call.heads, call.head_size);
  call.key = cut(call.key, call.offsets[1], call.kv_heads, call.head_size);
  call.value = cut(call.value, call.offsets[2], call.kv_heads, call.value_size);
  call.offsets = {0, 0, 0};
}

Values PrependPast(Builder& b, const Past& past, AttentionCall& call) {
  Value* filled = past.length != nullptr ? AsInt64(b, past.length, {1}) : nullptr;
  const auto prepend = [&](Value* buffer, Value*& operand) {
    Value* added = SplitHeads(b, operand, call.kv_heads);
    if (buffer == nullptr) return added;
    Value* rows = filled != nullptr ? Prefix(b, buffer, 2, filled) : buffer;
    if (past.indirection != nullptr) rows = FollowBeams(b, rows, past.indirection);
    operand = Concat(b, {rows, added}, 2);
    if (filled == nullptr) return operand;
    return b.Op("TensorScatter", {buffer, added, b.Op("Expand", {filled, b.Extent(buffer, 0)})});
  };
  return {prepend(past.key, call.key), prepend(past.value, call.value)};
}

Status ApplyMasks(Builder& b, const Node& node, size_t mask_input, AttentionCall& call) {
  FRIT_ASSIGN(Value * mask, ReadMask(b, node, mask_input, call));
  const float filter = node.attributes.GetFloat("mask_filter_value");
  if (!node.attributes.GetBool("unidirectional")) {
    call.mask = mask;
    if (mask != nullptr) call.mask_value = filter;
    return OkStatus();
  }
  // Future keys are excluded outright while padding is only lowered, so padding goes in as a bias.
  call.band = CausalBand(b, b.Op("Sub", {TokenCount(b, call.key), TokenCount(b, call.query)}));
  if (mask != nullptr) {
    call.bias = AddIfGiven(b, b.Op("Where", {mask, b.Scalar(0, call.query), b.Scalar(filter, call.query)}), call.bias);
  }
  return OkStatus();
}

Value* RestorePadding(Builder& b, Value* tokens, Value* token_offset) {
  Value* offsets = AsInt64(b, token_offset, {-1, 1});
  Value* token_shape = b.Op("Shape", {tokens}, {{"start", 1}});
  Value* rows = b.Op("ScatterND", {Zeros(b, {b.Extent(offsets, 0), token_shape}, tokens),
                                   Prefix(b, offsets, 0, b.Extent(tokens, 0)), tokens});
  return ReshapeTo(b, rows, {b.Op("Shape", {token_offset}), token_shape});
}

}  // namespace frit::contrib
