#pragma once

#include "providers/cuda/kernels/catalog.h"

// The arguments and names of the kernels of attention.
namespace frit::cuda {

// Element [b, h, i, c] is at data + b * batch + h * head + i * row + c * column.
template <class Pointer>
struct Heads {
  Pointer data = nullptr;
  int64_t batch = 0, head = 0, row = 0, column = 0;
};

// The sequences of frit.PagedAttention, as src/ops/transformer/paged_attention.h lays them out. Only kernels read them,
// so a launch stays the same while they change.
struct Spans {
  enum Column : uint8_t { kFirstToken, kTokenCount, kPastLength, kTailSource, kFirstBlock };
  static constexpr int kBlockKeys = 32;

  const int32_t* data = nullptr;
  int stride = 0;
  int row_tokens = 0;  // In each entry of the operands' batch.
};

// frit.Attention, as src/ops/attention.h defines it. With `starts` or `spans`, the sequences have lengths of their own,
// and `queries` and `keys` are the most that one has.
struct AttentionArgs {
  Heads<const void*> q, k, v, bias, mask;
  Heads<void*> output;
  const void* sink = nullptr;
  // If set, sequence b is the tokens from starts[b] to starts[b + 1], as queries and as keys. The operands' `batch` is
  // then their step from token to token.
  const int64_t* starts = nullptr;
  // If set, the `batch` of k and v is their step from block to block. A launch with one query takes the spans of one
  // token, and any other launch takes the rest.
  Spans spans;
  Element bias_type = Element::kFloat32, sink_type = Element::kFloat32;
  int64_t items = 0;  // Sequences x heads x query tiles x splits x value tiles.
  // If a sequence's keys are split among blocks, each leaves its weighted sum of values, then the largest score and the
  // sum of weights, in [sequences, heads, queries, splits, value_size + 2].
  float* partial = nullptr;
  int splits = 1;  // The most that a sequence has.
  int heads = 0, heads_per_kv = 0, queries = 0, keys = 0, head_size = 0, value_size = 0;
  int band_low = 0, band_high = 0;
  float scale = 1, softcap = 0, inverse_softcap = 0, mask_value = 0, ordinary_score_floor = 0;
  bool mask_replaces = false, nan_to_zero = false, can_skip_hidden_keys = false;
};

// For the kernels that write to the cache.
struct AppendArgs {
  AttentionArgs attention;  // Its k and v are the blocks.
  Heads<const void*> new_k, new_v;
  int element_bytes = 0;
  bool vectors = false;  // Every head of the queries, the blocks and the new tokens is whole vectors.
};

// A sequence has at most one split for each kSplitKeys keys. All but its last hold a multiple of kSplitKeyMultiple.
inline constexpr int kSplitKeys = 256;
inline constexpr int kSplitKeyMultiple = 64;
inline constexpr int kGeneralQueries = 32;
inline constexpr int kGeneralValues = 128;
inline constexpr int kAppendedTokens = 16;

KernelFor<AttentionArgs> GeneralAttentionKernel(Element type);
// Needs whole vectors. `shape` is an index into the type's list in flash_shapes.h. Only float32 heeds `tf32`.
KernelFor<AttentionArgs> FlashAttentionKernel(Element type, bool tf32, int shape);
KernelFor<AttentionArgs> MergeSplitsKernel(Element type);
// Appends and attends for the spans of one token.
KernelFor<AppendArgs> StepAttentionKernel(Element type, bool vectors);
// Appends for the other spans. An item is kAppendedTokens tokens of one head of keys and values.
KernelFor<AppendArgs> AppendKeysKernel();

}  // namespace frit::cuda
