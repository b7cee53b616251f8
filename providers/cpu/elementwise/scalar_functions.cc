// The functions of 64-bit elements that vectors would not make faster, or only less exact.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "providers/cpu/elementwise/functions.h"

namespace frit::cpu {
namespace {

template <class T, class Expression, int kOperands>
void Map(const ElementBlock& block, const Parameters& parameters) {
  const T* a = block.operand<T>(0);
  const T* b = block.operand<T>(kOperands - 1);
  auto* result = block.result<T>();
  for (int64_t i = 0, count = block.count; i < count; ++i) {
    result[i] = static_cast<T>(Expression()(a[i], b[i], parameters));
  }
}

// An expression of elements a and b of type T.
#define FRIT_FUNCTION(name, operands, ...)                                                        \
  if (wanted == (name)) {                                                                         \
    const auto expression = [](T a, [[maybe_unused]] T b, [[maybe_unused]] const Parameters& p) { \
      return __VA_ARGS__;                                                                         \
    };                                                                                            \
    return Map<T, decltype(expression), operands>;                                                \
  }

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Elu(double x, double exponent, double scale) { return x > 0 ? x : scale * std::expm1(exponent); }

// Takes the sign of the divisor, as in Python.
template <class T>
T FloorRemainder(T remainder, T divisor) {
  return remainder != 0 && (remainder > 0) != (divisor > 0) ? remainder + divisor : remainder;
}

ElementFunction FindReal(std::string_view wanted) {
  using T = double;
  FRIT_FUNCTION("FMod", 2, std::fmod(a, b))
  FRIT_FUNCTION("Mod", 2, std::copysign(FloorRemainder(std::fmod(a, b), b), b))
  FRIT_FUNCTION("Pow", 2, std::pow(a, b))
  FRIT_FUNCTION("Erf", 1, std::erf(a))
  FRIT_FUNCTION("Sin", 1, std::sin(a))
  FRIT_FUNCTION("Cos", 1, std::cos(a))
  FRIT_FUNCTION("Tan", 1, std::tan(a))
  FRIT_FUNCTION("Asin", 1, std::asin(a))
  FRIT_FUNCTION("Acos", 1, std::acos(a))
  FRIT_FUNCTION("Atan", 1, std::atan(a))
  FRIT_FUNCTION("Sinh", 1, std::sinh(a))
  FRIT_FUNCTION("Cosh", 1, std::cosh(a))
  FRIT_FUNCTION("Asinh", 1, std::asinh(a))
  FRIT_FUNCTION("Acosh", 1, std::acosh(a))
  FRIT_FUNCTION("Atanh", 1, std::atanh(a))
  return nullptr;
}

ElementFunction FindActivation(std::string_view wanted) {
  using T = double;
  using std::numbers::sqrt2;
  FRIT_FUNCTION("Gelu", 1, a / 2 * std::erfc(-a / sqrt2))
  FRIT_FUNCTION("GeluTanh", 1, a * Sigmoid(2 * sqrt2 * std::numbers::inv_sqrtpi * (a + 0.044715 * a * a * a)))
  FRIT_FUNCTION("Softplus", 1, Softplus(a))
  FRIT_FUNCTION("Mish", 1, a * std::tanh(Softplus(a)))
  FRIT_FUNCTION("Elu", 1, Elu(a, a, p.alpha))
  FRIT_FUNCTION("Celu", 1, Elu(a, a / p.alpha, p.alpha))
  FRIT_FUNCTION("Selu", 1, Elu(a, a, p.alpha) * p.beta)
  return nullptr;
}

// Integers wrap around, which only unsigned arithmetic is defined to do.
uint64_t Wrapping(int64_t x) { return static_cast<uint64_t>(x); }

int64_t IntegerPow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t factor = Wrapping(base);
  for (uint64_t rest = Wrapping(exponent); rest != 0; rest >>= 1, factor *= factor) {
    if ((rest & 1) != 0) result *= factor;
  }
  return static_cast<int64_t>(result);
}

// A quotient or a remainder by zero is zero, as in NumPy. The divisor -1 is apart because it too can trap.
int64_t Quotient(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? static_cast<int64_t>(-Wrapping(a)) : a / b; }
int64_t Remainder(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

ElementFunction FindSigned(std::string_view wanted) {
  using T = int64_t;
  FRIT_FUNCTION("Div", 2, Quotient(a, b))
  FRIT_FUNCTION("FMod", 2, Remainder(a, b))
  FRIT_FUNCTION("Mod", 2, FloorRemainder(Remainder(a, b), b))
  FRIT_FUNCTION("Pow", 2, IntegerPow(a, b))
  FRIT_FUNCTION("PRelu", 2, Wrapping(a) * Wrapping(a < 0 ? b : 1))
  return nullptr;
}

ElementFunction FindUnsigned(std::string_view wanted) {
  using T = uint64_t;
  FRIT_FUNCTION("Div", 2, b == 0 ? 0 : a / b)
  FRIT_FUNCTION("FMod", 2, b == 0 ? 0 : a % b)
  FRIT_FUNCTION("Mod", 2, b == 0 ? 0 : a % b)
  FRIT_FUNCTION("Abs", 1, a)
  FRIT_FUNCTION("Sign", 1, std::min<T>(a, 1))
  FRIT_FUNCTION("PRelu", 2, a)
  return nullptr;
}

#undef FRIT_FUNCTION

}  // namespace

ElementFunction FindScalarFunction(std::string_view name, DataType type) {
  if (type == kInt64) return FindSigned(name);
  if (type == kUint64) return FindUnsigned(name);
  if (type != kFloat64) return nullptr;
  const ElementFunction function = FindReal(name);
  return function != nullptr ? function : FindActivation(name);
}

}  // namespace frit::cpu
