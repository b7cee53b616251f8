#if defined(FRIT_QUANTIZED_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_ROUNDING_INL_H
#undef FRIT_QUANTIZED_ROUNDING_INL_H
#else
#define FRIT_QUANTIZED_ROUNDING_INL_H
#endif

#include "providers/cpu/quantized/requantize.h"
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// A byte for each lane of Floats.
using NarrowTag = hn::Rebind<uint8_t, FloatTag>;

HWY_INLINE Floats Bounded(Floats x, const Rounding& rounding) {
  return hn::Min(hn::Max(x, Splat(rounding.low)), Splat(rounding.high));
}

// The bits of the nearest level, signed or not. Ties go to even.
HWY_INLINE hn::Vec<NarrowTag> RoundToLevels(Floats x, const Rounding& rounding) {
  // Floats of this size are one apart, so that the sum is rounded and ends with the bits of the integer.
  constexpr float kIntegerSpacing = 0x1.8p23F;
  const hn::RebindToUnsigned<FloatTag> words;
  const auto rounded = hn::BitCast(words, hn::Add(Bounded(x, rounding), Splat(kIntegerSpacing)));
  return hn::TruncateTo(NarrowTag(), hn::Add(rounded, hn::Set(words, rounding.zero_point)));
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
