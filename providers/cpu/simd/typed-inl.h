// Whole vectors of any type of element.

#if defined(FRIT_SIMD_TYPED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_SIMD_TYPED_INL_H
#undef FRIT_SIMD_TYPED_INL_H
#else
#define FRIT_SIMD_TYPED_INL_H
#endif

#include <type_traits>

#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

template <class T>
inline constexpr hn::ScalableTag<T> kTagOf;
template <class T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;
template <class T>
using MaskOf = hn::Mask<hn::ScalableTag<T>>;
inline constexpr int64_t kVectorBytes = kLanes * sizeof(float);
template <class T>
inline constexpr int64_t kLanesOf = kVectorBytes / sizeof(T);

template <class T>
HWY_INLINE VectorOf<T> All(std::type_identity_t<T> value) {
  return hn::Set(kTagOf<T>, value);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
