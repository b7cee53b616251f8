#pragma once

#include <algorithm>
#include <cstdint>

#include "src/ops/attention.h"

// What an operator tells the attention kernel in each run.
namespace frit::cpu::attention {

struct KeyRange {
  int64_t size() const { return end - begin; }
  KeyRange Within(KeyRange bounds) const {
    const int64_t first = std::clamp(begin, bounds.begin, bounds.end);
    return {first, std::clamp(end, first, bounds.end)};
  }

  int64_t begin = 0;
  int64_t end = 0;
};

// They are laid out as the kernel's AttentionProblem says. The bias, the mask and the sinks may be null.
struct Operands {
  const void* queries;
  const void* keys;
  const void* values;
  const float* bias;
  const bool* mask;
  const float* sinks;
  void* output;
};

// Some queries, and the keys that they attend to.
struct Sequence {
  // The keys that the band leaves to the queries between them.
  KeyRange InBand(const AttentionProblem& problem) const {
    return KeyRange{past + problem.band_low, past + queries + problem.band_high}.Within({0, keys});
  }

  int64_t batch = 0;  // Its index along the operands' first axis.
  int64_t start = 0;  // Where it starts along their axes of queries and of keys.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t past = 0;  // The position of the first query, from which the band counts.
  // If set, the keys and values lie in pages of kBlockTokens, and this gives each page's index along the first axis.
  const int32_t* block_table = nullptr;
};

}  // namespace frit::cpu::attention
