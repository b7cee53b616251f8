#include "providers/cpu/vision/row_pool.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/vision/row_pool.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/vision/max_or_nan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

static_assert(3 * kLanes <= kSlideSlack);

template <bool kMaximum>
constexpr float kPadding = kMaximum ? -std::numeric_limits<float>::infinity() : 0;

template <bool kMaximum>
HWY_INLINE Floats Merge(Floats a, Floats b) {
  return kMaximum ? MaxOrNaN(kFloats, a, b) : hn::Add(a, b);
}

// With a stride of two, it pools at every element and keeps the even results. kTaps is 0 for any number.
template <bool kMaximum, int64_t kStride, int64_t kTaps>
HWY_NOINLINE HWY_FLATTEN void SlideRows(const RowPool pool, const float* source, int64_t kernel, int64_t dilation) {
  const int64_t taps = kTaps > 0 ? kTaps : kernel;
  const int64_t last = pool.positions - kLanes;
  float* target = pool.target;
  for (int64_t row = 0; row < pool.rows; ++row, source += pool.source_stride, target += pool.target_stride) {
    const auto pool_at = [&](auto at) HWY_ATTR {
      const float* x = source + at.index * kStride;
      Floats low = hn::LoadU(kFloats, x);
      Floats high = kStride == 2 ? hn::LoadU(kFloats, x + kLanes) : low;
#pragma GCC unroll 2
      for (int64_t t = 1; t < taps; ++t) {
        x += dilation;
        low = Merge<kMaximum>(low, hn::LoadU(kFloats, x));
        if constexpr (kStride == 2) high = Merge<kMaximum>(high, hn::LoadU(kFloats, x + kLanes));
      }
      const Floats pooled = kStride == 2 ? hn::ConcatEven(kFloats, high, low) : low;
      at.Store(kMaximum ? pooled : hn::Mul(pooled, at.Load(pool.scales)), target);
    };
    if (last < 0) {
      pool_at(PartialVector{0, pool.positions});
      continue;
    }
    for (int64_t at = 0; at < last; at += kLanes) pool_at(WholeVector{at});
    pool_at(WholeVector{last});
  }
}

template <bool kMaximum>
void SlideAs(const WindowAxis& window, const RowPool& pool, float* source, int64_t begin, int64_t end) {
  const int64_t covered = (std::max(pool.positions, kLanes) - 1) * window.stride + window.reach() + 1;
  const Floats padding = Splat(kPadding<kMaximum>);
  float* row = source;
  for (int64_t left = pool.rows, stride = pool.source_stride; left > 0; --left, row += stride) {
    for (int64_t i = 0; i < begin; i += kLanes) {
      const auto is_margin = hn::FirstN(kFloats, std::min(begin - i, kLanes));
      hn::StoreU(hn::IfThenElse(is_margin, padding, hn::LoadU(kFloats, row + i)), kFloats, row + i);
    }
    for (int64_t i = end; i < covered; i += kLanes) hn::StoreU(padding, kFloats, row + i);
  }
  const auto slide = window.stride == 1   ? (window.kernel == 3 ? SlideRows<kMaximum, 1, 3> : SlideRows<kMaximum, 1, 0>)
                     : window.kernel == 2 ? SlideRows<kMaximum, 2, 2>
                     : window.kernel == 3 ? SlideRows<kMaximum, 2, 3>
                                          : SlideRows<kMaximum, 2, 0>;
  slide(pool, source, window.kernel, window.dilation);
}

void Slide(Combine combine, const WindowAxis& window, const RowPool& pool, float* source, int64_t begin, int64_t end) {
  (combine == Combine::kMaximum ? SlideAs<true> : SlideAs<false>)(window, pool, source, begin, end);
}

template <bool kMaximum>
void ReduceAs(const AxisFilter::Taps* windows, const RowPool pool, const float* source, int64_t first) {
  const Floats padding = Splat(kPadding<kMaximum>);
  for (int64_t row = 0; row < pool.rows; ++row) {
    for (int64_t position = 0; position < pool.positions; ++position) {
      const float* x = source + (row * pool.source_stride + windows[position].first - first);
      const int64_t count = windows[position].count;
      Floats even = padding, odd = padding;
      int64_t i = 0;
      for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
        even = Merge<kMaximum>(even, hn::LoadU(kFloats, x + i));
        odd = Merge<kMaximum>(odd, hn::LoadU(kFloats, x + i + kLanes));
      }
      for (; i < count; i += kLanes) even = Merge<kMaximum>(even, hn::LoadNOr(padding, kFloats, x + i, count - i));
      const Floats all = Merge<kMaximum>(even, odd);
      float& result = pool.target[row * pool.target_stride + position];
      if constexpr (kMaximum) {
        result = hn::AllFalse(kFloats, hn::IsNaN(all)) ? hn::ReduceMax(kFloats, all)
                                                       : std::numeric_limits<float>::quiet_NaN();
      } else {
        result = hn::ReduceSum(kFloats, all) * pool.scales[position];
      }
    }
  }
}

void Reduce(Combine combine, const AxisFilter::Taps* windows, const RowPool& pool, const float* source, int64_t first) {
  (combine == Combine::kMaximum ? ReduceAs<true> : ReduceAs<false>)(windows, pool, source, first);
}

// Each lane has a window. One with fewer taps than the others looks at its last again, which changes nothing.
HWY_FLATTEN void Locate(const TapTable& windows, const float* x, Span<const int64_t> rows, float* maxima,
                        int64_t* indices) {
  const hn::RebindToSigned<FloatTag> ints;
  const hn::Repartition<int64_t, FloatTag> longs;
  const int64_t positions = std::ssize(windows.first);
  const int32_t taps = windows.most_taps;
  const auto step = hn::Set(ints, windows.step);
  for (int64_t next = 0; next < positions; next += kLanes) {
    const int64_t at = std::max<int64_t>(std::min(next, positions - kLanes), 0);
    const int64_t count = std::min(kLanes, positions);
    const auto first = hn::LoadN(ints, &windows.first[at], count), last = hn::LoadN(ints, &windows.last[at], count);
    Floats best = Splat(kPadding<true>);
    auto where = hn::Add(first, hn::Set(ints, static_cast<int32_t>(rows[0])));
    for (const int64_t row : rows) {
      auto index = hn::Add(first, hn::Set(ints, static_cast<int32_t>(row)));
      const auto limit = hn::Add(last, hn::Set(ints, static_cast<int32_t>(row)));
      for (int32_t t = 0; t < taps; ++t, index = hn::Add(index, hn::Min(step, hn::Sub(limit, index)))) {
        const Floats value = hn::GatherIndex(kFloats, x, index);
        const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
        best = hn::IfThenElse(wins, value, best);
        where = hn::IfThenElse(hn::RebindMask(ints, wins), index, where);
      }
    }
    constexpr int64_t kHalf = kLanes / 2;
    if (count == kLanes) {
      hn::StoreU(best, kFloats, maxima + at);
      hn::StoreU(hn::PromoteLowerTo(longs, where), longs, indices + at);
      hn::StoreU(hn::PromoteUpperTo(longs, where), longs, indices + at + kHalf);
    } else {
      hn::StoreN(best, kFloats, maxima, count);
      hn::StoreN(hn::PromoteLowerTo(longs, where), longs, indices, count);
      if (count > kHalf) hn::StoreN(hn::PromoteUpperTo(longs, where), longs, indices + kHalf, count - kHalf);
    }
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(Slide);
HWY_EXPORT(Reduce);
HWY_EXPORT(Locate);

void SlideWindow(Combine combine, const WindowAxis& window, const RowPool& pool, float* source, int64_t begin,
                 int64_t end) {
  HWY_DYNAMIC_DISPATCH(Slide)(combine, window, pool, source, begin, end);
}

void ReduceWindows(Combine combine, const AxisFilter::Taps* windows, const RowPool& pool, const float* source,
                   int64_t first) {
  HWY_DYNAMIC_DISPATCH(Reduce)(combine, windows, pool, source, first);
}

void LocateMaxima(const TapTable& windows, const float* x, Span<const int64_t> rows, float* maxima, int64_t* indices) {
  HWY_DYNAMIC_DISPATCH(Locate)(windows, x, rows, maxima, indices);
}

}  // namespace frit::cpu
#endif
