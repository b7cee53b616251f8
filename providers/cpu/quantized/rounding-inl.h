#if defined(FRIT_QUANTIZED_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_ROUNDING_INL_H
#undef FRIT_QUANTIZED_ROUNDING_INL_H
#else
#define FRIT_QUANTIZED_ROUNDING_INL_H
#endif

#include <algorithm>
#include <bit>

#include "providers/cpu/quantized/requantize.h"
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

HWY_INLINE Floats Bounded(Floats x, const Rounding& rounding) {
  return hn::Min(hn::Max(x, Splat(rounding.low)), Splat(rounding.high));
}

// Stores the nearest level to each of `count` numbers, with ties to even. real(index, lanes) gives that many of them.
template <class Real>
HWY_INLINE void StoreLevels(const Rounding& rounding, int64_t count, const Real& real, uint8_t* target) {
  // Floats of this size are one apart, so that a sum is rounded, and its bits count from those of this number.
  constexpr float kIntegerSpacing = 0x1.8p23F;
  const hn::RebindToSigned<FloatTag> words;
  const hn::Repartition<int16_t, FloatTag> pairs;
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const auto offset = hn::Set(words, rounding.zero_point - std::bit_cast<int32_t>(kIntegerSpacing));
  const auto round = [&](Floats x) HWY_ATTR {
    return hn::Add(hn::BitCast(words, hn::Add(Bounded(x, rounding), Splat(kIntegerSpacing))), offset);
  };
  int64_t index = 0;
  for (; index + 4 * kLanes <= count; index += 4 * kLanes) {
    Floats x[4];
#pragma GCC unroll 4
    for (int64_t v = 0; v < 4; ++v) x[v] = real(index + v * kLanes, kLanes);
    const auto levels = hn::OrderedDemote2To(bytes, hn::OrderedDemote2To(pairs, round(x[0]), round(x[1])),
                                             hn::OrderedDemote2To(pairs, round(x[2]), round(x[3])));
    hn::StoreU(hn::Xor(levels, hn::Set(bytes, rounding.flip)), bytes, target + index);
  }
  const hn::Rebind<uint8_t, FloatTag> narrow;
  for (; index < count; index += kLanes) {
    const int64_t lanes = std::min(kLanes, count - index);
    const auto levels = hn::Xor(hn::DemoteTo(narrow, round(real(index, lanes))), hn::Set(narrow, rounding.flip));
    lanes == kLanes ? hn::StoreU(levels, narrow, target + index) : hn::StoreN(levels, narrow, target + index, lanes);
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
