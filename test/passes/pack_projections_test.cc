#include <gtest/gtest.h>

#include "test/support/float64_oracle.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// Four heads of queries and two of keys. `turn_keys` makes k2 of k1, which is [2, length, 2, 8].
void ExpectNodes(int64_t length, std::string_view turn_keys, int linears, int rotations) {
  const std::string nodes = StrCat(R"(
      q0 = frit.Linear(x, wq, bq)  q1 = Reshape(q0, four)  q2 = frit.RotaryEmbedding(q1, cos, sin)
      k0 = frit.Linear(x, wk)  k1 = Reshape(k0, two)  )",
                                   turn_keys, R"(
      q = Transpose<perm = [0, 2, 1, 3]>(q2)  k = Transpose<perm = [0, 2, 1, 3]>(k2)  v = frit.Linear(x, wv)
      y = frit.Attention<heads = 4, kv_heads = 2, head_size = 8, value_size = 8, scale = 0.3>(q, k, v))");
  const Inputs fed = {{"x", Random({2, length, 12}, 1)},
                      {"cos", Random({2, length, 1, 8}, 2)},
                      {"sin", Random({2, length, 1, 8}, 3)}};
  const Inputs weights = {{"wq", Random({12, 32}, 4)},
                          {"bq", Random({32}, 5)},
                          {"wk", Random({12, 16}, 6)},
                          {"wv", Random({12, 16}, 7)},
                          {"four", Ints({4}, {0, 0, 4, 8})},
                          {"two", Ints({4}, {0, 0, 2, 8})}};
  const Network network(nodes, fed, weights);
  EXPECT_EQ(network.Nodes("frit.Linear"), linears) << turn_keys;
  EXPECT_EQ(network.Nodes("frit.RotaryEmbedding"), rotations) << turn_keys;
  EXPECT_EQ(network.Nodes("Slice"), 0) << turn_keys;
  EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, weights, Unfused()).Run())) << turn_keys;
}

TEST(PackProjections, QueriesAndKeysThatTurnAlikeShareAProductAndARotation) {
  for (const int64_t length : {1, 3}) ExpectNodes(length, "k2 = frit.RotaryEmbedding(k1, cos, sin)", 2, 1);
}

TEST(PackProjections, KeysThatTurnOtherwiseStayApart) {
  ExpectNodes(3, "k2 = frit.RotaryEmbedding(k1, sin, cos)", 3, 2);
  ExpectNodes(3, "k2 = frit.RotaryEmbedding<interleaved = 1>(k1, cos, sin)", 3, 2);
  ExpectNodes(3, "k3 = Tanh(k1)  k2 = frit.RotaryEmbedding(k3, cos, sin)", 3, 2);
}

}  // namespace
}  // namespace frit::test
