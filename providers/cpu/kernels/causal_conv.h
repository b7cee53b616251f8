#pragma once

#include "src/provider/kernel_table.h"

namespace frit::cpu {

// Some channels of one token. The oldest taps may read the past, and the others read the new tokens.
struct TapRows {
  const float* past;
  const float* tokens;
  int64_t past_taps, taps;
  int64_t stride;  // From one tap's row to the next's.
  const float* weights;
  int64_t weight_stride;
  const float* bias;
  bool silu;
};

void AddCausalConv(KernelTable& table);

}  // namespace frit::cpu
