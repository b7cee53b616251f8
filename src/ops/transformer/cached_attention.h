#pragma once

#include "src/ops/attention.h"
#include "src/ops/op_def.h"

// frit.CachedAttention: frit.Attention in a decoding loop. Its key and value are those of the new tokens alone. It
// writes them into two stores that the loop owns, and attends to the stores. Its band counts from the first new key, so
// that it stays the same from step to step.
//
// A store is [prompts, kv_heads, capacity, size]. The rows of one prompt, such as its beams, lie side by side in the
// batch and share its slots: slots[row, j] holds the row's key j, for the old keys and then the new ones. So a beam
// takes over another's past by taking its list of slots. Unless each row brings one token, slots[row, j] is j.
//
// The CPU plans on `filled`, the number of slots in use before the step; the new keys take the next ones. A device that
// runs frit.Attention runs this operator too, and gets no `filled`. There, in a step of one token, the lists may start
// with any number of kNoSlot, keys that do not exist. So steps keep their shapes while the cache grows.
//
// The operator changes its inputs and trusts the contents of `slots`, so it is in no registry: no file can name it.
namespace frit {

enum CachedAttentionInput : uint8_t { kKeyStore = kSink + 1, kValueStore, kSlots, kFilled };

inline constexpr int64_t kNoSlot = -1;

const OpDef& CachedAttentionOp();

struct CachedAttentionProblem {
  AttentionProblem rows;  // Each row's attention to all its keys, but with the strides of the stores as k and v.
  HeadStrides new_k, new_v;
  int64_t added;  // New keys in each row.
  int64_t group;  // Rows per prompt.
};

// `shapes` holds the shapes of inputs kQuery to kSlots, null where left out. `band` is empty if left out.
CachedAttentionProblem DescribeCachedAttention(const Attributes& attributes, Span<const Shape* const> shapes,
                                               const Shape& band);

}  // namespace frit
