#pragma once

#include <cstddef>

#include "providers/cpu/attention/sequence.h"
#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/microkernels/float_microkernels.h"
#include "src/ops/attention.h"
#include "src/provider/kernel.h"

// The sizes in which attention works, and its scratch memory.
namespace frit::cpu::attention {

inline constexpr int64_t kStripRows = 24;  // Four tiles.
inline constexpr int64_t kMaxTaskRows = 48 * kStripRows;
// Up to this many rows, as in a decoding step, keys are read where they lie rather than packed.
inline constexpr int64_t kMaxDirectRows = 12;

// A softmax over some keys, before it is normalised.
struct Weights {
  float largest;  // Of the scores.
  float sum;      // Of e^(score - largest).
};

// One query of one head.
struct Row {
  KeyRange visible;   // Every key outside it is hidden.
  const bool* holes;  // The row of the mask, if that hides keys inside the range too.
  const float* bias;
  std::byte* output;
  float sink;
  Weights weights;  // Of the blocks so far.
};

// What one block of keys gives a strip of rows.
struct Partial {
  float* totals;  // Each row's sum of weighted values.
  Weights* weights;
};

struct Tiling {
  // The problem's queries and keys are the most that a sequence has.
  Tiling(const AttentionProblem& problem, DataType key_dtype, PrepareContext& context);

  uint64_t PartialBytes(int64_t rows) const {
    return RoundUp(rows * (value_stride * sizeof(float) + sizeof(Weights)), kAlignment);
  }
  Partial PartialAt(std::byte* memory, int64_t rows) const {
    auto* totals = reinterpret_cast<float*>(memory);
    return {totals, reinterpret_cast<Weights*>(totals + rows * value_stride)};
  }

  AttentionProblem problem;
  DataType dtype;         // Of the queries and the output.
  DataType key_dtype;     // Of the keys and the values.
  ElementFunction widen;  // From the second to the first; null if they are the same.
  const FloatMicrokernels* kernels;
  int64_t group;  // The query heads that share a key head.
  int64_t block_keys, value_stride, score_stride;
  size_t scratch;
  uint64_t worker_bytes = 0;
  size_t rows, queries, totals, partial, gathered, keys, values, scores;  // In each worker's scratch.
};

}  // namespace frit::cpu::attention
