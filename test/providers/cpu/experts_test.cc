#include <gmock/gmock.h>

#include <limits>

#include "test/providers/cpu/instruction_sets.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

// The kernel takes only constant weights, so a node whose weights are fed runs as its decomposition.
namespace frit::test {
namespace {

constexpr std::string_view kOp = "frit.MixtureOfExperts";
constexpr int64_t kExperts = 6, kHidden = 37, kInner = 35;

Inputs Rows(int64_t rows, DataType dtype = kFloat32) {
  return {{"x", Random({rows, kHidden}, 1, dtype)}, {"l", Random({rows, kExperts}, 2, dtype)}};
}

Inputs FloatWeights(DataType dtype = kFloat32) {
  return {{"u", Random({kExperts, 2 * kInner, kHidden}, 3, dtype)},
          {"ub", Random({kExperts, 2 * kInner}, 4, dtype)},
          {"d", Random({kExperts, kHidden, kInner}, 5, dtype)},
          {"db", Random({kExperts, kHidden}, 6, dtype)}};
}

// The up projection has zero points and blocks, and the down projection a scale for each column.
Inputs QuantizedWeights(int64_t bits, int64_t block) {
  const int64_t blocks = CeilDiv(kHidden, block), bytes = block * bits / 8;
  Inputs weights = FloatWeights();
  weights["u"] = RandomInts({kExperts, 2 * kInner, blocks, bytes}, 0, 255, 3, kUint8);
  weights["us"] = Random({kExperts, 2 * kInner, blocks}, 7);
  weights["uz"] = RandomInts({kExperts, 2 * kInner, blocks}, 0, (1 << bits) - 1, 8, kFloat32);
  weights["d"] = RandomInts({kExperts, kHidden, CeilDiv(kInner, block), bytes}, 0, 255, 5, kUint8);
  weights["ds"] = Random({kExperts, kHidden, 1}, 9);
  return weights;
}

std::string Mixture(const Inputs& weights, std::string_view attributes = "normalize = 1") {
  return StrCat("y = ", kOp, R"(<top_k = 2, gating = "interleaved", activation = "silu", limit = 9.0, )", attributes,
                weights.contains("us") ? ">(x, l, , u, us, uz, ub, d, ds, , db)" : ">(x, l, , u, , , ub, d, , , db)");
}

// `tolerance` is relative to the largest result.
void ExpectAsDecomposed(std::string_view node, Inputs rows, const Inputs& weights, double tolerance = 2e-5) {
  const Network fused(node, rows, weights);
  EXPECT_EQ(fused.Nodes(kOp), 1);
  rows.insert(weights.begin(), weights.end());
  const Network decomposed(node, rows, {});
  EXPECT_EQ(decomposed.Nodes(kOp), 0);
  const Tensor expected = decomposed.Run();
  double peak = 0;
  for (const double element : expected.ToDoubles()) peak = std::max(peak, std::abs(element));
  EXPECT_TRUE(Close(fused.Run(), expected, 0, tolerance * peak)) << node;
}

FRIT_SIMD_SUITE(Experts);

// Of 11 rows, some experts get a few and others many.
TEST_P(Experts, FloatWeightsOfEachType) {
  for (const int64_t rows : {1, 11}) ExpectAsDecomposed(Mixture({}), Rows(rows), FloatWeights());
  ExpectAsDecomposed(Mixture({}), Rows(11, kFloat16), FloatWeights(kFloat16), 4e-3);
  ExpectAsDecomposed(Mixture({}), Rows(11, kBFloat16), FloatWeights(kBFloat16), 3e-2);
}

TEST_P(Experts, QuantizedWeightsOfEachWidth) {
  for (const auto& [bits, block] : {std::pair{2, 16}, {4, 32}, {8, 64}}) {
    const Inputs weights = QuantizedWeights(bits, block);
    ExpectAsDecomposed(Mixture(weights, StrCat("up_bits = ", bits, ", down_bits = ", bits)), Rows(11), weights, 2e-4);
  }
}

TEST_P(Experts, Int8Activations) {
  const Inputs weights = QuantizedWeights(4, 16);
  ForEachInstructionSet([&] { ExpectAsDecomposed(Mixture(weights, "int8_activations = 1"), Rows(11), weights, 0.04); });
}

TEST(MixtureOfExperts, ManyRowsGoInRoundsAndTasks) {
  ExpectAsDecomposed(Mixture({}, "sparse_mixer = 1"), Rows(1501), FloatWeights());
  const Inputs weights = QuantizedWeights(4, 16);
  ExpectAsDecomposed(Mixture(weights), Rows(700), weights);
  ExpectAsDecomposed(Mixture(weights, "int8_activations = 1"), Rows(300), weights, 0.04);
}

TEST(MixtureOfExperts, TheBitsDoNotDependOnTheThreads) {
  for (const Inputs& weights : {FloatWeights(), QuantizedWeights(4, 32)}) {
    const auto run = [&](int threads) {
      return Network(Mixture(weights), Rows(90), weights, {.threads = threads}).Run();
    };
    for (const int threads : {2, 3, 16}) EXPECT_EQ(run(threads), run(1)) << threads;
  }
}

TEST(MixtureOfExperts, ARowOfNaNLeavesTheOthersAlone) {
  Inputs rows = Rows(3);
  const auto others = [&] {
    const std::vector<double> y = Network(Mixture({}), rows, FloatWeights()).Run().ToDoubles();
    return Floats({2, kHidden}, {y.begin() + kHidden, y.end()});
  };
  const Tensor expected = others();
  for (auto& [name, datum] : rows) {
    std::vector<double> values = datum.tensor().ToDoubles();
    std::fill_n(values.begin(), values.size() / 3, std::numeric_limits<double>::quiet_NaN());
    datum = Floats(datum.tensor().shape(), values);
  }
  EXPECT_EQ(others(), expected);
}

}  // namespace
}  // namespace frit::test
