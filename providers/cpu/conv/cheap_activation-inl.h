// The activations that take an instruction or four, which kernels apply to their sums while those are in registers.

#if defined(FRIT_CONV_CHEAP_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_CONV_CHEAP_ACTIVATION_INL_H
#undef FRIT_CONV_CHEAP_ACTIVATION_INL_H
#else
#define FRIT_CONV_CHEAP_ACTIVATION_INL_H
#endif

#include "providers/cpu/simd/math-inl.h"
#include "src/provider/activation.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Does nothing unless the activation IsCheap.
template <size_t Count>
HWY_INLINE void ActivateCheaply(const Activation& activation, Floats (&sums)[Count]) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  // Volatile, or GCC keeps them in registers all through the loop before this, which needs every one.
  static const volatile float kZero = 0, kOne = 1;
  const float zero = kZero, one = kOne;
  if (activation.kind == Activation::Kind::kRelu) {
#pragma GCC unroll 32
    for (Floats& sum : sums) sum = AtLeast(sum, zero);
  } else if (activation.kind == Activation::Kind::kClip) {
#pragma GCC unroll 32
    for (Floats& sum : sums) sum = AtMost(AtLeast(sum, alpha), beta);
  } else if (activation.kind == Activation::Kind::kHardSwish) {
#pragma GCC unroll 32
    for (Floats& sum : sums) sum = hn::Mul(sum, AtMost(AtLeast(hn::MulAdd(sum, Splat(alpha), Splat(beta)), zero), one));
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
