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

  // Each step waits for the one before, so several lines go at once.
  template <int kLines>
  static HWY_INLINE void Scalars(const Walk& walk, int64_t first, Total* totals) {
    const auto [source, target, steps, stride, lines, line_stride, exclusive, before, after] = walk;
    const T* x = reinterpret_cast<const T*>(source);
    T* y = reinterpret_cast<T*>(target);
    Total total[kLines];
    std::copy_n(totals + first, kLines, total);
    for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 4
      for (int line = 0; line < kLines; ++line) {
        const int64_t at = step * stride + (first + line) * line_stride;
        const Total previous = total[line];
        total[line] = kProduct ? previous * x[at] : previous + x[at];
        if (y != nullptr) y[at] = static_cast<T>(exclusive ? previous : total[line]);
      }
    }
    std::copy_n(total, kLines, totals + first);
  }

  // Neighbouring lines share a vector, which takes a few steps between loading and storing its totals.
  static HWY_INLINE void Vectors(const Walk& walk, Total* totals) {
    constexpr int64_t kStep = kLanesOf<Total>;
    const hn::ScalableTag<Total> wide;
    const hn::Rebind<T, decltype(wide)> narrow;
    const auto [source, target, steps, stride, lines, line_stride, exclusive, before, after] = walk;
    const T* x = reinterpret_cast<const T*>(source);
    T* y = reinterpret_cast<T*>(target);
    // The last vector overlaps the one before, so it keeps its totals apart, after the others.
    const int64_t last = RoundUp(lines, kStep) - kStep;
    hn::Store(hn::LoadU(wide, totals + lines - kStep), wide, totals + last);
    const int64_t group = lines * sizeof(T) <= 4 * kWidestVector ? 16 : 4;
    for (int64_t first = 0; first < steps; first += group) {
      const int64_t count = std::min(group, steps - first);
      for (int64_t i = 0; i < lines; i += kStep) {
        auto total = hn::Load(wide, totals + i);
        for (int64_t step = 0, at = first * stride + std::min(i, lines - kStep); step < count; ++step, at += stride) {
          const auto previous = total;
          if constexpr (std::is_same_v<T, Total>) {
            total = kProduct ? hn::Mul(total, hn::LoadU(wide, x + at)) : hn::Add(total, hn::LoadU(wide, x + at));
            if (y != nullptr) hn::StoreU(exclusive ? previous : total, wide, y + at);
          } else {
            const auto term = hn::PromoteTo(wide, hn::LoadU(narrow, x + at));
            total = kProduct ? hn::Mul(total, term) : hn::Add(total, term);
            if (y != nullptr) hn::StoreU(hn::DemoteTo(narrow, exclusive ? previous : total), narrow, y + at);
          }
        }
        hn::Store(total, wide, totals + i);
      }
    }
    hn::StoreU(hn::Load(wide, totals + last), wide, totals + lines - kStep);
  }

  static void Run(const Walk& walk) {
    HWY_ALIGN Total totals[Lines::kStripBytes / sizeof(T)];
    if (walk.before != nullptr) {
      std::memcpy(totals, walk.before, walk.lines * sizeof(Total));
    } else {
      std::fill_n(totals, walk.lines, kProduct ? 1 : 0);
    }
    if (walk.line_stride == 1 && walk.lines >= kLanesOf<Total>) {
      Vectors(walk, totals);
    } else {
      int64_t line = 0;
      for (; line + 4 <= walk.lines; line += 4) Scalars<4>(walk, line, totals);
      if (line + 2 <= walk.lines) Scalars<2>(walk, std::exchange(line, line + 2), totals);
      if (line < walk.lines) Scalars<1>(walk, line, totals);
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
