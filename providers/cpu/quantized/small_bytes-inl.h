// What the packing and the multiplying of Dot::kSmallBytes agree on.

#if defined(FRIT_QUANTIZED_SMALL_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_SMALL_BYTES_INL_H
#undef FRIT_QUANTIZED_SMALL_BYTES_INL_H
#else
#define FRIT_QUANTIZED_SMALL_BYTES_INL_H
#endif

#include "providers/cpu/quantized/integer_panels.h"
#include "providers/cpu/simd/vector-inl.h"

namespace frit::cpu::HWY_NAMESPACE {

// Elsewhere Highway emulates the instruction.
inline constexpr bool kHasSmallByteDot = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
inline constexpr int64_t kSpillBytes = kLanes * sizeof(int32_t) + sizeof(SpillPlace);

}  // namespace frit::cpu::HWY_NAMESPACE

#endif
