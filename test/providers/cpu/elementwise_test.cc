#include <gmock/gmock.h>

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

// The float64 kernels are the standard library's functions.
testing::AssertionResult AgreesWithFloat64(const std::string& node, const Inputs& operands) {
  Inputs wide;
  for (const auto& [name, datum] : operands) wide[name] = Check(datum.tensor().To(kFloat64));
  const Tensor actual = Result(node, operands);
  return Close(actual, Check(Result(node, wide).To(actual.dtype())), 2e-5, 1e-7) << " in " << node;
}

const std::vector<double> kAwkward = {0,  -0.0, 1,  -1,   0.5, -0.5,  1.5,  2.5,   -2.5, 2,     3,    1e-6, -7,
                                      20, -20,  90, -110, 1e5, -1e10, 3e38, 1e-40, kInf, -kInf, kNaN, 0.3};

FRIT_SIMD_SUITE(Elementwise);

TEST_P(Elementwise, UnaryFunctionsAgreeWithFloat64) {
  std::vector<double> values = Random({1000}, 1).ToDoubles();
  values.insert(values.end(), kAwkward.begin(), kAwkward.end());
  for (const char* op : {"Neg",
                         "Abs",
                         "Sign",
                         "Floor",
                         "Ceil",
                         "Round",
                         "Sqrt",
                         "Reciprocal",
                         "Exp",
                         "Erf",
                         "Log",
                         "Sin",
                         "Cos",
                         "Tan",
                         "Relu",
                         "LeakyRelu",
                         "ThresholdedRelu",
                         "Sigmoid",
                         "Tanh",
                         "Gelu",
                         "Gelu<approximate = \"tanh\">",
                         "frit.Silu",
                         "HardSigmoid",
                         "HardSwish",
                         "Softplus",
                         "Softsign",
                         "Mish",
                         "Elu",
                         "Selu",
                         "Celu",
                         "IsNaN",
                         "IsInf"}) {
    EXPECT_TRUE(AgreesWithFloat64(StrCat("y = ", op, "(x)"), {{"x", Vector(kFloat32, values)}}));
  }
}

TEST_P(Elementwise, BinaryFunctionsAgreeWithFloat64OnEveryPair) {
  const Tensor row = Vector(kFloat32, kAwkward);
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Mod<fmod = 1>", "Equal", "Less", "Greater",
                         "LessOrEqual", "GreaterOrEqual"}) {
    EXPECT_TRUE(AgreesWithFloat64(StrCat("y = ", op, "(a, b)"), {{"a", row.Reshaped({row.count(), 1})}, {"b", row}}));
  }
}

TEST_P(Elementwise, ExtremaAndClipKeepNaN) {
  const Inputs pair = {{"a", Vector(kFloat32, {kNaN, 1, 2})}, {"b", Vector(kFloat32, {0, kNaN, 3})}};
  EXPECT_TRUE(Close(Result("y = Max(a, b)", pair), Vector(kFloat32, {kNaN, kNaN, 3})));
  EXPECT_TRUE(Close(Result("y = Min(a, b)", pair), Vector(kFloat32, {kNaN, kNaN, 2})));
  const Inputs crossed = {{"x", pair.at("a")}, {"low", Floats({}, {5})}, {"high", Floats({}, {4})}};
  EXPECT_TRUE(Close(Result("y = Clip(x, low, high)", crossed), Vector(kFloat32, {kNaN, 4, 4})));
}

TEST_P(Elementwise, WhereBroadcastsEveryWidth) {
  const Shape cases[][4] = {{{}, {}, {}, {}},
                            {{0, 3}, {3}, {1}, {0, 3}},
                            {{7, 1, 3}, {5, 1}, {3}, {7, 5, 3}},
                            {{3, 1, 700}, {4, 1}, {3, 4, 700}, {3, 4, 700}},
                            {{2, 90, 1}, {2, 1, 300}, {}, {2, 90, 300}}};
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

FRIT_SIMD_SUITE(Reduce);

TEST_P(Reduce, AgreesWithFloat64OverAnyAxes) {
  const std::pair<Shape, std::vector<int64_t>> cases[] = {{{5, 3, 37}, {2}}, {{5, 3, 300}, {0}}, {{5, 3, 1, 7}, {0, 3}},
                                                          {{4, 1, 6}, {1}},  {{3, 0, 2}, {1}},   {{70001}, {0}},
                                                          {{9001, 11}, {0}}};
  for (const char* op : {"ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp"}) {
    for (const auto& [shape, axes] : cases) {
      const Inputs operands = {{"x", Random(shape, 1)}, {"axes", Tensor::Vector<int64_t>(axes)}};
      EXPECT_TRUE(MatchesFloat64(StrCat("y = ", op, "(x, axes)"), operands)) << op << ToString(shape);
    }
  }
}

TEST_P(Reduce, LongSumsCountEveryElementAndKeepTheirAccuracy) {
  const Tensor x = Floats({300001, 3}, std::vector<double>(900003, 0.1));
  EXPECT_TRUE(Close(Result("y = ReduceSum(x)", {{"x", x}}), Floats({1, 1}, {90000.3}), 1e-6));
  EXPECT_TRUE(Close(Result("y = ReduceSum(x, axes)", {{"x", x}, {"axes", Ints({1}, {0})}}),
                    Floats({1, 3}, {30000.1, 30000.1, 30000.1}), 1e-6));
}

TEST_P(Reduce, NaNIsTheExtremeElement) {
  const Tensor x = Floats({2, 3}, {1, kNaN, 3, 4, 5, kInf});
  EXPECT_TRUE(Close(Result("y = ReduceMax(x, a)", {{"x", x}, {"a", Ints({1}, {1})}}), Floats({2, 1}, {kNaN, kInf})));
  EXPECT_TRUE(Close(Result("y = ReduceMin(x, a)", {{"x", x}, {"a", Ints({1}, {0})}}), Floats({1, 3}, {1, kNaN, 3})));
  EXPECT_EQ(Result("y = ArgMax<axis = 1>(x)", {{"x", x}}), Ints({2, 1}, {1, 2}));
}

TEST(ReduceMax, OfNothingIsTheLowestValueOfItsType) {
  EXPECT_EQ(Result("y = ReduceMax(x)", {{"x", Vector(kInt32, {})}}), Vector(kInt32, {-0x1p31}));
}

}  // namespace
}  // namespace frit::test
