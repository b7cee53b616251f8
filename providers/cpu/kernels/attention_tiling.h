#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/microkernels/table.h"
#include "src/ops/attention.h"
#include "src/provider/kernel.h"

// The tasks of attention.cc, and their scratch memory.
namespace frit::cpu::attention {

inline constexpr int64_t kStripRows = 24;  // Four tiles.
inline constexpr int64_t kMaxBlockRows = 16 * kStripRows;
inline constexpr int64_t kMaxBlockKeys = 256;

struct KeyRange {
  int64_t size() const { return end - begin; }
  KeyRange Within(KeyRange bounds) const {
    const int64_t first = std::clamp(begin, bounds.begin, bounds.end);
    return {first, std::clamp(end, first, bounds.end)};
  }

  int64_t begin = 0;
  int64_t end = 0;
};

// One query of one head.
struct Row {
  KeyRange visible;   // Every key outside it is hidden.
  const bool* holes;  // The row of the mask, if that hides keys inside the range too.
  const float* bias;
  std::byte* output;
  float sink;
  float largest;  // Of the scores so far.
  float sum;      // Of e^(score - largest).
};

// How one set of shapes is cut into tasks, and where each worker keeps what.
struct Tiling {
  Tiling(const AttentionProblem& problem, PrepareContext& context)
      : dtype(context.node().input(kQuery)->dtype()),
        kernels(dtype == kBFloat16 ? CurrentMicrokernels().bfloat16_pairs : CurrentMicrokernels().float32),
        group(problem.heads / problem.kv_heads),
        rows(problem.queries * group),
        value_stride(RoundUp(problem.value_size, kernels->lanes)) {
    const int64_t sequences = problem.batch * problem.kv_heads;
    const int64_t threads = context.threads();
    // Every block packs the keys anew, so rows are cut finer only to give the threads even shares.
    const auto time = [&](int64_t count) {
      return CeilDiv(sequences * count, threads) * (CeilDiv(rows, count) + kernels->tile_rows);
    };
    const int64_t fewest = CeilDiv(rows, kMaxBlockRows);
    int64_t best = fewest;
    for (int64_t count = fewest; count <= std::min(rows, fewest + threads); ++count) {
      if (time(count) < time(best)) best = count;
    }
    block_rows = CeilDiv(rows, best);
    blocks = CeilDiv(rows, block_rows);
    tasks = sequences * blocks;

    // The packed keys should fit the second-level cache, or the first if few rows read them.
    const int64_t budget = block_rows > 2 * kernels->tile_rows ? 32768 : 4096;
    const int64_t fitting = std::min({budget / std::max(problem.head_size, value_stride), kMaxBlockKeys, problem.keys});
    block_keys = RoundUp(std::max<int64_t>(fitting, 1), kernels->tile_columns);

    const auto reserve = [&](int64_t bytes) {
      return std::exchange(worker_bytes, worker_bytes + RoundUp(bytes, kAlignment));
    };
    states = reserve(block_rows * sizeof(Row));
    queries = reserve(block_rows * problem.head_size * sizeof(float));
    totals = reserve(block_rows * value_stride * sizeof(float));
    keys = reserve(block_keys * problem.head_size * sizeof(float));
    values = reserve(block_keys * value_stride * sizeof(float));
    scores = reserve(kStripRows * block_keys * sizeof(float));
    scratch = context.ReserveScratch(worker_bytes * threads);
  }

  DataType dtype;
  const FloatMicrokernels* kernels;
  int64_t group, rows, value_stride;
  int64_t block_rows, block_keys, blocks, tasks;
  size_t scratch, worker_bytes = 0;
  size_t states, queries, totals, keys, values, scores;
};

}  // namespace frit::cpu::attention
