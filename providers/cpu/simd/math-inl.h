// Transcendental functions of float vectors. Each is within a few ulp, passes NaN on, and has the limits of its
// formula at the infinities. The polynomials are minimax fits of the relative error on the stated ranges.

#if defined(FRIT_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_SIMD_MATH_INL_H
#undef FRIT_SIMD_MATH_INL_H
#else
#define FRIT_SIMD_MATH_INL_H
#endif

#include <numbers>

#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Coefficients run from the highest power to the constant.
template <class Vector, class... Rest>
HWY_INLINE Vector Polynomial(Vector x, hn::TFromV<Vector> highest, Rest... rest) {
  const hn::DFromV<Vector> tag;
  Vector sum = hn::Set(tag, highest);
  ((sum = hn::MulAdd(sum, x, hn::Set(tag, rest))), ...);
  return sum;
}

// These keep a NaN in `x` on every target. The instructions of x86 and WebAssembly do so for their second operand.
inline constexpr bool kKeepsSecondNaN = HWY_ARCH_X86 || HWY_ARCH_WASM;
HWY_INLINE Floats AtMost(Floats x, float limit) {
  return kKeepsSecondNaN ? hn::Min(Splat(limit), x) : hn::IfThenElse(hn::Gt(x, Splat(limit)), Splat(limit), x);
}
HWY_INLINE Floats AtLeast(Floats x, float limit) {
  return kKeepsSecondNaN ? hn::Max(Splat(limit), x) : hn::IfThenElse(hn::Lt(x, Splat(limit)), Splat(limit), x);
}

// Every function below is an exponential, taken apart into a whole power of two and a remainder near one. The power is
// made by shifting n into a float's exponent, which gives zero for -127 and infinity for 128. Moving a constant factor
// from the power into the remainder's coefficients puts either edge wherever a function should vanish, so one clamp
// does the work of a comparison and a mask, and no subnormal number arises to slow the processor down.
namespace detail {

// Adding this rounds a small float to an integer and leaves it, biased like an exponent, in the lowest bits.
inline constexpr float kExponentRounder = 0x1.8p23F + 127;

// 2^n, given n + kExponentRounder, for n in [-126, 127].
HWY_INLINE Floats PowerOfTwo(Floats rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded)));
}

// k e^x / 2^n, where |x - n ln 2| <= 0.347. The first part of ln 2 is short, so its product with n is exact.
HWY_INLINE Floats ExpRemainder(Floats x, Floats n, float k = 1) {
  const Floats r = hn::MulAdd(n, Splat(2.12194440e-4F), hn::MulAdd(n, Splat(-0.693359375F), x));
  return Polynomial(r, k * 0.0013814431F, k * 0.008368797F, k * 0.041668396F, k * 0.1666652F, k * 0.49999994F, k, k);
}

// k (2^f - 1) / f, for |f| <= 0.5.
HWY_INLINE Floats Exp2Slope(Floats f, float k = 1) {
  return Polynomial(f, k * 0.00015383078F, k * 0.0013387398F, k * 0.009618308F, k * 0.055503674F, k * 0.24022649F,
                    k * 0.6931472F);
}

// 1 + e^x, or infinity where its reciprocal could be subnormal.
HWY_INLINE Floats OnePlusExp(Floats x) {
  const Floats rounder = Splat(kExponentRounder + 2);
  x = AtLeast(AtMost(x, 87.3F), -30);
  const Floats rounded = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), rounder);
  return hn::MulAdd(ExpRemainder(x, hn::Sub(rounded, rounder), 0.25F), PowerOfTwo(rounded), Splat(1));
}

}  // namespace detail

// e^x for x <= 0. Results too small to be normal numbers become zero, which also keeps later arithmetic fast.
HWY_INLINE Floats ExpOfNonPositive(Floats x) {
  const Floats rounder = Splat(detail::kExponentRounder - 1);
  x = AtLeast(x, -87.3F);
  const Floats rounded = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), rounder);
  return hn::Mul(detail::ExpRemainder(x, hn::Sub(rounded, rounder), 2), detail::PowerOfTwo(rounded));
}

HWY_INLINE Floats Exp(Floats x) {
  const Floats rounder = Splat(detail::kExponentRounder);
  const Floats log2e = Splat(std::numbers::log2e_v<float>);
  if (HWY_LIKELY(hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), Splat(86))))) {
    const Floats rounded = hn::MulAdd(x, log2e, rounder);
    return hn::Mul(detail::ExpRemainder(x, hn::Sub(rounded, rounder)), detail::PowerOfTwo(rounded));
  }
  const auto vanishes = hn::Lt(x, Splat(-104));
  x = hn::IfThenZeroElse(vanishes, AtMost(x, 89));
  const Floats rounded = hn::MulAdd(x, log2e, rounder);
  const Floats n = hn::Sub(rounded, rounder);
  // 2^n itself may be out of range, so it is applied in two halves.
  const Floats half = hn::MulAdd(n, Splat(0.5F), rounder);
  const Floats scaled = hn::Mul(detail::ExpRemainder(x, n), detail::PowerOfTwo(half));
  return hn::IfThenZeroElse(vanishes, hn::Mul(scaled, detail::PowerOfTwo(hn::Sub(rounded, hn::Sub(half, rounder)))));
}

HWY_INLINE Floats Sigmoid(Floats x) { return hn::Div(Splat(1), detail::OnePlusExp(hn::Neg(x))); }

// -e / (e + 2), where e = exp(-2 |x|) - 1 is formed without cancellation.
HWY_INLINE Floats Tanh(Floats x) {
  const Floats rounder = Splat(detail::kExponentRounder);
  const Floats exponent = AtLeast(hn::Or(hn::Add(x, x), hn::SignBit(kFloats)), -20);
  const Floats rounded = hn::MulAdd(exponent, Splat(std::numbers::log2e_v<float>), rounder);
  const Floats r = hn::NegMulAdd(hn::Sub(rounded, rounder), Splat(std::numbers::ln2_v<float>), exponent);
  const Floats series = Polynomial(r, 0.0013871502F, 0.008366282F, 0.041667428F, 0.16666546F, 0.49999997F);
  const Floats power = detail::PowerOfTwo(rounded);
  const Floats e = hn::MulAdd(hn::MulAdd(hn::Mul(r, r), series, r), power, hn::Sub(power, Splat(1)));
  return hn::CopySign(hn::Div(e, hn::Add(e, Splat(2))), x);
}

// 1 - 2^log2(erfc |x|), likewise without cancellation, so that one polynomial serves all of [0, 4].
HWY_INLINE Floats Erf(Floats x) {
  const Floats rounder = Splat(detail::kExponentRounder);
  const Floats a = AtMost(hn::Abs(x), 4);
  const Floats exponent = hn::Mul(a, Polynomial(a, -5.9753365e-05F, 0.0005573508F, -0.0018281606F, -0.00026511715F,
                                                0.027852211F, -0.14832157F, -0.9184447F, -1.627907F));
  const Floats rounded = hn::Add(exponent, rounder);
  const Floats f = hn::Sub(exponent, hn::Sub(rounded, rounder));
  const Floats power = detail::PowerOfTwo(rounded);
  return hn::CopySignToAbs(hn::NegMulAdd(hn::Mul(power, f), detail::Exp2Slope(f), hn::Sub(Splat(1), power)), x);
}

// x times the normal distribution function. Its tail is computed directly, as 1 + erf would cancel there.
HWY_INLINE Floats Gelu(Floats x) {
  const Floats t = hn::Div(Splat(1), hn::MulAdd(hn::Abs(x), Splat(0.35F), Splat(1)));
  // The tail beyond |x|, over t e^(-x^2 / 2), for |x| <= 13.3.
  const Floats ratio =
      Polynomial(t, 0.045227002F, -0.18670094F, 0.21437897F, 0.006600646F, 0.1439537F, 0.13676225F, 0.13977844F);
  // The density vanishes at 2^-120, before the product of the factors could be subnormal.
  const Floats rounder = Splat(detail::kExponentRounder - 7);
  const Floats exponent = AtLeast(hn::Mul(hn::Mul(x, Splat(-std::numbers::log2e_v<float> / 2)), x), -120);
  const Floats rounded = hn::Add(exponent, rounder);
  const Floats f = hn::Sub(exponent, hn::Sub(rounded, rounder));
  const Floats density = hn::Mul(hn::MulAdd(detail::Exp2Slope(f, 128), f, Splat(128)), detail::PowerOfTwo(rounded));
  const Floats tail = hn::Mul(density, hn::Mul(ratio, t));
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(Splat(1), tail)));
}

// The tanh approximation of Gelu, using (1 + tanh(u)) / 2 = sigmoid(2u).
HWY_INLINE Floats GeluTanh(Floats x) {
  constexpr float kSlope = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return hn::Div(x, detail::OnePlusExp(hn::Mul(x, Polynomial(hn::Mul(x, x), kSlope * 0.044715F, kSlope))));
}

HWY_INLINE Floats Silu(Floats x, float alpha = 1) { return hn::Div(x, detail::OnePlusExp(hn::Mul(x, Splat(-alpha)))); }

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
