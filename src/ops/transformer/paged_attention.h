#pragma once

#include "src/ops/attention.h"
#include "src/ops/op_def.h"

// frit.PagedAttention: frit.Attention over a KV cache in blocks. Its query, key and value are those of the new tokens.
// It writes the keys and values into the cache, and each token attends to all that its sequence then has there.
//
// The new tokens are numbered through the operands' rows. `spans` is int32 [sequences, kFirstBlock + width], and says
// at run time which of them continue which sequence, so a plan serves any lengths up to width * kBlockTokens. Spans
// are in order and cover all tokens. Where rows hold several tokens, each is one span; otherwise a span is a run of
// rows.
//
// Key j of a sequence lies in slot j % kBlockTokens of its block j / kBlockTokens. The blocks of the keys, and of the
// values, are [blocks, kv_heads, kBlockTokens, size], of the query's type or a half type. Slots past a sequence's end
// hold anything, NaN too. Sequences may share blocks, but none reads the slots that another writes in the same run.
//
// The band counts from each token's own position. A bias or a mask is indexed by the token's row and place in it, and
// by j. It may be wider than the sequence is long; if it is narrower, the keys beyond it do not exist.
//
// The operator changes its inputs and trusts `spans`, so it is in no registry: no file can name it.
namespace frit {

inline constexpr int64_t kBlockTokens = 32;

enum PagedAttentionInput : uint8_t { kKeyBlocks = kSink + 1, kValueBlocks, kSpans };

enum SpanColumn : uint8_t {
  kFirstToken,
  kTokenCount,  // At least one.
  kPastLength,
  // The block that holds the last past % kBlockTokens keys of the past. If the sequence's own table names another, as
  // after it forks, they are copied there. No span of this run writes to those slots of the source.
  kTailSource,
  kFirstBlock,  // Entries past the sequence's last block are zero.
};

const OpDef& PagedAttentionOp();

struct PagedAttentionProblem {
  // The new tokens' attention among themselves: `batch` rows of `queries` tokens, and as many keys.
  AttentionProblem added;
  int64_t sequences;
  int64_t span_stride;
  int64_t most_keys;  // That the tables, the bias and the mask all reach.
};

// `shapes` holds the shapes of inputs kQuery to kSpans, null where left out. `band` is empty if left out.
PagedAttentionProblem DescribePagedAttention(const Attributes& attributes, Span<const Shape* const> shapes,
                                             const Shape& band);

}  // namespace frit
