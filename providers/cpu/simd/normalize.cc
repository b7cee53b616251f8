#include "providers/cpu/simd/normalize.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/simd/normalize.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/math-inl.h"
#include "providers/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// The variance takes a second pass, because the mean square less the squared mean cancels when the mean is large.
HWY_INLINE double Sum(const float* x, int64_t count) {
  return SumOver(count, [&](auto at) HWY_ATTR { return at.Load(x); });
}

HWY_INLINE double SumOfSquares(const float* x, int64_t count, float mean) {
  return SumOver(count, [&](auto at) HWY_ATTR {
    const Floats difference = hn::Sub(at.Load(x), Splat(mean));
    return hn::Mul(difference, difference);
  });
}

// Writes `value(at)` all over `y`, which it may read. A masked store is slow on AVX2, so the last vector overlaps the
// one before where there is one.
template <class Value>
HWY_INLINE HWY_FLATTEN void Overwrite(float* y, int64_t count, const Value& value) {
  if (count < kLanes) return PartialVector{0, count}.Store(value(PartialVector{0, count}), y);
  const WholeVector last = {count - kLanes};
  const Floats end = value(last);
  for (WholeVector at = {0}; at.index < last.index; at.index += kLanes) at.Store(value(at), y);
  last.Store(end, y);
}

// Each phase takes all the rows, so that a short one need not wait for its sums.
void NormalizeRows(const Normalization& first, int64_t rows, Statistics* statistics) {
  const Normalization row = first;
  const int64_t size = row.count;
  const double share = 1 / static_cast<double>(size);
  HWY_ALIGN float means[kNormalizedRows] = {};
  HWY_ALIGN float factors[kNormalizedRows] = {};
  for (int64_t r = 0; !row.rms && r < rows; ++r) means[r] = static_cast<float>(Sum(row.x + r * size, size) * share);
  for (int64_t r = 0; r < rows; ++r) {
    factors[r] = static_cast<float>(SumOfSquares(row.x + r * size, size, means[r]) * share);
  }
  for (WholeVector at = {0}; at.index < rows; at.index += kLanes) {
    at.Store(hn::Div(Splat(1), hn::Sqrt(hn::Add(at.Load(factors), Splat(row.epsilon)))), factors);
  }
  for (int64_t r = 0; r < rows; ++r) {
    const float* x = row.x + r * size;
    const Floats mean = Splat(means[r]);
    const Floats factor = Splat(factors[r]);
    Overwrite(row.y + r * size, size, [&](auto at) HWY_ATTR {
      Floats y = hn::Mul(hn::Sub(at.Load(x), mean), factor);
      if (row.scale == nullptr) return row.bias != nullptr ? hn::Add(y, at.Load(row.bias)) : y;
      return row.bias != nullptr ? hn::MulAdd(y, at.Load(row.scale), at.Load(row.bias))
                                 : hn::Mul(y, at.Load(row.scale));
    });
    if (statistics != nullptr) statistics[r] = {means[r], factors[r]};
  }
}

Moments Measure(const float* x, int64_t count) {
  const auto mean = static_cast<float>(Sum(x, count) / static_cast<double>(count));
  return {static_cast<double>(count), mean, SumOfSquares(x, count, mean)};
}

void NormalizeGroup(const Normalization& group, const Moments& moments, int64_t plane, int64_t begin, int64_t end,
                    bool silu) {
  const Floats mean = Splat(static_cast<float>(moments.mean));
  const float factor = 1 / std::sqrt(static_cast<float>(moments.squares / moments.count) + group.epsilon);
  for (int64_t channel = begin / plane; begin < end; begin = ++channel * plane) {
    const float* x = group.x + begin;
    const Floats scale = Splat(group.scale[channel] * factor);
    const Floats bias = Splat(group.bias[channel]);
    Overwrite(group.y + begin, std::min(end, (channel + 1) * plane) - begin, [&](auto at) HWY_ATTR {
      const Floats value = hn::MulAdd(hn::Sub(at.Load(x), mean), scale, bias);
      return silu ? Silu(value) : value;
    });
  }
}

void AddRows(const float* a, const float* b, float* sum, int64_t count) {
  Overwrite(sum, count, [=](auto at) HWY_ATTR { return hn::Add(at.Load(a), at.Load(b)); });
}

void AddToRow(const float* a, float b, float* sum, int64_t count) {
  Overwrite(sum, count, [=](auto at) HWY_ATTR { return hn::Add(at.Load(a), Splat(b)); });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(NormalizeRows);
HWY_EXPORT(Measure);
HWY_EXPORT(NormalizeGroup);
HWY_EXPORT(AddRows);
HWY_EXPORT(AddToRow);

void NormalizeRows(const Normalization& row, int64_t rows, Statistics* statistics) {
  HWY_DYNAMIC_DISPATCH(NormalizeRows)(row, rows, statistics);
}

Moments Measure(const float* x, int64_t count) { return HWY_DYNAMIC_DISPATCH(Measure)(x, count); }

void NormalizeGroup(const Normalization& group, const Moments& moments, int64_t plane, int64_t begin, int64_t end,
                    bool silu) {
  HWY_DYNAMIC_DISPATCH(NormalizeGroup)(group, moments, plane, begin, end, silu);
}

void AddRows(const float* a, const float* b, float* sum, int64_t count) {
  HWY_DYNAMIC_DISPATCH(AddRows)(a, b, sum, count);
}

void AddToRow(const float* a, float b, float* sum, int64_t count) { HWY_DYNAMIC_DISPATCH(AddToRow)(a, b, sum, count); }

}  // namespace frit::cpu
#endif
