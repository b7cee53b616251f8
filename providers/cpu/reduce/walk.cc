#include "providers/cpu/reduce/walk.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "providers/cpu/reduce/lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/reduce/walk.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

template <class T, bool kProduct>
struct Scanner {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  static constexpr int64_t kStep = kLanesOf<Total>;

  // Each step waits for the one before, so several lines go at once.
  template <int kLines>
  static HWY_INLINE void Scalars(const Walk& walk, const T* x, T* y, int64_t steps, int64_t first, Total* totals) {
    const int64_t stride = walk.stride;
    const int64_t line_stride = walk.line_stride;
    Total total[kLines];
    std::copy_n(totals + first, kLines, total);
    for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 4
      for (int line = 0; line < kLines; ++line) {
        const int64_t at = step * stride + (first + line) * line_stride;
        total[line] = kProduct ? total[line] * x[at] : total[line] + x[at];
        if (y != nullptr) y[at] = static_cast<T>(total[line]);
      }
    }
    std::copy_n(total, kLines, totals + first);
  }

  // Takes `kSteps` steps with a vector of lines at a time, between loading and storing their totals.
  template <int kSteps>
  static HWY_INLINE void Sweep(const T* x, T* y, int64_t start, int64_t stride, int64_t lines, Total* totals) {
    const hn::ScalableTag<Total> wide;
    const hn::Rebind<T, decltype(wide)> narrow;
    for (int64_t i = 0; i < lines; i += kStep) {
      const int64_t at = start + std::min(i, lines - kStep);
      auto total = hn::Load(wide, totals + i);
      hn::Vec<decltype(narrow)> results[kSteps];
#pragma GCC unroll 4
      for (int step = 0; step < kSteps; ++step) {
        const auto term = hn::LoadU(narrow, x + at + step * stride);
        if constexpr (std::is_same_v<T, Total>) {
          results[step] = total = kProduct ? hn::Mul(total, term) : hn::Add(total, term);
        } else {
          total = kProduct ? hn::Mul(total, hn::PromoteTo(wide, term)) : hn::Add(total, hn::PromoteTo(wide, term));
          results[step] = hn::DemoteTo(narrow, total);
        }
      }
      hn::Store(total, wide, totals + i);
      if (y == nullptr) continue;
#pragma GCC unroll 4
      for (int step = 0; step < kSteps; ++step) hn::StoreU(results[step], narrow, y + at + step * stride);
    }
  }

  // Walks `steps` steps from `x`, and writes the total after each.
  static HWY_NOINLINE void Advance(const Walk& walk, const T* x, T* y, int64_t steps, Total* totals) {
    const int64_t lines = walk.lines;
    if (walk.line_stride != 1 || lines < kStep) {
      int64_t line = 0;
      for (; line + 4 <= lines; line += 4) Scalars<4>(walk, x, y, steps, line, totals);
      if (line + 2 <= lines) Scalars<2>(walk, x, y, steps, std::exchange(line, line + 2), totals);
      if (line < lines) Scalars<1>(walk, x, y, steps, line, totals);
      return;
    }
    // The last vector overlaps the one before, so it keeps its totals apart, after the others.
    const hn::ScalableTag<Total> wide;
    const int64_t last = RoundUp(lines, kStep) - kStep;
    const int64_t stride = walk.stride;
    hn::Store(hn::LoadU(wide, totals + lines - kStep), wide, totals + last);
    int64_t step = 0;
    for (; step + 4 <= steps; step += 4) Sweep<4>(x, y, step * stride, stride, lines, totals);
    for (; step < steps; ++step) Sweep<1>(x, y, step * stride, stride, lines, totals);
    hn::StoreU(hn::Load(wide, totals + last), wide, totals + lines - kStep);
  }

  static void Run(const Walk& walk) {
    HWY_ALIGN Total totals[Lines::kStripBytes / sizeof(T)];
    if (walk.before != nullptr) {
      std::memcpy(totals, walk.before, walk.lines * sizeof(Total));
    } else {
      std::fill_n(totals, walk.lines, kProduct ? 1 : 0);
    }
    const T* x = reinterpret_cast<const T*>(walk.x);
    T* y = reinterpret_cast<T*>(walk.y);
    if (walk.exclusive && y != nullptr) {
      // The same results, one step later.
      for (int64_t line = 0; line < walk.lines; ++line) y[line * walk.line_stride] = static_cast<T>(totals[line]);
      if (walk.steps > 1) Advance(walk, x, y + walk.stride, walk.steps - 1, totals);
      Advance(walk, x + (walk.steps - 1) * walk.stride, nullptr, 1, totals);
    } else {
      Advance(walk, x, y, walk.steps, totals);
    }
    if (walk.after != nullptr) std::memcpy(walk.after, totals, walk.lines * sizeof(Total));
  }
};

template <class T>
WalkFunction WalkOf(bool product) {
  return product ? Scanner<T, true>::Run : Scanner<T, false>::Run;
}

// Integers wrap around, so their sign does not matter.
WalkFunction FindWalk(DataType type, bool product) {
  if (type == kFloat32 || type == kFloat64) return (type == kFloat32 ? WalkOf<float> : WalkOf<double>)(product);
  return (ElementSize(type) == 4 ? WalkOf<uint32_t> : WalkOf<uint64_t>)(product);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(FindWalk);

WalkFunction FindWalk(DataType type, bool product) { return HWY_DYNAMIC_DISPATCH(FindWalk)(type, product); }

}  // namespace frit::cpu
#endif
