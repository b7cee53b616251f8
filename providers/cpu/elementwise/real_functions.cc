// The vector functions of float32 and float64.

#include "providers/cpu/elementwise/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/elementwise/real_functions.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/elementwise/wide_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE VectorOf<T> Leak(VectorOf<T> x, VectorOf<T> slope) {
  return hn::IfThenElse(hn::Lt(x, All<T>(0)), hn::Mul(x, slope), x);
}

HWY_INLINE Floats Relu(Floats x) { return AtLeast(x, 0); }
HWY_INLINE Doubles Relu(Doubles x) { return hn::IfThenZeroElse(hn::Lt(x, All<double>(0)), x); }

HWY_INLINE Floats Saturate(Floats x) { return AtMost(Relu(x), 1); }
HWY_INLINE Doubles Saturate(Doubles x) { return hn::IfThenElse(hn::Gt(x, All<double>(1)), All<double>(1), Relu(x)); }

template <class T>
HWY_INLINE MaskOf<T> IsInfinity(VectorOf<T> x, bool negative, bool positive) {
  // NaN equals nothing.
  const auto infinity = [](bool wanted) {
    return wanted ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::quiet_NaN();
  };
  return hn::Or(hn::Eq(x, All<T>(-infinity(negative))), hn::Eq(x, All<T>(infinity(positive))));
}

HWY_INLINE Floats Softplus(Floats x) {
  return hn::Add(Relu(x), hn::Log1p(kFloats, ExpOfNonPositive(hn::Neg(hn::Abs(x)))));
}

// tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2).
HWY_INLINE Floats Mish(Floats x) {
  const Floats e = Exp(AtMost(x, 20));
  const Floats n = hn::Mul(e, hn::Add(e, Splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, Splat(2))));
}

// x above zero, and scale * (e^exponent - 1) elsewhere.
HWY_INLINE Floats Elu(Floats x, Floats exponent, float scale) {
  const Floats below = hn::Expm1(kFloats, hn::Clamp(exponent, Splat(-30), Splat(100)));
  return hn::IfThenElse(hn::Le(x, Splat(0)), hn::Mul(below, Splat(scale)), x);
}

HWY_INLINE Floats Cosh(Floats x) {
  const Floats half = hn::Mul(Exp(hn::Abs(x)), Splat(0.5F));
  return hn::Add(half, hn::Div(Splat(0.25F), half));
}

// Takes the sign of the divisor, as in Python.
HWY_INLINE Floats FloorMod(Floats x, Floats y) {
  const Floats r = FMod(x, y);
  const auto wraps = hn::And(hn::Ne(r, Splat(0)), hn::IsNegative(hn::Xor(r, y)));
  return hn::CopySign(hn::IfThenElse(wraps, hn::Add(r, y), r), y);
}

template <class T>
ElementFunction FindArithmetic(std::string_view wanted) {
  FRIT_MAP("Add", 2, hn::Add(a, b))
  FRIT_MAP("Sub", 2, hn::Sub(a, b))
  FRIT_MAP("Mul", 2, hn::Mul(a, b))
  FRIT_MAP("Div", 2, hn::Div(a, b))
  FRIT_MAP("Max", 2, hn::IfThenElse(hn::Or(hn::Ge(a, b), hn::IsNaN(a)), a, b))
  FRIT_MAP("Min", 2, hn::IfThenElse(hn::Or(hn::Le(a, b), hn::IsNaN(a)), a, b))
  FRIT_MAP("Neg", 1, hn::Neg(a))
  FRIT_MAP("Abs", 1, hn::Abs(a))
  FRIT_MAP("Sign", 1, hn::IfThenElse(hn::Gt(hn::Abs(a), All<T>(0)), hn::CopySignToAbs(All<T>(1), a), hn::Abs(a)))
  FRIT_MAP("Floor", 1, hn::Floor(a))
  FRIT_MAP("Ceil", 1, hn::Ceil(a))
  FRIT_MAP("Round", 1, hn::Round(a))
  FRIT_MAP("Sqrt", 1, hn::Sqrt(a))
  FRIT_MAP("Reciprocal", 1, hn::Div(All<T>(1), a))
  FRIT_MAP("Exp", 1, Exp(a))
  FRIT_MAP("Log", 1, Log<T>(a))
  FRIT_PREDICATE("Equal", 2, hn::Eq(a, b))
  FRIT_PREDICATE("Less", 2, hn::Lt(a, b))
  FRIT_PREDICATE("LessOrEqual", 2, hn::Le(a, b))
  FRIT_PREDICATE("IsNaN", 1, hn::IsNaN(a))
  FRIT_PREDICATE("IsInf", 1, IsInfinity<T>(a, p.alpha != 0, p.beta != 0))
  return nullptr;
}

template <class T>
ElementFunction FindActivation(std::string_view wanted) {
  FRIT_MAP("Relu", 1, Relu(a))
  FRIT_MAP("LeakyRelu", 1, Leak<T>(a, All<T>(p.alpha)))
  FRIT_MAP("PRelu", 2, Leak<T>(a, b))
  FRIT_MAP("ThresholdedRelu", 1, hn::IfThenElseZero(hn::Gt(a, All<T>(p.alpha)), a))
  FRIT_MAP("Sigmoid", 1, Sigmoid(a))
  FRIT_MAP("Tanh", 1, Tanh(a))
  FRIT_MAP("Silu", 1, Silu(a, p.alpha))
  FRIT_MAP("HardSigmoid", 1, Saturate(hn::MulAdd(a, All<T>(p.alpha), All<T>(p.beta))))
  FRIT_MAP("HardSwish", 1, hn::Mul(a, Saturate(hn::MulAdd(a, All<T>(T{1} / 6), All<T>(0.5)))))
  FRIT_MAP("Softsign", 1, hn::Div(a, hn::Add(hn::Abs(a), All<T>(1))))
  return nullptr;
}

ElementFunction FindSinglePrecision(std::string_view wanted) {
  using T = float;
  FRIT_MAP("Clip", 1, AtMost(AtLeast(a, p.alpha), p.beta))
  FRIT_MAP("Pow", 2, Pow(a, b))
  FRIT_MAP("FMod", 2, FMod(a, b))
  FRIT_MAP("Mod", 2, FloorMod(a, b))
  FRIT_MAP("Erf", 1, Erf(a))
  FRIT_MAP("Gelu", 1, Gelu(a))
  FRIT_MAP("GeluTanh", 1, GeluTanh(a))
  FRIT_MAP("Softplus", 1, Softplus(a))
  FRIT_MAP("Mish", 1, Mish(a))
  FRIT_MAP("Elu", 1, Elu(a, a, p.alpha))
  FRIT_MAP("Celu", 1, Elu(a, hn::Div(a, Splat(p.alpha)), p.alpha))
  FRIT_MAP("Selu", 1, hn::Mul(Elu(a, a, p.alpha), Splat(p.beta)))
  return nullptr;
}

ElementFunction FindTrigonometry(std::string_view wanted) {
  using T = float;
  FRIT_MAP("Sin", 1, CompleteBeyond(kLargestAngle, Sinusoid<false>(a), std::sin, a))
  FRIT_MAP("Cos", 1, CompleteBeyond(kLargestAngle, Sinusoid<true>(a), std::cos, a))
  FRIT_MAP("Tan", 1, CompleteBeyond(kLargestAngle, hn::Div(Sinusoid<false>(a), Sinusoid<true>(a)), std::tan, a))
  FRIT_MAP("Asin", 1, CompleteBeyond(1, hn::Asin(kFloats, a), std::asin, a))
  FRIT_MAP("Acos", 1, CompleteBeyond(1, hn::Acos(kFloats, a), std::acos, a))
  FRIT_MAP("Atan", 1, CompleteBeyond(kLargestFloat, hn::Atan(kFloats, a), std::atan, a))
  FRIT_MAP("Sinh", 1, CompleteBeyond(88, hn::Sinh(kFloats, a), std::sinh, a))
  FRIT_MAP("Cosh", 1, CompleteBeyond(86, Cosh(a), std::cosh, a))
  FRIT_MAP("Asinh", 1, CompleteBeyond(kLargestFloat, hn::Asinh(kFloats, a), std::asinh, a))
  FRIT_MAP("Acosh", 1, Complete<T>(hn::Acosh(kFloats, a), hn::And(hn::Ge(a, Splat(1)), hn::IsFinite(a)), std::acosh, a))
  FRIT_MAP("Atanh", 1, Complete<T>(hn::Atanh(kFloats, a), hn::Lt(hn::Abs(a), Splat(1)), std::atanh, a))
  return nullptr;
}

ElementFunction FindRealFunction(std::string_view name, DataType type) {
  if (type == kFloat32) {
    return FindFirst(name, {FindArithmetic<float>, FindActivation<float>, FindSinglePrecision, FindTrigonometry});
  }
  return type == kFloat64 ? FindFirst(name, {FindArithmetic<double>, FindActivation<double>}) : nullptr;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(FindRealFunction);

ElementFunction FindRealFunction(std::string_view name, DataType type) {
  return HWY_DYNAMIC_DISPATCH(FindRealFunction)(name, type);
}

}  // namespace frit::cpu
#endif
