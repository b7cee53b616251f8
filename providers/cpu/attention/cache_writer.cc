#include "providers/cpu/attention/cache_writer.h"

#include <algorithm>
#include <cstring>

namespace frit::cpu::attention {

CacheWriter::CacheWriter(const PagedAttentionProblem& problem, DataType cache_dtype)
    : problem_(problem),
      dtype_(cache_dtype),
      narrow_(cache_dtype == kFloat32 ? nullptr : FindConversion(kFloat32, cache_dtype)) {}

void CacheWriter::Append(const RunContext& run) const {
  const AttentionProblem& added = problem_.added;
  // The slots are seldom in any cache, so a byte costs more than usual.
  const int64_t cost = 4 * added.kv_heads * (added.head_size + added.value_size) * sizeof(float);
  run.pool().ForRanges(added.batch * added.queries, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (const int32_t* span = run.input<int32_t>(kSpans); begin < end; span += problem_.span_stride) {
      const int64_t first = span[kFirstToken], last = std::min(end, first + span[kTokenCount]);
      if (last <= begin) continue;
      for (const int operand : {kKey, kValue}) AppendTokens(run, operand, span, begin - first, last - first);
      begin = last;
    }
  });
}

// Writes the keys, or the values, of the span's tokens [begin, end). The copy of a fork's tail goes with the first.
void CacheWriter::AppendTokens(const RunContext& run, int operand, const int32_t* span, int64_t begin,
                               int64_t end) const {
  const AttentionProblem& added = problem_.added;
  const int64_t size = operand == kKey ? added.head_size : added.value_size, past = span[kPastLength];
  const auto element_bytes = static_cast<int64_t>(ElementSize(dtype_));
  const HeadStrides &from = operand == kKey ? added.k : added.v, to = PageStrides(added.kv_heads, size);
  const int32_t* table = span + kFirstBlock;
  // The operator's contract is to change these inputs.
  auto* cache = const_cast<std::byte*>(run.input<std::byte>(operand == kKey ? kKeyBlocks : kValueBlocks));
  const auto slot = [&](int64_t page, int64_t head, int64_t index) {
    return cache + (page * to.batch + head * to.head + index * to.row) * element_bytes;
  };

  if (const int64_t tail = past % kBlockTokens, own = table[past / kBlockTokens];
      begin == 0 && tail > 0 && span[kTailSource] != own) {
    for (int64_t head = 0; head < added.kv_heads; ++head) {
      std::memcpy(slot(own, head, 0), slot(span[kTailSource], head, 0), tail * size * element_bytes);
    }
  }
  for (int64_t i = begin; i < end; ++i) {
    const int64_t token = span[kFirstToken] + i, position = past + i;
    const float* source =
        run.input<float>(operand) + from.offset + token / added.queries * from.batch + token % added.queries * from.row;
    for (int64_t head = 0; head < added.kv_heads; ++head, source += from.head) {
      std::byte* target = slot(table[position / kBlockTokens], head, position % kBlockTokens);
      if (narrow_ == nullptr) {
        std::memcpy(target, source, size * sizeof(float));
      } else {
        narrow_({{source}, target, size}, {.from = kFloat32, .to = dtype_});
      }
    }
  }
}

}  // namespace frit::cpu::attention
