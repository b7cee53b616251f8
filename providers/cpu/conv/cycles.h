#pragma once

#include <cstdint>

#include "src/base/shape.h"

// Rough times in cycles, for choosing between ways to cut work into tasks. No result depends on them.
namespace frit::cpu::cycles {

// To start and end a parallel loop.
inline constexpr double kLoop = 4000;
// For a float that is not in the core's own caches, beyond what prefetching hides.
inline constexpr double kFetch = 0.25;
// This many floats stay in the second-level cache beside what streams through it.
inline constexpr int64_t kResident = 64 << 10;

// Work is not cut into more tasks for each thread than this, unless the cache asks for it.
inline constexpr int64_t kMostTurns = 8;

// Two vectors in each cycle.
inline double OfProducts(double count, int64_t lanes) { return count / static_cast<double>(2 * lanes); }

// Cores seldom run at one speed, so that the last task ends late. That favours small tasks where they cost little.
inline double OfLoop(int64_t tasks, double each, int threads) {
  constexpr double kTask = 400, kLate = 0.25;
  if (tasks == 1 || threads == 1) return static_cast<double>(tasks) * (each + kTask);
  return (static_cast<double>(CeilDiv(tasks, threads)) + kLate) * (each + kTask) + kLoop;
}

}  // namespace frit::cpu::cycles
