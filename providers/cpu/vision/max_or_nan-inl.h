#if defined(FRIT_VISION_MAX_OR_NAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_VISION_MAX_OR_NAN_INL_H
#undef FRIT_VISION_MAX_OR_NAN_INL_H
#else
#define FRIT_VISION_MAX_OR_NAN_INL_H
#endif

#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// A lane with all its bits set is a NaN.
template <class Tag>
HWY_INLINE hn::Vec<Tag> MaxOrNaN(Tag tag, hn::Vec<Tag> a, hn::Vec<Tag> b) {
  return hn::Or(hn::Max(a, b), hn::VecFromMask(tag, hn::IsEitherNaN(a, b)));
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
