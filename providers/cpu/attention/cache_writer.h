#pragma once

#include "providers/cpu/elementwise/functions.h"
#include "src/ops/transformer/paged_attention.h"
#include "src/provider/kernel.h"

namespace frit::cpu::attention {

// Of the cache's keys or values, with a page in the place of a row of the batch.
constexpr HeadStrides PageStrides(int64_t kv_heads, int64_t size) {
  return {.batch = kv_heads * kBlockTokens * size, .head = kBlockTokens * size, .row = size};
}

// The part of frit.PagedAttention that writes float32 keys and values into the cache, rounded to its type.
class CacheWriter {
 public:
  CacheWriter(const PagedAttentionProblem& problem, DataType cache_dtype);

  void Append(const RunContext& run) const;

 private:
  void AppendTokens(const RunContext& run, int operand, const int32_t* span, int64_t begin, int64_t end) const;

  PagedAttentionProblem problem_;
  DataType dtype_;
  ElementFunction narrow_;  // Null for float32.
};

}  // namespace frit::cpu::attention
