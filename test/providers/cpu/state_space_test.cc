#include <gtest/gtest.h>

#include <cmath>

#include "test/support/models.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

FRIT_SIMD_SUITE(StateSpace);

Tensor Scaled(const Tensor& x, double factor, double offset) {
  std::vector<double> values = x.ToDoubles();
  for (double& value : values) value = value * factor + offset;
  return Floats(x.shape(), values);
}

// Two sequences of two heads, each with two queries.
struct Recurrence {
  static constexpr int64_t kKeySize = 19;

  Recurrence(int64_t length, int64_t value_size, int64_t decays_per_head)
      : length(length),
        value_size(value_size),
        inputs{{"q", Random({2, length, 4 * kKeySize}, 1)},
               {"k", Scaled(Random({2, length, 2 * kKeySize}, 2), 0.2, 0)},
               {"v", Random({2, length, 2 * value_size}, 3)},
               {"past", Random({2, 2, kKeySize, value_size}, 4)},
               {"decay", Scaled(Random({2, length, 2 * decays_per_head}, 5), 0.1, -0.4)},
               {"beta", Scaled(Random({2, length, 2}, 6), 0.1, 0.5)}} {}

  // The definition, one column of a state at a time.
  std::vector<Tensor> Expected(bool is_delta) const {
    const auto read = [&](const std::string& name) { return inputs.at(name).tensor().ToDoubles(); };
    const std::vector<double> q = read("q"), k = read("k"), v = read("v"), decay = read("decay"), beta = read("beta");
    std::vector<double> states = read("past"), y(2 * v.size());
    for (int64_t slot = 0; slot < 4 * length; ++slot) {
      for (int64_t column = 0; column < value_size; ++column) {
        double* state = &states[(slot / (2 * length) * 2 + slot % 2) * kKeySize * value_size + column];
        double change = v[slot * value_size + column];
        for (int64_t r = 0; r < kKeySize; ++r) {
          state[r * value_size] *= std::exp(decay[decay.size() == k.size() ? slot * kKeySize + r : slot]);
          if (is_delta) change -= k[slot * kKeySize + r] * state[r * value_size];
        }
        for (int64_t r = 0; r < kKeySize; ++r) {
          state[r * value_size] += k[slot * kKeySize + r] * change * (is_delta ? beta[slot] : 1);
          for (const int64_t head : {2 * slot, 2 * slot + 1}) {
            y[head * value_size + column] += 0.5 * q[head * kKeySize + r] * state[r * value_size];
          }
        }
      }
    }
    return {Floats({2, length, 4 * value_size}, y), Floats({2, 2, kKeySize, value_size}, states)};
  }

  int64_t length, value_size;
  Inputs inputs;
};

TEST_P(StateSpace, LinearAttentionFollowsItsDefinitionInWholeAndPartialStrips) {
  for (const bool is_delta : {false, true}) {
    const auto session = Check(Load(StrCat(
        "g (float[B, T, Q] q, float[B, T, K] k, float[B, T, V] v, float[B, 2, R, C] past, float[B, T, D] decay,"
        "   float[B, T, 2] beta) => (y, present) {"
        "  y, present = LinearAttention <q_num_heads = 4, kv_num_heads = 2, scale = 0.5, update_rule = ",
        is_delta ? R"("gated_delta"> (q, k, v, past, decay, beta) })" : R"("gated"> (q, k, v, past, decay) })")));
    for (const Recurrence& problem :
         {Recurrence(0, 37, 1), Recurrence(1, 32, 1), Recurrence(4, 53, 1), Recurrence(3, 37, Recurrence::kKeySize)}) {
      const std::vector<Tensor> actual = Outputs(*session, problem.inputs), expected = problem.Expected(is_delta);
      for (const size_t i : {0, 1}) EXPECT_TRUE(Close(actual[i], expected[i], 1e-5, 1e-5)) << problem.length;
    }
  }
}

TEST_P(StateSpace, CausalConvolutionAgreesWithItsDecomposition) {
  constexpr int64_t kChannels = 533;  // More than one task's.
  constexpr std::string_view kModel = R"(
    g (float[B, T, 533] x, float[533, 1, 3] w, float[533] bias, float[B, 5, 533] past) => (y, present) {
      y, present = frit.CausalConv <dilation = 2, silu = 1> (x, w, bias, past) })";
  const Tensor weight = Random({kChannels, 1, 3}, 1);
  Model model = Check(Import(kModel));
  model.graph->ReplaceUses(model.graph->inputs()[1], model.graph->AddConstant(weight));
  const auto fused = Check(Load(std::move(model)));
  const auto plain = Check(Load(kModel));
  ASSERT_EQ(Count(fused->graph(), "frit.CausalConv"), 1);
  ASSERT_EQ(Count(plain->graph(), "frit.CausalConv"), 0);
  for (const int64_t length : {1, 6}) {
    const Inputs inputs = {{"x", Random({2, length, kChannels}, 2)},
                           {"w", weight},
                           {"bias", Random({kChannels}, 3)},
                           {"past", Random({2, 5, kChannels}, 4)}};
    const std::vector<Tensor> actual = Outputs(*fused, inputs), expected = Outputs(*plain, inputs);
    EXPECT_TRUE(Close(actual[0], expected[0], 1e-5, 1e-5));
    EXPECT_EQ(actual[1], expected[1]);
  }
}

TEST(GatedConvolution, KeepsItsChannelsLast) {
  constexpr std::string_view kModel = R"(g (float[B, T, 6] projected, float[B, 2, 1] past) => (y, present)
    <float[2, 1, 2] w = {1, -2, 0.5, 3}> {
      first = Transpose <perm = [0, 2, 1]> (projected)
      before, after, x = Split <axis = 1, num_outputs = 3> (first)
      gated = Mul(before, x)
      mixed, present = com.microsoft.CausalConvWithState(gated, w, , past)
      product = Mul(after, mixed)
      y = Transpose <perm = [0, 2, 1]> (product)
    })";
  const auto session = Check(Load(kModel));
  EXPECT_EQ(Count(session->graph(), "Transpose"), 0);  // A state of one token needs none either.
  const Inputs inputs = {{"projected", Random({2, 3, 6}, 1)}, {"past", Random({2, 2, 1}, 2)}};
  const std::vector<Tensor> actual = Outputs(*session, inputs), expected = Outputs(kModel, inputs, Unfused());
  for (const size_t i : {0, 1}) EXPECT_TRUE(Close(actual[i], expected[i]));
}

}  // namespace
}  // namespace frit::test
