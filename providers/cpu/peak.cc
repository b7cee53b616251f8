#include "providers/cpu/peak.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/peak.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Returns how many operations it made.
int64_t MultiplyAndAdd(int64_t rounds) {
  constexpr int kSums = 12;  // Enough to hide the latency of the instruction, within 16 registers.
  const Floats factor = Splat(1 / static_cast<float>(rounds));
  Floats sums[kSums];
#pragma GCC unroll 12
  for (int i = 0; i < kSums; ++i) sums[i] = Splat(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  Floats all = factor;
#pragma GCC unroll 12
  for (const Floats& sum : sums) all = hn::Add(all, sum);
  hwy::PreventElision(hn::ReduceSum(kFloats, all));
  return 2 * rounds * kSums * kLanes;
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(MultiplyAndAdd);

double MeasurePeakFlops(ThreadPool& pool) {
  constexpr int kTrials = 10;
  constexpr int64_t kRounds = 1 << 20;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::atomic<int64_t> operations = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.ForEach(pool.threads(), [&](int64_t /*task*/, int /*worker*/) {
      operations += HWY_DYNAMIC_DISPATCH(MultiplyAndAdd)(kRounds);
    });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(operations) / taken.count());
  }
  return best;
}

}  // namespace frit::cpu
#endif
