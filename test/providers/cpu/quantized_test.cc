#include <gmock/gmock.h>

#include "test/providers/cpu/instruction_sets.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

Tensor Bytes(const Shape& shape, DataType dtype, int seed) {
  return dtype == kInt8 ? RandomInts(shape, -128, 127, seed, dtype) : RandomInts(shape, 0, 255, seed, dtype);
}

FRIT_SIMD_SUITE(Quantized);

TEST_P(Quantized, MatMulIntegerIsExact) {
  constexpr std::string_view kNode = "y = MatMulInteger(a, b, az, bz)";
  constexpr std::string_view kInInt32 = R"(
    a32 = Cast<to = 6>(a)  az32 = Cast<to = 6>(az)  left = Sub(a32, az32)
    b32 = Cast<to = 6>(b)  bz32 = Cast<to = 6>(bz)  right = Sub(b32, bz32)
    y = MatMul(left, right))";
  const Shape cases[][4] = {{{7}, {7}, {}, {}},
                            {{2, 71, 67}, {67, 45}, {}, {45}},
                            {{2, 1, 5, 9}, {3, 9, 33}, {2, 1, 5, 1}, {3, 1, 33}},
                            {{4, 0}, {0, 3}, {1}, {1}}};
  for (const auto& [left, right] : {std::pair{kUint8, kInt8}, {kInt8, kUint8}}) {
    for (const auto& [a, b, az, bz] : cases) {
      const Inputs weights = {{"b", Bytes(b, right, 2)}, {"bz", Bytes(bz, right, 4)}};
      const Inputs fed = {{"a", Bytes(a, left, 1)}, {"az", Bytes(az, left, 3)}};
      Inputs all = fed;
      all.insert(weights.begin(), weights.end());
      const Tensor expected = Network(kInInt32, all, {}).Run();
      ForEachInstructionSet([&] {
        EXPECT_EQ(Network(kNode, all, {}).Run(), expected);
        EXPECT_EQ(Network(kNode, fed, weights).Run(), expected);
      });
    }
  }
}

TEST_P(Quantized, MatMulIntegerTakesAnyNumberOfRows) {
  const Inputs weight = {{"b", Bytes({131, 49}, kInt8, 2)}};
  for (const int64_t rows : {4, 5, 16, 17, 31, 32, 33, 65, 133}) {
    const Inputs fed = {{"a", Bytes({rows, 131}, kUint8, 1)}};
    const Tensor expected = Network("l = Cast<to = 6>(a) r = Cast<to = 6>(b) y = MatMul(l, r)", fed, weight).Run();
    ForEachInstructionSet([&] { EXPECT_EQ(Network("y = MatMulInteger(a, b)", fed, weight).Run(), expected) << rows; });
  }
}

TEST_P(Quantized, MatMulIntegerDoesNotSaturate) {
  const Inputs operands = {{"a", Make(kUint8, {1, 64}, std::vector<double>(64, 255))},
                           {"b", Make(kInt8, {64, 1}, std::vector<double>(64, -128))}};
  EXPECT_EQ(Network("y = MatMulInteger(a, b)", operands, {}).Run(), Make(kInt32, {1, 1}, {64 * 255 * -128}));
}

// The share of large levels decides how the weights are packed. A row of 255 meets each of them.
TEST_P(Quantized, PackedWeightsOfAnySizeDoNotSaturate) {
  constexpr int64_t kDepth = 203, kColumns = 75;
  Tensor a = Bytes({11, kDepth}, kUint8, 1);
  std::fill_n(a.mutable_data<uint8_t>(), kDepth, 255);
  for (const int usual : {16, 17, 32, 33, 64, 65, 127}) {
    for (const int64_t outliers : {0, 9}) {
      Tensor b = RandomInts({kDepth, kColumns}, -usual, usual, 2, kInt8);
      for (int64_t k = 0; k < kDepth; ++k) {
        int8_t* row = b.mutable_data<int8_t>() + k * kColumns;
        row[0] = static_cast<int8_t>(usual);
        row[1] = static_cast<int8_t>(-usual);
        // Runs that fill whole groups, on either side of zero.
        if (k < outliers) row[17] = 127, row[18] = -128;
        if (kDepth - k <= outliers) row[kColumns - 1] = -128;
      }
      const Tensor expected =
          Network("l = Cast<to = 6>(a) r = Cast<to = 6>(b) y = MatMul(l, r)", {{"a", a}, {"b", b}}, {}).Run();
      ForEachInstructionSet([&] {
        EXPECT_EQ(Network("y = MatMulInteger(a, b)", {{"a", a}}, {{"b", b}}).Run(), expected)
            << usual << ", " << outliers;
      });
    }
  }
}

TEST_P(Quantized, DynamicQuantizeUsesEveryLevelAndLosesHalfAStep) {
  const Tensor x = Random({3, 5001}, 1);
  const std::vector<Tensor> outputs = Outputs(R"(g (float[3, 5001] x) => (y, scale, q) {
    q, scale, zero = DynamicQuantizeLinear(x)
    y = DequantizeLinear(q, scale, zero)
  })",
                                              {{"x", x}});
  EXPECT_TRUE(Close(outputs[0], x, 0, 0.501 * outputs[1].ToDoubles()[0]));
  EXPECT_EQ(std::ranges::min(outputs[2].values<uint8_t>()), 0);
  EXPECT_EQ(std::ranges::max(outputs[2].values<uint8_t>()), 255);
}

TEST(DequantizedProduct, RunsOnIntegersUnlessAScaleVariesAlongTheDepth) {
  const Inputs fed = {{"x", Bytes({5, 9}, kUint8, 1)}};
  const Inputs weights = {{"xs", Floats({}, {0.02})}, {"xz", Make(kUint8, {}, {120})}, {"w", Bytes({9, 9}, kInt8, 2)},
                          {"ws", Random({9}, 3)},     {"wz", Bytes({9}, kInt8, 4)},    {"bias", Random({9}, 5)}};
  const std::tuple<int, const char*, int> cases[] = {{1, "MatMul(a, b)", 1},
                                                     {0, "MatMul(a, b)", 0},
                                                     {0, "Gemm<transB = 1>(a, b, bias)", 1},
                                                     {-1, "Gemm<transB = 1>(a, b)", 0}};
  for (const auto& [axis, product, fusions] : cases) {
    const std::string nodes =
        StrCat("a = DequantizeLinear(x, xs, xz) b = DequantizeLinear<axis = ", axis, ">(w, ws, wz) y = ", product);
    const Network network(nodes, fed, weights);
    EXPECT_EQ(network.Nodes("fused.MatMulInteger"), fusions) << nodes;
    EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, weights, Unfused()).Run(), 1e-5, 1e-3)) << nodes;
  }
}

TEST(QuantizeLinear, RejectsAScaleOfTheWrongLength) {
  EXPECT_THAT(Failure("g (float[2, 3] x, float[2] s) => (y) { y = QuantizeLinear(x, s) }"),
              testing::HasSubstr("y_scale"));
}

}  // namespace
}  // namespace frit::test
