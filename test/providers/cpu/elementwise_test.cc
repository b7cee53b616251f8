#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "src/base/broadcast_offset.h"
#include "src/base/tiny_float.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

Tensor Result(std::string_view node, const Inputs& operands) {
  return Outputs(SingleNodeModel(node, operands), operands)[0];
}

Tensor Vector(DataType dtype, const std::vector<double>& values) {
  return Make(dtype, {static_cast<int64_t>(values.size())}, values);
}

// Holds a node of `a`, and perhaps `b`, to a formula in double, in both precisions.
template <class Formula>
void ExpectFormula(std::string_view op, const std::vector<double>& a, const std::vector<double>& b, Formula formula,
                   double float_error = 6e-7) {
  for (const DataType dtype : {kFloat32, kFloat64}) {
    Inputs operands = {{"a", Vector(dtype, a).Reshaped({std::ssize(a), 1})}};
    if (!b.empty()) operands["b"] = Vector(dtype, b);
    const std::vector<double> ys = b.empty() ? std::vector<double>{0} : operands["b"].tensor().ToDoubles();
    std::vector<double> expected;
    for (const double x : operands["a"].tensor().ToDoubles()) {
      for (const double y : ys) expected.push_back(formula(x, y));
    }
    const Tensor actual = Result(StrCat("y = ", op, b.empty() ? "(a)" : "(a, b)"), operands);
    const bool is_single = dtype == kFloat32;
    EXPECT_TRUE(Close(actual, Make(actual.dtype(), actual.shape(), expected),
                      is_single ? float_error : 1e-8 * float_error, is_single ? 1e-35 : 1e-300))
        << op << " in " << Name(dtype);
  }
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

constexpr DataType kIntegers[] = {kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64};

const std::vector<double> kAwkward = {0,  -0.0, 1,  -1,   0.5, -0.5,  1.5,  2.5,   -2.5, 2,     3,    1e-6, -7,
                                      20, -20,  90, -110, 1e5, -1e10, 3e38, 1e-40, kInf, -kInf, kNaN, 0.3};

FRIT_SIMD_SUITE(Elementwise);

#define FRIT_FORMULA(...) (+[](double x, [[maybe_unused]] double y) -> double { return __VA_ARGS__; })

TEST_P(Elementwise, UnaryFunctionsFollowTheirFormulas) {
  std::vector<double> values = Random({300}, 1).ToDoubles();
  values.insert(values.end(), kAwkward.begin(), kAwkward.end());
  const auto expect = [&](std::string_view op, auto formula, double error = 6e-7) {
    ExpectFormula(op, values, {}, formula, error);
  };
  const std::pair<const char*, double (*)(double)> standard[] = {
      {"Abs", std::fabs},    {"Floor", std::floor}, {"Ceil", std::ceil},   {"Round", std::nearbyint},
      {"Sqrt", std::sqrt},   {"Exp", std::exp},     {"Erf", std::erf},     {"Log", std::log},
      {"Sin", std::sin},     {"Cos", std::cos},     {"Tan", std::tan},     {"Asin", std::asin},
      {"Acos", std::acos},   {"Atan", std::atan},   {"Sinh", std::sinh},   {"Cosh", std::cosh},
      {"Tanh", std::tanh},   {"Asinh", std::asinh}, {"Acosh", std::acosh}, {"Atanh", std::atanh},
      {"Sigmoid", Logistic}, {"Softplus", Softplus}};
  for (const auto& entry : standard) expect(entry.first, [&](double x, double /*y*/) { return entry.second(x); });
  expect("Neg", FRIT_FORMULA(-x));
  expect("Sign", FRIT_FORMULA(x > 0 ? 1 : x < 0 ? -1 : x));
  expect("Reciprocal", FRIT_FORMULA(1 / x));
  expect("Relu", FRIT_FORMULA(x < 0 ? 0 : x));
  expect("LeakyRelu<alpha = 0.25>", FRIT_FORMULA(x < 0 ? x / 4 : x));
  expect("ThresholdedRelu", FRIT_FORMULA(x > 1 ? x : 0));
  expect("Gelu", FRIT_FORMULA(x / 2 * std::erfc(-x / std::sqrt(2))), 2e-5);
  expect("Gelu<approximate = \"tanh\">", FRIT_FORMULA(x * Logistic(std::sqrt(8 / M_PI) * (x + 0.044715 * x * x * x))),
         2e-5);
  expect("frit.Silu<alpha = 2.0>", FRIT_FORMULA(x * Logistic(2 * x)));
  expect("HardSigmoid<alpha = 0.25>", FRIT_FORMULA(std::clamp(x / 4 + 0.5, 0.0, 1.0)));
  expect("HardSwish", FRIT_FORMULA(x * std::clamp(x / 6 + 0.5, 0.0, 1.0)), 2e-5);
  expect("Softsign", FRIT_FORMULA(x / (1 + std::abs(x))));
  expect("Mish", FRIT_FORMULA(x * std::tanh(Softplus(x))));
  expect("Elu", FRIT_FORMULA(x > 0 ? x : std::expm1(x)));
  expect("Selu<alpha = 2.0, gamma = 3.0>", FRIT_FORMULA(3 * (x > 0 ? x : 2 * std::expm1(x))));
  expect("Celu<alpha = 2.0>", FRIT_FORMULA(x > 0 ? x : 2 * std::expm1(x / 2)));
  expect("IsNaN", FRIT_FORMULA(std::isnan(x)));
  expect("IsInf", FRIT_FORMULA(std::isinf(x)));
  expect("IsInf<detect_negative = 0>", FRIT_FORMULA(x == kInf));
}

TEST_P(Elementwise, BinaryFunctionsFollowTheirFormulasOnEveryPair) {
  const auto expect = [](std::string_view op, auto formula, double error = 0) {
    ExpectFormula(op, kAwkward, kAwkward, formula, error);
  };
  expect("Add", FRIT_FORMULA(x + y));
  expect("Sub", FRIT_FORMULA(x - y));
  expect("Mul", FRIT_FORMULA(x * y));
  expect("Div", FRIT_FORMULA(x / y));
  expect("Pow", FRIT_FORMULA(std::pow(x, y)), 1.2e-7);
  expect("Max", FRIT_FORMULA(x >= y || std::isnan(x) ? x : y));
  expect("Min", FRIT_FORMULA(x <= y || std::isnan(x) ? x : y));
  expect("Mod<fmod = 1>", FRIT_FORMULA(std::fmod(x, y)));
  expect("Mod", FRIT_FORMULA(std::fmod(x, y) + (std::fmod(x, y) != 0 && (x > 0) != (y > 0) ? y : 0)));
  expect("Equal", FRIT_FORMULA(x == y));
  expect("Less", FRIT_FORMULA(x < y));
  expect("Greater", FRIT_FORMULA(x > y));
  expect("LessOrEqual", FRIT_FORMULA(x <= y));
  expect("GreaterOrEqual", FRIT_FORMULA(x >= y));
}

TEST_P(Elementwise, PowIsWithinOneUlp) {
  std::vector<double> bases;
  for (int i = -100; i <= 100; ++i) bases.insert(bases.end(), {std::pow(2.37, i), 1 + i * 0.004});
  ExpectFormula("Pow", bases, {0.3, -0.75, 1, 4, 11.5, -200}, FRIT_FORMULA(std::pow(x, y)), 1.2e-7);
}

// Near a zero, every bit of the result comes from the reduction of the angle.
TEST_P(Elementwise, SinusoidsOfLargePhasesKeepTheirRelativeAccuracy) {
  std::vector<double> phases;
  for (int64_t quarters = 1; quarters < 1'000'000'000; quarters += CeilDiv(3 * quarters, 100))
    phases.push_back(static_cast<double>(quarters) * M_PI / 2);
  ExpectFormula("Sin", phases, {}, FRIT_FORMULA(std::sin(x)), 2.4e-7);
  ExpectFormula("Cos", phases, {}, FRIT_FORMULA(std::cos(x)), 2.4e-7);
  EXPECT_EQ(Result("y = Cos(x)", {{"x", Vector(kFloat32, {0, M_PI})}}), Vector(kFloat32, {1, -1}));
}

#undef FRIT_FORMULA

// The formulas are of 128-bit integers, whose low bits every type keeps.
#define FRIT_FORMULA(...) \
  [](__int128 x, [[maybe_unused]] __int128 y, [[maybe_unused]] int bits) -> __int128 { return __VA_ARGS__; }

TEST_P(Elementwise, IntegersOfEveryWidthFollowTheirFormulas) {
  using Formula = __int128 (*)(__int128, __int128, int);
  const std::pair<std::string_view, Formula> formulas[] = {
      {"Add(a, b)", FRIT_FORMULA(x + y)},
      {"Sub(a, b)", FRIT_FORMULA(x - y)},
      {"Mul(a, b)", FRIT_FORMULA(static_cast<uint64_t>(x) * static_cast<uint64_t>(y))},
      {"Div(a, b)", FRIT_FORMULA(y == 0 ? 0 : x / y)},
      {"Mod<fmod = 1>(a, b)", FRIT_FORMULA(y == 0 ? 0 : x % y)},
      {"Mod(a, b)", FRIT_FORMULA(y == 0 ? 0 : (x % y + y) % y)},
      {"Max(a, b)", FRIT_FORMULA(std::max(x, y))},
      {"Min(a, b)", FRIT_FORMULA(std::min(x, y))},
      {"Equal(a, b)", FRIT_FORMULA(x == y)},
      {"Less(a, b)", FRIT_FORMULA(x < y)},
      {"GreaterOrEqual(a, b)", FRIT_FORMULA(x >= y)},
      {"BitwiseAnd(a, b)", FRIT_FORMULA(x & y)},
      {"BitwiseOr(a, b)", FRIT_FORMULA(x | y)},
      {"BitwiseXor(a, b)", FRIT_FORMULA(x ^ y)},
      {"BitShift<direction = \"LEFT\">(a, b)", FRIT_FORMULA(y < 0 || y >= bits ? 0 : static_cast<uint64_t>(x) << y)},
      {"BitShift<direction = \"RIGHT\">(a, b)", FRIT_FORMULA(x >> (y < 0 || y >= bits ? bits : y))},
      {"BitwiseNot(a)", FRIT_FORMULA(~x)},
      {"Abs(a)", FRIT_FORMULA(x < 0 ? -x : x)},
      {"Sign(a)", FRIT_FORMULA((x > 0) - (x < 0))}};
  for (const DataType dtype : kIntegers) {
    const int bits = StoredBits(dtype);
    const int64_t top = kLowest >> (64 - bits);
    const int64_t edges[] = {0, 1, -1, 2, 7, -7, 100, bits - 1, bits, top, ~top};
    std::vector<int64_t> xs, ys;
    for (const int64_t x : edges) {
      xs.insert(xs.end(), std::size(edges), x);
      ys.insert(ys.end(), std::begin(edges), std::end(edges));
    }
    const Tensor a = Check(Tensor::Vector<int64_t>(xs).To(dtype)), b = Check(Tensor::Vector<int64_t>(ys).To(dtype));
    const auto exact = [&](int64_t x) -> __int128 {
      return kSignedTypes.contains(dtype) ? __int128{x}
                                          : __int128{static_cast<uint64_t>(x) << (64 - bits) >> (64 - bits)};
    };
    for (const auto& [node, formula] : formulas) {
      std::vector<int64_t> expected(xs.size());
      for (size_t i = 0; i < xs.size(); ++i)
        expected[i] = static_cast<int64_t>(formula(exact(xs[i]), exact(ys[i]), bits));
      const Tensor actual = Result(StrCat("y = ", node), {{"a", a}, {"b", b}});
      EXPECT_EQ(actual, Check(Tensor::Vector<int64_t>(expected).To(actual.dtype()))) << node << " in " << Name(dtype);
    }
  }
}

#undef FRIT_FORMULA

TEST_P(Elementwise, EveryCastIsTheScalarConversion) {
  std::vector<double> reals = {255.9,  256,    -129.5,  65536,  0x1p31, -0x1p31,
                               0x1p32, 0x1p63, -0x1p63, 0x1p64, 1e300,  1e-300};
  std::vector<int64_t> integers = {kLowest, kHighest, (int64_t{1} << 60) + (int64_t{1} << 36) + 1, (1 << 24) + 1};
  reals.insert(reals.end(), kAwkward.begin(), kAwkward.end());
  for (int shift = 0; shift < 63; ++shift) integers.insert(integers.end(), {kHighest >> shift, kLowest >> shift});
  for (int i = 0; i < 40; ++i) reals.push_back(std::pow(-3.1, i));
  std::vector<DataType> types = {kFloat32, kFloat64, kFloat16, kBFloat16, kBool};
  types.insert(types.end(), std::begin(kIntegers), std::end(kIntegers));
  for (const DataType from : types) {
    const Tensor x =
        kFloatTypes.contains(from) ? Vector(from, reals) : Check(Tensor::Vector<int64_t>(integers).To(from));
    std::string results, nodes;
    for (const DataType to : types) {
      absl::StrAppend(&results, results.empty() ? "y" : ", y", static_cast<int>(to));
      absl::StrAppend(&nodes, " y", static_cast<int>(to), " = Cast<to = ", static_cast<int>(to), ">(x)");
    }
    const std::string_view name = from == kFloat32 ? "float" : from == kFloat64 ? "double" : Name(from);
    const std::vector<Tensor> ys = Outputs(StrCat("g (", name, "[N] x) => (", results, ") {", nodes, " }"), {{"x", x}});
    for (size_t i = 0; i < types.size(); ++i) {
      EXPECT_TRUE(Close(ys[i], Check(x.To(types[i])), 0, 0)) << Name(from) << " to " << Name(types[i]);
    }
  }
}

TEST_P(Elementwise, ExtremaAndClipKeepNaN) {
  const Inputs pair = {{"a", Vector(kFloat32, {kNaN, 1, 2})}, {"b", Vector(kFloat32, {0, kNaN, 3})}};
  EXPECT_TRUE(Close(Result("y = Max(a, b)", pair), Vector(kFloat32, {kNaN, kNaN, 3})));
  EXPECT_TRUE(Close(Result("y = Min(a, b)", pair), Vector(kFloat32, {kNaN, kNaN, 2})));
  const Inputs crossed = {{"x", pair.at("a")}, {"low", Floats({}, {5})}, {"high", Floats({}, {4})}};
  EXPECT_TRUE(Close(Result("y = Clip(x, low, high)", crossed), Vector(kFloat32, {kNaN, 4, 4})));
  const auto fixed = [&](std::string_view operands) {
    return Outputs(StrCat("g (float[3] x) => (y) <float low = {5}, float high = {1.5}> { y = Clip(", operands, ") }"),
                   {{"x", pair.at("a")}})[0];
  };
  EXPECT_TRUE(Close(fixed("x, low, high"), Vector(kFloat32, {kNaN, 1.5, 1.5})));
  EXPECT_TRUE(Close(fixed("x, , high"), Vector(kFloat32, {kNaN, 1, 1.5})));
}

TEST_P(Elementwise, WhereBroadcastsEveryWidth) {
  const Shape cases[][4] = {{{}, {}, {}, {}},
                            {{0, 3}, {3}, {1}, {0, 3}},
                            {{7, 1, 3}, {5, 1}, {3}, {7, 5, 3}},
                            {{3, 1, 700}, {4, 1}, {3, 4, 700}, {3, 4, 700}},
                            {{2, 9, 1}, {2, 1, 300}, {}, {2, 9, 300}},
                            {{3, 1, 2}, {701, 2}, {3, 701, 1}, {3, 701, 2}},
                            {{2, 1, 1101}, {2, 2, 1}, {1101}, {2, 2, 1101}},
                            {{2, 23, 1, 20}, {3, 1}, {23, 3, 20}, {2, 23, 3, 20}}};
  for (const DataType dtype : {kInt8, kFloat16, kFloat32, kInt64}) {
    for (const auto& [condition, x, z, shape] : cases) {
      const Tensor operands[] = {RandomInts(condition, 0, 1, 1, kBool), RandomInts(x, 0, 99, 2, dtype),
                                 RandomInts(z, -99, 0, 3, dtype)};
      std::vector<std::vector<double>> spread(3);
      for (int n = 0; n < 3; ++n) {
        const std::vector<double> values = operands[n].ToDoubles();
        const Shape strides = BroadcastStrides(operands[n].shape(), shape.size());
        for (int64_t i = 0; i < ElementCount(shape); ++i)
          spread[n].push_back(values[BroadcastOffset(i, shape, strides)]);
      }
      for (size_t i = 0; i < spread[0].size(); ++i) spread[0][i] = spread[spread[0][i] != 0 ? 1 : 2][i];
      EXPECT_EQ(Result("y = Where(c, x, z)", {{"c", operands[0]}, {"x", operands[1]}, {"z", operands[2]}}),
                Make(dtype, shape, spread[0]));
    }
  }
}

TEST_P(Elementwise, CastsRoundAsTheScalarConversionDoes) {
  std::vector<double> values = Random({100}, 1).ToDoubles();
  values.insert(values.end(), {65504, 65520, 6e-8, 1 + 0x1p-11, 1 + 0x1p-8, 1 + 0x3p-8, 3.4e38, kInf, -kInf, kNaN});
  const Tensor x = Vector(kFloat32, values);
  for (const DataType half : {kFloat16, kBFloat16}) {
    const Tensor expected = Check(x.To(half));
    EXPECT_TRUE(Close(Result(StrCat("y = Cast<to = ", static_cast<int>(half), ">(x)"), {{"x", x}}), expected, 0, 0));
    EXPECT_TRUE(Close(Result("y = Cast<to = 1>(x)", {{"x", expected}}), Check(expected.To(kFloat32)), 0, 0));
  }
  EXPECT_EQ(Result("y = Cast<to = 3>(x)", {{"x", Vector(kFloat32, {-128, -1.9, 127.5})}}),
            Vector(kInt8, {-128, -1, 127}));
}

TEST(IntegerArithmetic, DivisionNeverTraps) {
  const Inputs wide = {{"a", Ints({4}, {kLowest, 7, -7, kHighest})}, {"b", Ints({4}, {-1, 0, 2, -2})}};
  EXPECT_EQ(Result("y = Div(a, b)", wide), Ints({4}, {kLowest, 0, -3, -(kHighest / 2)}));
  EXPECT_EQ(Result("y = Mod(a, b)", wide), Ints({4}, {0, 0, 1, -1}));
  EXPECT_EQ(Result("y = Mod<fmod = 1>(a, b)", wide), Ints({4}, {0, 0, -1, 1}));
  const Inputs narrow = {{"a", Vector(kInt32, {-0x1p31, 1})}, {"b", Vector(kInt32, {-1, 0})}};
  EXPECT_EQ(Result("y = Div(a, b)", narrow), Vector(kInt32, {-0x1p31, 0}));
}

TEST(IntegerArithmetic, IsExactAndWraps) {
  EXPECT_EQ(Result("y = Pow(a, b)", {{"a", Ints({3}, {3, -1, 2})}, {"b", Ints({3}, {39, -3, -1})}}),
            Ints({3}, {4052555153018976267, -1, 0}));
  const Inputs bytes = {{"a", Vector(kUint8, {200, 1})}, {"b", Vector(kUint8, {100, 7})}};
  EXPECT_EQ(Result("y = Add(a, b)", bytes), Vector(kUint8, {44, 8}));
  EXPECT_EQ(Result("y = BitShift<direction = \"LEFT\">(a, b)", bytes), Vector(kUint8, {0, 128}));
}

TEST(Cast, ReadsBackTheTextThatItWrites) {
  for (const Tensor& x : {Vector(kFloat32, {0.1, -3e20, kInf, kNaN}), Ints({2}, {kLowest, kHighest - 1})}) {
    const Tensor text = Result("y = Cast<to = 8>(x)", {{"x", x}});
    EXPECT_TRUE(Close(Result(StrCat("y = Cast<to = ", static_cast<int>(x.dtype()), ">(x)"), {{"x", text}}), x, 0, 0));
  }
}

TEST(Cast, NamesTextThatIsNoNumber) {
  EXPECT_THAT(Failure("g (string[1] x) => (y) { y = Cast<to = 1>(x) }", {{"x", Tensor::Vector<std::string>({"1,5"})}}),
              testing::HasSubstr("cannot cast '1,5' to float32"));
}

TEST(BitCast, GivesOnlyValidBools) {
  EXPECT_EQ(Result("y = BitCast<to = 9>(x)", {{"x", Vector(kUint8, {0, 1, 2})}}), Vector(kBool, {0, 1, 1}));
}

TEST(TinyFloat, EveryNumberSurvivesARoundTrip) {
  for (const DataType type : {kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kFloat8E8M0, kFloat4E2M1}) {
    for (int bits = 0; bits < 1 << StoredBits(type); ++bits) {
      const double value = DecodeTinyFloat(type, bits);
      if (std::isnan(value)) continue;
      EXPECT_EQ(EncodeTinyFloat(type, value, /*saturate=*/false, RoundMode::kUp), bits) << Name(type);
    }
  }
}

}  // namespace
}  // namespace frit::test
