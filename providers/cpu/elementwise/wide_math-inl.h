// Functions whose vector formula covers most arguments, some by working in double, and leaves the others to the
// standard library. Which formula a lane takes depends on that lane alone.

#if defined(FRIT_ELEMENTWISE_WIDE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_ELEMENTWISE_WIDE_MATH_INL_H
#undef FRIT_ELEMENTWISE_WIDE_MATH_INL_H
#else
#define FRIT_ELEMENTWISE_WIDE_MATH_INL_H
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "providers/cpu/elementwise/map-inl.h"
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using Doubles = VectorOf<double>;
inline constexpr float kLargestFloat = std::numeric_limits<float>::max();

namespace detail {

template <class T, class... More>
HWY_NOINLINE void CallExact(T (*exact)(T, More...), uint64_t covered, const T* x, [[maybe_unused]] const T* y,
                            T* result) {
  for (size_t lane = 0; lane < hn::MaxLanes(kTagOf<T>); ++lane) {
    if ((covered >> lane & 1) == 0) result[lane] = exact(x[lane], static_cast<More>(y[lane])...);
  }
}

template <class T, class Exact>
HWY_INLINE VectorOf<T> Complete(VectorOf<T> result, MaskOf<T> covered, Exact exact, VectorOf<T> x, VectorOf<T> y) {
  const hn::ScalableTag<T> tag;
  if (HWY_LIKELY(hn::AllTrue(tag, covered))) return result;
  HWY_ALIGN T lanes[3][hn::MaxLanes(tag)];
  hn::Store(x, tag, lanes[0]);
  hn::Store(y, tag, lanes[1]);
  hn::Store(result, tag, lanes[2]);
  CallExact(exact, hn::BitsFromMask(tag, covered), lanes[0], lanes[1], lanes[2]);
  return hn::Load(tag, lanes[2]);
}

}  // namespace detail

// Replaces the lanes outside `covered`, which a vector formula gets wrong, with the standard library's answer.
template <class T>
HWY_INLINE VectorOf<T> Complete(VectorOf<T> result, MaskOf<T> covered, T (*exact)(T), VectorOf<T> x) {
  return detail::Complete<T>(result, covered, exact, x, x);
}
HWY_INLINE Floats Complete(Floats result, MaskOf<float> covered, float (*exact)(float, float), Floats x, Floats y) {
  return detail::Complete<float>(result, covered, exact, x, y);
}

// The same for a formula that covers |x| <= limit.
HWY_INLINE Floats CompleteBeyond(float limit, Floats result, float (*exact)(float), Floats x) {
  return Complete<float>(result, hn::Le(hn::Abs(x), Splat(limit)), exact, x);
}

// Applies a function of doubles to each half of its operands, and rounds the results.
template <class Function, class... Operands>
HWY_INLINE Floats InDouble(const Function& function, Operands... x) {
  const hn::ScalableTag<double> wide;
  const hn::Half<FloatTag> half;
  return hn::Combine(kFloats, hn::DemoteTo(half, function(hn::PromoteUpperTo(wide, x)...)),
                     hn::DemoteTo(half, function(hn::PromoteLowerTo(wide, x)...)));
}

template <class T>
HWY_INLINE VectorOf<T> Log(VectorOf<T> x) {
  using Limits = std::numeric_limits<T>;
  const auto is_zero = hn::Eq(x, All<T>(0));
  const auto is_normal = hn::And(hn::Ge(x, All<T>(Limits::min())), hn::Le(x, All<T>(Limits::max())));
  const auto result = hn::IfThenElse(is_zero, All<T>(-Limits::infinity()), hn::Log(kTagOf<T>, x));
  return Complete<T>(result, hn::Or(is_zero, is_normal), std::log, x);
}

inline constexpr double kDoubleExponentRounder = 0x1.8p52 + 1023;

// 2^n, given n + kDoubleExponentRounder.
HWY_INLINE Doubles PowerOfTwo(Doubles rounded) {
  return hn::BitCast(kTagOf<double>, hn::ShiftLeft<52>(hn::BitCast(kTagOf<uint64_t>, rounded)));
}

HWY_INLINE Doubles Exp(Doubles x) {
  return Complete<double>(hn::Exp(kTagOf<double>, x), hn::Le(x, All<double>(706)), std::exp, x);
}

HWY_INLINE Doubles Sigmoid(Doubles x) { return hn::Div(All<double>(1), hn::Add(Exp(hn::Neg(x)), All<double>(1))); }

HWY_INLINE Doubles Silu(Doubles x, float alpha) { return hn::Mul(x, Sigmoid(hn::Mul(x, All<double>(alpha)))); }

// As for floats, with Taylor's series.
HWY_INLINE Doubles Tanh(Doubles x) {
  const Doubles rounder = All<double>(kDoubleExponentRounder);
  const Doubles a = hn::Abs(x);
  const Doubles exponent = hn::Mul(hn::IfThenElse(hn::Gt(a, All<double>(20)), All<double>(20), a), All<double>(-2));
  const Doubles rounded = hn::MulAdd(exponent, All<double>(std::numbers::log2e), rounder);
  const Doubles r = hn::NegMulAdd(hn::Sub(rounded, rounder), All<double>(std::numbers::ln2), exponent);
  const Doubles square = hn::Mul(r, r);
  const Doubles even = Polynomial(square, 1.0 / 479001600, 1.0 / 3628800, 1.0 / 40320, 1.0 / 720, 1.0 / 24, 0.5);
  const Doubles odd =
      Polynomial(square, 1.0 / 6227020800, 1.0 / 39916800, 1.0 / 362880, 1.0 / 5040, 1.0 / 120, 1.0 / 6);
  const Doubles power = PowerOfTwo(rounded);
  const Doubles e = hn::MulAdd(hn::MulAdd(square, hn::MulAdd(odd, r, even), r), power, hn::Sub(power, All<double>(1)));
  return hn::CopySign(hn::Div(e, hn::Add(e, All<double>(2))), x);
}

// The angle in [-pi/2, pi/2] whose sine is the sine, or the cosine, of a >= 0. Pi is taken away in three parts, of
// which the first two fit a float. Their multiples are exact in a fused multiply-add, or in double.
template <bool kCosine, class T>
HWY_INLINE VectorOf<T> ReduceAngle(VectorOf<T> a) {
  const hn::RebindToUnsigned<hn::ScalableTag<T>> words;
  const auto rounder = All<T>(1.5 / std::numeric_limits<T>::epsilon());
  const auto per_pi = All<T>(std::numbers::inv_pi_v<T>);
  const auto rounded = kCosine ? hn::Add(hn::MulAdd(a, per_pi, All<T>(0.5)), rounder) : hn::MulAdd(a, per_pi, rounder);
  auto turns = hn::Sub(rounded, rounder);
  if (kCosine) turns = hn::Sub(turns, All<T>(0.5));
  a = hn::NegMulAdd(turns, All<T>(0x1.921fb6p1), a);
  a = hn::MulAdd(turns, All<T>(0x1.777a5cp-24), a);
  a = hn::MulAdd(turns, All<T>(static_cast<T>(0x1.ee59d9cceba40p-49)), a);
  return hn::Xor(a, hn::BitCast(kTagOf<T>, hn::ShiftLeft<8 * sizeof(T) - 1>(hn::BitCast(words, rounded))));
}

inline constexpr float kLargestAngle = 0x1p28F;

// For |x| <= kLargestAngle. The phases of a vocoder's oscillators run into the millions.
template <bool kCosine>
HWY_INLINE Floats Sinusoid(Floats x) {
  const Floats a = hn::Abs(x);
  const auto is_small = hn::Lt(a, Splat(HWY_NATIVE_FMA ? 0x1p19F : 0));
  Floats r = ReduceAngle<kCosine, float>(a);
  if (HWY_UNLIKELY(!hn::AllTrue(kFloats, is_small))) {
    r = hn::IfThenElse(is_small, r, InDouble([](Doubles v) HWY_ATTR { return ReduceAngle<kCosine, double>(v); }, a));
  }
  const Floats square = hn::Mul(r, r);
  const Floats series = Polynomial(square, 2.5986046e-06F, -0.00019806523F, 0.008333027F, -0.16666658F);
  const Floats result = hn::MulAdd(hn::Mul(square, r), series, r);
  return kCosine ? result : hn::Xor(result, hn::And(x, hn::SignBit(kFloats)));
}

// (m 2^e)^y, for m in [0.707, 1.415]. Both series are Taylor's, cut off at a tenth of a float's last place.
HWY_INLINE Doubles Power(Doubles m, Doubles e, Doubles y) {
  constexpr double kLn2 = std::numbers::ln2;
  constexpr double kTwice = 2 / kLn2;
  const Doubles s = hn::Div(hn::Sub(m, All<double>(1)), hn::Add(m, All<double>(1)));
  const Doubles series = Polynomial(hn::Mul(s, s), kTwice / 11, kTwice / 9, kTwice / 7, kTwice / 5, kTwice / 3, kTwice);
  const Doubles exponent = hn::Clamp(hn::Mul(hn::MulAdd(s, series, e), y), All<double>(-200), All<double>(200));
  const Doubles rounder = All<double>(kDoubleExponentRounder);
  const Doubles rounded = hn::Add(exponent, rounder);
  const Doubles r = hn::Mul(hn::Sub(exponent, hn::Sub(rounded, rounder)), All<double>(kLn2));
  // Even and odd terms apart, as a longer chain would leave the processor waiting.
  const Doubles square = hn::Mul(r, r);
  const Doubles even = Polynomial(square, 1.0 / 720, 1.0 / 24, 0.5, 1.0);
  return hn::Mul(hn::MulAdd(Polynomial(square, 1.0 / 5040, 1.0 / 120, 1.0 / 6, 1.0), r, even), PowerOfTwo(rounded));
}

HWY_INLINE Floats Pow(Floats x, Floats y) {
  const auto squares = hn::Eq(y, Splat(2));
  const auto roots = hn::And(hn::Eq(y, Splat(0.5F)), hn::Ge(x, Splat(0)));
  const auto is_simple = hn::Or(hn::Or(squares, roots), hn::Eq(y, Splat(3)));
  const Floats a = hn::Abs(x);
  Floats simple = hn::Mul(hn::Mul(x, x), hn::IfThenElse(squares, Splat(1), x));
  if (!hn::AllFalse(kFloats, roots)) simple = hn::IfThenElse(roots, hn::Sqrt(a), simple);
  if (hn::AllTrue(kFloats, is_simple)) return simple;

  const hn::ScalableTag<int32_t> words;
  const auto bits = hn::BitCast(words, a);
  const auto e = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(words, Splat(std::numbers::sqrt2_v<float> / 2))));
  const Floats m = hn::BitCast(kFloats, hn::Sub(bits, hn::ShiftLeft<23>(e)));
  Floats result = InDouble([](auto... v) HWY_ATTR { return Power(v...); }, m, hn::ConvertTo(kFloats, e), y);
  const auto vanishes = hn::And(hn::Eq(a, Splat(0)), hn::Gt(y, Splat(0)));
  result = hn::IfThenZeroElse(vanishes, result);
  const auto is_normal = hn::And(hn::Ge(a, Splat(std::numeric_limits<float>::min())), hn::IsFinite(a));
  auto covered = hn::And(hn::Or(is_normal, vanishes), hn::Lt(hn::Abs(y), Splat(0x1p31F)));
  if (!hn::AllFalse(kFloats, hn::IsNegative(x))) {
    // A negative base needs a whole exponent, and an odd one keeps its sign.
    const auto whole = hn::ConvertTo(words, y);
    covered = hn::And(covered, hn::Or(hn::Eq(hn::ConvertTo(kFloats, whole), y), hn::Not(hn::IsNegative(x))));
    result = hn::Or(result, hn::And(x, hn::BitCast(kFloats, hn::ShiftLeft<31>(whole))));
  }
  return Complete(hn::IfThenElse(is_simple, simple, result), hn::Or(is_simple, covered), std::pow, x, y);
}

// Exact, since a quotient of 28 bits times a float fits a double.
HWY_INLINE Floats FMod(Floats x, Floats y) {
  const auto remainder = [](Doubles a, Doubles b) HWY_ATTR { return hn::NegMulAdd(hn::Trunc(hn::Div(a, b)), b, a); };
  const auto covered = hn::And(hn::Lt(hn::Abs(x), hn::Mul(hn::Abs(y), Splat(0x1p28F))), hn::IsFinite(y));
  return Complete(hn::CopySign(InDouble(remainder, x, y), x), covered, std::fmod, x, y);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
