#include "providers/cpu/attention/tiling.h"

#include <utility>

#include "providers/cpu/microkernels/table.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::cpu::attention {
namespace {

// The packed keys should fit the second-level cache. Results depend on this size, so it follows from the heads' alone.
int64_t BlockKeys(const AttentionProblem& problem) {
  constexpr int64_t kFloats = 32768, kFewest = 64, kMost = 256;
  return std::clamp(kFloats / std::max(problem.head_size, problem.value_size) / kFewest * kFewest, kFewest, kMost);
}

}  // namespace

Tiling::Tiling(const AttentionProblem& problem, DataType key_dtype, PrepareContext& context)
    : problem(problem),
      dtype(context.input(kQuery).dtype),
      key_dtype(key_dtype),
      widen(key_dtype == dtype ? nullptr : FindConversion(key_dtype, dtype)),
      kernels(dtype == kBFloat16 ? CurrentMicrokernels().bfloat16_pairs : CurrentMicrokernels().float32),
      group(problem.heads / problem.kv_heads),
      block_keys(BlockKeys(problem)),
      value_stride(RoundUp(problem.value_size, kernels->lanes)) {
  const int64_t most_rows = std::min(problem.queries * group, kMaxTaskRows);
  const int64_t most_keys = RoundUp(std::min(block_keys, problem.keys), kernels->tile_columns);
  // Scores are written in whole vectors from any key on, and pairs of weights are padded to a step of the tile.
  constexpr int64_t kScoreSlack = 48;
  score_stride = most_keys + kScoreSlack;

  const auto reserve = [&](int64_t bytes) {
    return std::exchange(worker_bytes, worker_bytes + RoundUp(bytes, kAlignment));
  };
  rows = reserve(most_rows * sizeof(Row));
  queries = reserve(most_rows * problem.head_size * sizeof(float));
  totals = reserve(most_rows * value_stride * sizeof(float));
  partial = reserve(PartialBytes(kStripRows));
  gathered = reserve(std::max(kernels->tile_columns, kBlockTokens) * std::max(problem.head_size, problem.value_size) *
                     sizeof(float));
  keys = reserve(most_keys * problem.head_size * sizeof(float));
  values = reserve(most_keys * value_stride * sizeof(float));
  scores = reserve(kStripRows * score_stride * sizeof(float));
  scratch = context.ReserveScratch(worker_bytes * context.threads());
}

}  // namespace frit::cpu::attention
