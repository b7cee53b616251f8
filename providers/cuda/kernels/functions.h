#pragma once

#include "providers/cuda/kernels/elements.h"

// The arithmetic of elementwise operators, on a few elements at a time. Each function replaces its first operand.
// The branch is outside the loop, so that the elements overlap; for a constant Function it vanishes.
namespace frit::cuda {

FRIT_DEVICE float Sigmoid(float x) { return 1 / (1 + expf(-x)); }
FRIT_DEVICE float Softplus(float x) { return Larger(x, 0.0F) + log1pf(expf(-fabsf(x))); }
FRIT_DEVICE float ClampToUnit(float x) { return Smaller(Larger(x, 0.0F), 1.0F); }

// These keep NaN.
template <class Number>
FRIT_DEVICE Number Minimum(Number a, Number b) {
  return b != b ? b : Smaller(a, b);
}
template <class Number>
FRIT_DEVICE Number Maximum(Number a, Number b) {
  return b != b ? b : Larger(a, b);
}

// Only unsigned integers are defined to wrap around.
FRIT_DEVICE float Wrapping(float x) { return x; }
FRIT_DEVICE uint64_t Wrapping(int64_t x) { return x; }

// One step of a reduction by kAdd, kMul, kMin or kMax.
template <class Number>
FRIT_DEVICE Number Reduced(Operation operation, Number a, Number b) {
  if (operation == Operation::kAdd) return Wrapping(a) + Wrapping(b);
  if (operation == Operation::kMul) return Wrapping(a) * Wrapping(b);
  return operation == Operation::kMin ? Minimum(a, b) : Maximum(a, b);
}

// Turns the remainder of a truncated division into one with the divisor's sign, as in Python.
template <class Number>
FRIT_DEVICE Number FloorRemainder(Number rest, Number divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

FRIT_DEVICE int64_t Remainder(int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; }

template <class Number, int kWidth, class Formula>
FRIT_DEVICE void Map(Number (&a)[kWidth], Formula formula) {
  FRIT_UNROLL
  for (int i = 0; i < kWidth; ++i) a[i] = formula(a[i]);
}

template <class Number, int kWidth, class Formula>
FRIT_DEVICE void Map(Number (&a)[kWidth], const Number (&b)[kWidth], Formula formula) {
  FRIT_UNROLL
  for (int i = 0; i < kWidth; ++i) a[i] = formula(a[i], b[i]);
}

// The functions that may follow a product. Any other leaves `a` alone.
template <int kWidth>
FRIT_DEVICE void ApplyActivation(Function function, float (&a)[kWidth]) {
  switch (function.operation) {
    case Operation::kRelu:
      return Map(a, [](float x) { return x < 0 ? 0 : x; });
    case Operation::kGelu:
      return Map(a, [](float x) { return 0.5F * x * (1 + erff(x * 0.70710678F)); });
    case Operation::kGeluTanh:
      return Map(a, [](float x) { return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x))); });
    case Operation::kSilu:
      return Map(a, [=](float x) { return x * Sigmoid(function.alpha * x); });
    case Operation::kTanh:
      return Map(a, [](float x) { return tanhf(x); });
    case Operation::kSigmoid:
      return Map(a, [](float x) { return Sigmoid(x); });
    case Operation::kLeakyRelu:
      return Map(a, [=](float x) { return x < 0 ? function.alpha * x : x; });
    case Operation::kHardSigmoid:
      return Map(a, [=](float x) { return ClampToUnit(function.alpha * x + function.beta); });
    case Operation::kHardSwish:
      return Map(a, [](float x) { return x * ClampToUnit(x / 6 + 0.5F); });
    case Operation::kClamp:
      return Map(a, [=](float x) {
        return x < function.alpha ? function.alpha : x > function.beta ? function.beta : x;
      });
    default:
      return;
  }
}

template <int kWidth>
FRIT_DEVICE void ApplyUnary(Function function, float (&a)[kWidth]) {
  const float alpha = function.alpha;
  switch (function.operation) {
    case Operation::kRoundToFloat16:
      return Map(a, [](float x) { return ToFloat(FromFloat<Float16>(x)); });
    case Operation::kRoundToBFloat16:
      return Map(a, [](float x) { return ToFloat(FromFloat<BFloat16>(x)); });
    case Operation::kWrapToUint8:
      return Map(a, [](float x) { return static_cast<uint8_t>(ToInteger(x, 0x7fffffff)); });
    case Operation::kWrapToInt8:
      return Map(a, [](float x) { return static_cast<int8_t>(ToInteger(x, 0x7fffffff)); });
    case Operation::kConstant:
      return Map(a, [=](float /*x*/) { return alpha; });
    case Operation::kNeg:
      return Map(a, [](float x) { return -x; });
    case Operation::kAbs:
      return Map(a, [](float x) { return fabsf(x); });
    case Operation::kErf:
      return Map(a, [](float x) { return erff(x); });
    case Operation::kExp:
      return Map(a, [](float x) { return expf(x); });
    case Operation::kLog:
      return Map(a, [](float x) { return logf(x); });
    case Operation::kSqrt:
      return Map(a, [](float x) { return sqrtf(x); });
    case Operation::kReciprocal:
      return Map(a, [](float x) { return 1 / x; });
    case Operation::kSin:
      return Map(a, [](float x) { return sinf(x); });
    case Operation::kCos:
      return Map(a, [](float x) { return cosf(x); });
    case Operation::kTan:
      return Map(a, [](float x) { return tanf(x); });
    case Operation::kAtan:
      return Map(a, [](float x) { return atanf(x); });
    case Operation::kAcos:
      return Map(a, [](float x) { return acosf(x); });
    case Operation::kFloor:
      return Map(a, [](float x) { return floorf(x); });
    case Operation::kCeil:
      return Map(a, [](float x) { return ceilf(x); });
    case Operation::kRound:
      return Map(a, [](float x) { return rintf(x); });
    case Operation::kSoftplus:
      return Map(a, [](float x) { return Softplus(x); });
    case Operation::kSoftsign:
      return Map(a, [](float x) { return x / (1 + fabsf(x)); });
    case Operation::kMish:
      return Map(a, [](float x) { return x * tanhf(Softplus(x)); });
    case Operation::kElu:
      return Map(a, [=](float x) { return x < 0 ? alpha * expm1f(x) : x; });
    case Operation::kSelu:
      return Map(a, [=](float x) { return function.beta * (x < 0 ? alpha * expm1f(x) : x); });
    case Operation::kIsEither:
      return Map(a, [=](float x) { return x == alpha || x == function.beta; });
    default:
      return ApplyActivation(function, a);
  }
}

template <int kWidth>
FRIT_DEVICE void ApplyArithmetic(Function function, float (&a)[kWidth], const float (&b)[kWidth]) {
  switch (function.operation) {
    case Operation::kAdd:
      return Map(a, b, [](float x, float y) { return x + y; });
    case Operation::kSub:
      return Map(a, b, [](float x, float y) { return x - y; });
    case Operation::kMul:
      return Map(a, b, [](float x, float y) { return x * y; });
    case Operation::kDiv:
      return Map(a, b, [](float x, float y) { return x / y; });
    case Operation::kMod:
      return Map(a, b, [](float x, float y) { return copysignf(FloorRemainder(fmodf(x, y), y), y); });
    case Operation::kFMod:
      return Map(a, b, [](float x, float y) { return fmodf(x, y); });
    case Operation::kPow:
      return Map(a, b, [](float x, float y) { return y == 2 ? x * x : powf(x, y); });
    case Operation::kPRelu:
      return Map(a, b, [](float x, float y) { return x < 0 ? x * y : x; });
    default:
      return ApplyUnary(function, a);
  }
}

// Wraps around on overflow. Division by zero gives zero.
template <int kWidth>
FRIT_DEVICE void ApplyArithmetic(Function function, int64_t (&a)[kWidth], const int64_t (&b)[kWidth]) {
  switch (function.operation) {
    case Operation::kAdd:
      return Map(a, b, [](uint64_t x, uint64_t y) { return x + y; });
    case Operation::kSub:
      return Map(a, b, [](uint64_t x, uint64_t y) { return x - y; });
    case Operation::kMul:
      return Map(a, b, [](uint64_t x, uint64_t y) { return x * y; });
    case Operation::kDiv:
      return Map(a, b, [](int64_t x, int64_t y) -> uint64_t { return y == 0 || y == -1 ? uint64_t(x) * y : x / y; });
    case Operation::kMod:
      return Map(a, b, [](int64_t x, int64_t y) { return FloorRemainder(Remainder(x, y), y); });
    case Operation::kFMod:
      return Map(a, b, [](int64_t x, int64_t y) { return Remainder(x, y); });
    case Operation::kBitwiseAnd:
      return Map(a, b, [](int64_t x, int64_t y) { return x & y; });
    case Operation::kBitwiseOr:
      return Map(a, b, [](int64_t x, int64_t y) { return x | y; });
    case Operation::kBitwiseXor:
      return Map(a, b, [](int64_t x, int64_t y) { return x ^ y; });
    case Operation::kBitwiseNot:
      return Map(a, [](int64_t x) { return ~x; });
    case Operation::kNeg:
      return Map(a, [](uint64_t x) { return 0 - x; });
    case Operation::kAbs:
      return Map(a, [](int64_t x) -> uint64_t { return x < 0 ? 0 - uint64_t(x) : x; });
    default:
      return;
  }
}

// Truth values are 0 and 1.
template <class Number, int kWidth>
FRIT_DEVICE void Apply(Function function, Number (&a)[kWidth], const Number (&b)[kWidth], const Number (&c)[kWidth]) {
  switch (function.operation) {
    case Operation::kMin:
      return Map(a, b, [](Number x, Number y) { return Minimum(x, y); });
    case Operation::kMax:
      return Map(a, b, [](Number x, Number y) { return Maximum(x, y); });
    case Operation::kClip:
      Map(a, b, [](Number x, Number low) { return Larger(x, low); });
      return Map(a, c, [](Number x, Number high) { return Smaller(x, high); });
    case Operation::kSign:
      return Map(a, [](Number x) -> Number { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case Operation::kEqual:
      return Map(a, b, [](Number x, Number y) { return x == y; });
    case Operation::kLess:
      return Map(a, b, [](Number x, Number y) { return x < y; });
    case Operation::kLessOrEqual:
      return Map(a, b, [](Number x, Number y) { return x <= y; });
    case Operation::kGreater:
      return Map(a, b, [](Number x, Number y) { return x > y; });
    case Operation::kGreaterOrEqual:
      return Map(a, b, [](Number x, Number y) { return x >= y; });
    case Operation::kAnd:
      return Map(a, b, [](Number x, Number y) { return x != 0 && y != 0; });
    case Operation::kOr:
      return Map(a, b, [](Number x, Number y) { return x != 0 || y != 0; });
    case Operation::kXor:
      return Map(a, b, [](Number x, Number y) { return (x != 0) != (y != 0); });
    case Operation::kNot:
      return Map(a, [](Number x) { return x == 0; });
    case Operation::kIsNaN:
      return Map(a, [](Number x) { return x != x; });
    case Operation::kWhere:
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) a[i] = a[i] != 0 ? b[i] : c[i];
      return;
    default:
      return ApplyArithmetic(function, a, b);
  }
}

template <int kWidth>
FRIT_DEVICE void ApplyStep(Function function, const float (&a)[kWidth], const float (&b)[kWidth],
                           const float (&c)[kWidth], float (&result)[kWidth]) {
  FRIT_UNROLL
  for (int i = 0; i < kWidth; ++i) result[i] = a[i];
  Apply(function, result, b, c);
}

}  // namespace frit::cuda
