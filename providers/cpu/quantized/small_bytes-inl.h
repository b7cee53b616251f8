// What the packing and the multiplying of Dot::kSmallBytes agree on.

#if defined(FRIT_QUANTIZED_SMALL_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_SMALL_BYTES_INL_H
#undef FRIT_QUANTIZED_SMALL_BYTES_INL_H
#else
#define FRIT_QUANTIZED_SMALL_BYTES_INL_H
#endif

#include "providers/cpu/simd/dot-inl.h"

namespace frit::cpu::HWY_NAMESPACE {

// Elsewhere Highway emulates the instruction.
inline constexpr bool kHasSmallByteDot = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
inline constexpr int64_t kSpillBytes = (kLanes + 1) * sizeof(int32_t);

}  // namespace frit::cpu::HWY_NAMESPACE

#endif
