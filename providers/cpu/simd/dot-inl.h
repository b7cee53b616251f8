// Dot products of the narrow elements within each 32-bit lane. They are extensions of AVX-512, written as assembly
// because a Highway target for them would compile every kernel once more.

#if defined(FRIT_SIMD_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_SIMD_DOT_INL_H
#undef FRIT_SIMD_DOT_INL_H
#else
#define FRIT_SIMD_DOT_INL_H
#endif

#include "providers/cpu/product/matrix_unit.h"
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

inline constexpr bool kMayHaveDots = HWY_TARGET == HWY_AVX3;

#if HWY_TARGET == HWY_AVX3
inline bool HasBFloat16Dot() { return __builtin_cpu_supports("avx512bf16") != 0; }
inline bool HasByteDot() { return __builtin_cpu_supports("avx512vnni") != 0; }
inline bool HasMatrixUnit() { return CanUseMatrixUnit(); }
#else
inline bool HasBFloat16Dot() { return false; }
inline bool HasByteDot() { return false; }
inline bool HasMatrixUnit() { return false; }
#endif

// Adds the products of two pairs of bfloat16 to each float. Subnormal numbers count as zero.
template <class Vector>
HWY_INLINE Vector AddBFloat16Dot(Vector a, Vector b, Vector sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}

// Adds the products of four unsigned and four signed bytes to each int32.
template <class Vector>
HWY_INLINE Vector AddByteDot(Vector unsigned_bytes, Vector signed_bytes, Vector sum) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
  return sum;
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
