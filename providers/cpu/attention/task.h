#pragma once

#include <cstddef>

#include "providers/cpu/attention/sequence.h"
#include "providers/cpu/attention/tiling.h"
#include "src/base/part.h"

namespace frit::cpu::attention {

// Rows that read the same keys: the queries of all the heads that share one key head, by query and then by head.
struct Task {
  const Sequence& sequence;
  int64_t kv_head;
  Part rows;

  // If set, the keys are split between tasks of the same rows. Each leaves a Partial here for each of its blocks, and
  // the last to finish merges them all.
  std::byte* partials = nullptr;
  int64_t* unfinished = nullptr;
  KeyRange all_blocks, own_blocks;
};

using TaskFunction = void (*)(const Tiling& tiling, const Operands& operands, const Task& task, std::byte* scratch);

// For the widest vectors that the machine has.
TaskFunction ChooseTaskFunction();

}  // namespace frit::cpu::attention
