#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"

// Phi-3-small's attention is GroupQueryAttention in which a block of queries sees only some blocks of keys. A layout
// lists those as a sparse matrix in compressed rows, and the heads take the layouts in turn.
namespace frit::contrib {
namespace {

enum Input : uint8_t {
  kQ,
  kK,
  kV,
  kPastKey,
  kPastValue,
  kRowStarts,
  kListedBlocks,
  kTotalLength,
  kLengths,
  kCosCache,
  kSinCache,
  kInputCount,
};

// The lowest float16, which hides a key in any type.
constexpr double kHidden = -65504;

// The bias [batch, heads, queries, keys] that hides the blocks which are not listed.
Value* LayoutBias(Builder& b, const Values& inputs, int64_t heads, int64_t block_size) {
  Value* added = b.Extent(inputs[kQ], 1);
  Value* total = AsInt64(b, inputs[kTotalLength], {1});
  Value* past = b.Op("Max", {b.Op("Sub", {AsInt64(b, inputs[kLengths], {-1, 1}), added}), b.Int(0)});
  Value* query_blocks = b.Op("Div", {b.Op("Add", {past, Positions(b, added)}), b.Int(block_size)});
  Value* blocks = b.Op("Div", {b.Op("Add", {total, b.Int(block_size - 1)}), b.Int(block_size)});

  // These are [layouts, batch, queries, blocks]. A row's blocks are in order, so its first few hold all that exist yet.
  Value* starts = b.Cast(inputs[kRowStarts], kInt64);
  const auto start_of = [&](Value* rows) { return b.Unsqueeze(Gather(b, starts, rows, 1), {3}); };
  Value* entries = b.Op("Add", {start_of(query_blocks), Positions(b, blocks)});
  Value* is_listed = b.Op("Less", {entries, start_of(b.Op("Add", {query_blocks, b.Int(1)}))});
  Value* flat = b.Op("Flatten", {b.Op("Where", {is_listed, entries, b.Int(0)})});
  Value* listed = b.Op("GatherElements", {b.Cast(inputs[kListedBlocks], kInt64), flat}, {{"axis", 1}});
  // What is not wanted is written to a spare column.
  listed = b.Op("Where", {is_listed, b.Op("Min", {ReshapeTo(b, listed, {b.Op("Shape", {entries})}), blocks}), blocks});
  Value* zeros = Zeros(b, {b.Op("Shape", {entries})}, inputs[kQ]);
  Value* spared = Concat(b, {b.Op("Shape", {entries}, {{"end", 3}}), b.Op("Add", {blocks, b.Int(1)})});
  Value* hidden = b.Op("Expand", {b.Scalar(kHidden, zeros), spared});
  Value* of_blocks = b.Op("ScatterElements", {hidden, listed, zeros}, {{"axis", 3}});

  Value* layouts = b.Op("Mod", {Positions(b, b.Ints({heads})), b.Extent(starts, 0)});
  Value* of_heads = b.Transpose(Gather(b, of_blocks, layouts), {1, 0, 2, 3});
  return Gather(b, of_heads, b.Op("Div", {Positions(b, total), b.Int(block_size)}), 3);
}

// This happens on import, so that the decoding loop finds the GroupQueryAttention that it knows.
Status BecomeGroupQueryAttention(Builder& b, NodeDraft& draft) {
  Values inputs = draft.inputs;
  FRIT_REQUIRE(inputs.size() <= kInputCount, "it has ", inputs.size(), " inputs, but takes at most ", kInputCount);
  inputs.resize(kInputCount);
  for (const Input input : {kRowStarts, kListedBlocks, kTotalLength, kLengths}) {
    FRIT_REQUIRE(inputs[input] != nullptr, "input ", input, " is missing");
  }
  Attributes attributes;
  int64_t heads = 0, block_size = 0;
  for (const Attributes::Entry& entry : draft.attributes.entries()) {
    const int64_t* number = std::get_if<int64_t>(&entry.value.value());
    if (entry.name == "num_heads" && number != nullptr) heads = *number;
    if (entry.name == "sparse_block_size" && number != nullptr) block_size = *number;
    if (entry.name != "sparse_block_size") attributes.Set(entry.name, entry.value);
  }
  FRIT_REQUIRE(std::min(heads, block_size) > 0 && std::max(heads, block_size) <= INT32_MAX,
               "num_heads and sparse_block_size must be positive integers that fit 32 bits");
  Value* last_positions = b.Op("Sub", {inputs[kLengths], b.Scalar(1, inputs[kLengths])});
  draft.results = b.MultiOp(
      "com.microsoft.GroupQueryAttention",
      {inputs[kQ], inputs[kK], inputs[kV], inputs[kPastKey], inputs[kPastValue], last_positions, inputs[kTotalLength],
       inputs[kCosCache], inputs[kSinCache], nullptr, LayoutBias(b, inputs, heads, block_size)},
      draft.output_count, attributes);
  return OkStatus();
}

}  // namespace

void DefineSparseAttention(OpRegistry& ops) {
  DefineAttentionOp(ops, "com.microsoft.SparseAttention")
      .Input("query", kFloat32 | kHalfTypes)
      .Input("key?", SameAs(kQ))
      .Input("value?", SameAs(kQ))
      .Input("past_key", SameAs(kQ))
      .Input("past_value", SameAs(kQ))
      .Input("block_row_indices", kInt32)
      .Input("block_col_indices", kInt32)
      .Input("total_sequence_length", kInt32)
      .Input("key_total_sequence_lengths", kInt32)
      .Input("cos_cache?", SameAs(kQ))
      .Input("sin_cache?", SameAs(kQ))
      .Output("output")
      .Output("present_key")
      .Output("present_value")
      .RequiredAttr("kv_num_heads", AttributeType::kInt)
      .RequiredAttr("sparse_block_size", AttributeType::kInt)
      .Attr("do_rotary", 0)
      .Attr("rotary_interleaved", 0)
      .Before(INT32_MAX, BecomeGroupQueryAttention);
}

}  // namespace frit::contrib
