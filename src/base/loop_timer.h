#pragma once

#include <vector>

namespace frit {

// While one lives, its thread runs each parallel loop alone, as it is planned for all of the pool's threads, and
// times every task. That lets a small machine model a large one.
struct LoopTimer {
  LoopTimer();
  LoopTimer(const LoopTimer&) = delete;
  ~LoopTimer();

  // In seconds, by loop and task.
  std::vector<std::vector<double>> loops;
};

}  // namespace frit
