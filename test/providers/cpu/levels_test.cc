#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

// The kernels on levels give the very bits of the unfused graph, with scales that round.
namespace frit::test {
namespace {

int Lowest(DataType dtype) { return dtype == kInt8 ? -128 : 0; }

Tensor Bytes(const Shape& shape, DataType dtype, int seed) {
  return RandomInts(shape, Lowest(dtype), Lowest(dtype) + 255, seed, dtype);
}

// Every level, and then a part of a vector.
Tensor AllLevels(DataType dtype) {
  std::vector<double> levels(256 + 37, Lowest(dtype) + 200);
  std::iota(levels.begin(), levels.begin() + 256, Lowest(dtype));
  return Make(dtype, {std::ssize(levels)}, levels);
}

// The nodes may use the scales s1 to s3 and the zero points z1 and z2 of `dtype`, and `flipped` of the other type.
void ExpectExact(std::string_view nodes, const Inputs& fed, DataType dtype, std::string_view op, Inputs weights = {}) {
  const DataType other = dtype == kInt8 ? kUint8 : kInt8;
  weights.insert({{"s1", Floats({}, {0.03})},
                  {"s2", Floats({}, {0.01})},
                  {"s3", Floats({1}, {0.02})},
                  {"three", Floats({}, {3})},
                  {"z1", Make(dtype, {}, {Lowest(dtype) + 121.0})},
                  {"z2", Make(dtype, {}, {Lowest(dtype) + 14.0})},
                  {"flipped", Make(other, {}, {Lowest(other) + 90.0})}});
  const Network network(nodes, fed, weights, {.threads = 3});
  EXPECT_EQ(network.Nodes(op), 1) << nodes;
  if (op != "frit.Elementwise") {
    EXPECT_EQ(network.Nodes("frit.Elementwise"), 0) << nodes;
  }
  EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, weights, Unfused()).Run(), 0, 0)) << nodes;
}

FRIT_SIMD_SUITE(Levels);

TEST_P(Levels, AFunctionOfOneByteIsATable) {
  for (const DataType dtype : {kUint8, kInt8}) {
    for (const char* rest : {"y = QuantizeLinear(a, s2, flipped)", "t = Tanh(a) y = QuantizeLinear(t, s2, z1)",
                             "y = com.microsoft.QLinearLeakyRelu<alpha = 0.2>(x, s1, z1, s3, z2)",
                             R"(g = com.microsoft.QLinearSigmoid(x, s1, z1, s2, z2)
             y = com.microsoft.QLinearMul(x, s1, z1, g, s2, z2, s3, z2))",
                             R"(p = Add(a, three)  pq = QuantizeLinear(p, s1, z2)  pd = DequantizeLinear(pq, s1, z2)
             c = Relu(pd)  cq = QuantizeLinear(c, s3)  cd = DequantizeLinear(cq, s3)
             m = Mul(a, cd)  mq = QuantizeLinear(m, s1, z1)  md = DequantizeLinear(mq, s1, z1)
             d = Div(md, three)  y = QuantizeLinear(d, s2, z1))"}) {
      ExpectExact(StrCat("a = DequantizeLinear(x, s1, z1) ", rest), {{"x", AllLevels(dtype)}}, dtype, "cpu.Lookup");
    }
  }
}

TEST_P(Levels, ArithmeticRepeatsAnOperand) {
  const Shape shape = {2, 61, 37};
  for (const DataType dtype : {kUint8, kInt8}) {
    for (const Shape& other : {Shape{2, 1, 37}, {37}, {2, 61, 1}, {2, 1, 1}}) {
      for (const char* step : {"c = Mul(b, a)", "c = Sub(a, b)", "s = Add(a, b) c = Relu(s)"}) {
        ExpectExact(StrCat("a = DequantizeLinear(x, s1, z1) b = DequantizeLinear(g, s2, z2) ", step,
                           " y = QuantizeLinear(c, s3, flipped)"),
                    {{"x", Bytes(shape, dtype, 1)}, {"g", Bytes(other, dtype, 2)}}, dtype, "cpu.QuantizedArithmetic");
      }
    }
  }
}

TEST(LevelsNearMiss, OtherBroadcastsStayAChain) {
  for (const auto& [step, other] : {std::pair{"Mul(a, b)", Shape{5, 1}}, {"Sub(b, a)", Shape{7}}}) {
    ExpectExact(StrCat("a = DequantizeLinear(x, s1, z1) b = DequantizeLinear(g, s2, z2) c = ", step,
                       " y = QuantizeLinear(c, s3, z1)"),
                {{"x", Bytes({2, 5, 7}, kUint8, 1)}, {"g", Bytes(other, kUint8, 2)}}, kUint8, "frit.Elementwise");
  }
}

TEST_P(Levels, QuantizeSaturatesAndRoundsTiesToEven) {
  std::vector<double> values = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e5, -4e5, 1e8, -0.0};
  for (int half = -600; half < 600; ++half) values.push_back(0.015 * half);
  for (const DataType dtype : {kUint8, kInt8}) {
    ExpectExact("y = QuantizeLinear(x, s1, z1)", {{"x", Floats({std::ssize(values)}, values)}}, dtype, "cpu.Quantize");
    ExpectExact("y = DequantizeLinear(x, s1, z1)", {{"x", AllLevels(dtype)}}, dtype, "cpu.Dequantize");
  }
}

TEST_P(Levels, AMeanDoesNotOverflow) {
  // The sums of the unfused graph are exact too.
  const Inputs weights = {{"half", Floats({}, {0.5})}, {"axes", Ints({2}, {-2, 1})}};
  for (const DataType dtype : {kUint8, kInt8}) {
    const Inputs fed = {{"x", RandomInts({2, 32, 32, 43}, Lowest(dtype) + 254, Lowest(dtype) + 255, 1, dtype)}};
    ExpectExact("a = DequantizeLinear(x, half, z2) y = ReduceMean<keepdims = 0>(a, axes)", fed, dtype,
                "cpu.QuantizedMean", weights);
  }
}

TEST_P(Levels, AConcatRequantizesEachOperand) {
  const Inputs fed = {{"x", Bytes({3, 20}, kUint8, 1)}, {"g", Bytes({3, 9}, kUint8, 2)}};
  ExpectExact("y = com.microsoft.QLinearConcat<axis = 1>(s1, z1, x, s1, z1, g, s2, z2)", fed, kUint8, "cpu.Lookup");
}

TEST_P(Levels, AProductRequantizesInItsEpilogue) {
  for (const DataType dtype : {kUint8, kInt8}) {
    ExpectExact("y = QLinearMatMul(x, s1, z1, w, s2, flipped, three, z1)", {{"x", Bytes({2, 9, 70}, dtype, 1)}}, dtype,
                "fused.MatMulInteger", {{"w", Bytes({70, 41}, dtype == kInt8 ? kUint8 : kInt8, 2)}});
  }
}

}  // namespace
}  // namespace frit::test
