#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "test/generate/loop.h"
#include "test/support/float64_oracle.h"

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
  const Inputs fed = {
      {"x", Random({2, length, 12}, 1)}, {"cos", Random({2, length, 1, 8}, 2)}, {"sin", Random({2, length, 1, 8}, 3)}};
  const Inputs weights = {{"wq", Random({12, 32}, 4)},       {"bq", Random({32}, 5)},
                          {"wk", Random({12, 16}, 6)},       {"wv", Random({12, 16}, 7)},
                          {"four", Ints({4}, {0, 0, 4, 8})}, {"two", Ints({4}, {0, 0, 2, 8})}};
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

TEST(PackProjections, KeysThatJoinACacheAreSlicedOutOfTheSharedRotation) {
  constexpr std::string_view kQueries = R"(
      q0 = frit.Linear(x, wq, bq)  q1 = Reshape(q0, four)  q2 = frit.RotaryEmbedding(q1, cos, sin)
      q = Transpose<perm = [0, 2, 1, 3]>(q2))";
  constexpr std::string_view kKeys = R"(
      k0 = frit.Linear(x, wk)  k1 = Reshape(k0, two)  k2 = frit.RotaryEmbedding(k1, cos, sin)
      k3 = Transpose<perm = [0, 2, 1, 3]>(k2)  k = Concat<axis = 2>(past, k3))";
  constexpr std::string_view kValues = R"(
      v0 = frit.Linear(x, wv)  v1 = Reshape(v0, two)
      v2 = Transpose<perm = [0, 2, 1, 3]>(v1)  v = Concat<axis = 2>(past, v2))";
  const Inputs weights = {{"wq", Random({12, 32}, 4)},       {"bq", Random({32}, 5)},
                          {"wk", Random({12, 16}, 6)},       {"wv", Random({12, 16}, 7)},
                          {"four", Ints({4}, {0, 0, 4, 8})}, {"two", Ints({4}, {0, 0, 2, 8})}};
  for (const std::string& projections : {StrCat(kQueries, kKeys, kValues), StrCat(kValues, kKeys, kQueries)}) {
    for (const int64_t length : {1, 3}) {
      const std::string nodes = StrCat(projections, R"(
          y = frit.Attention<heads = 4, kv_heads = 2, head_size = 8, value_size = 8, scale = 0.3>(q, k, v))");
      const Inputs fed = {{"x", Random({2, length, 12}, 1)},
                          {"cos", Random({2, length, 1, 8}, 2)},
                          {"sin", Random({2, length, 1, 8}, 3)},
                          {"past", Random({2, 2, 5, 8}, 8)}};
      const Network network(nodes, fed, weights);
      EXPECT_EQ(network.Nodes("frit.Linear"), 2) << length << nodes;
      EXPECT_EQ(network.Nodes("frit.RotaryEmbedding"), 1) << length << nodes;
      EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, weights, Unfused()).Run())) << length << nodes;
    }
  }
}

TEST(PackProjections, ABiasThatIsComputedAfterTheOtherProjectionsIsNotMovedBeforeThem) {
  constexpr std::string_view kNodes = R"(
      v = frit.Linear(x, wv)
      k0 = frit.Linear(x, wk)  k1 = Reshape(k0, split)  k2 = frit.RotaryEmbedding(k1, cos, sin)  k = Reshape(k2, merged)
      bias = Tanh(raw)  q0 = frit.Linear(x, wq, bias)
      q1 = Reshape(q0, split)  q2 = frit.RotaryEmbedding(q1, cos, sin)  q = Reshape(q2, merged)
      y = frit.Attention<heads = 2, kv_heads = 2, head_size = 8, value_size = 8, scale = 0.3>(q, k, v))";
  const Inputs fed = {{"x", Random({1, 3, 12}, 1)},
                      {"cos", Random({3, 1, 8}, 2)},
                      {"sin", Random({3, 1, 8}, 3)},
                      {"raw", Random({16}, 4)}};
  const Inputs weights = {{"wq", Random({12, 16}, 5)},
                          {"wk", Random({12, 16}, 6)},
                          {"wv", Random({12, 16}, 7)},
                          {"split", Ints({4}, {1, 3, 2, 8})},
                          {"merged", Ints({3}, {1, 3, 16})}};
  EXPECT_TRUE(Close(Network(kNodes, fed, weights).Run(), Network(kNodes, fed, weights, Unfused()).Run()));
}

TEST(PackProjections, HalfPrecisionThatIsWidenedForTheAttentionIsPackedToo) {
  constexpr std::string_view kNodes = R"(
      q0 = frit.Linear(x, wq)  q1 = Reshape(q0, split)  q2 = frit.RotaryEmbedding(q1, cos, sin)  q3 = Reshape(q2, merged)
      k0 = frit.Linear(x, wk)  k1 = Reshape(k0, split)  k2 = frit.RotaryEmbedding(k1, cos, sin)  k3 = Reshape(k2, merged)
      q = Cast<to = 1>(q3)  k = Cast<to = 1>(k3)
      y = frit.Attention<heads = 2, kv_heads = 2, head_size = 8, value_size = 8, scale = 0.3>(q, k, v))";
  const Inputs fed = {{"x", Random({1, 3, 12}, 1, kFloat16)},
                      {"cos", Random({3, 1, 8}, 2, kFloat16)},
                      {"sin", Random({3, 1, 8}, 3, kFloat16)},
                      {"v", Random({1, 3, 16}, 4)}};
  const Inputs weights = {{"wq", Random({12, 16}, 5, kFloat16)},
                          {"wk", Random({12, 16}, 6, kFloat16)},
                          {"split", Ints({4}, {1, 3, 2, 8})},
                          {"merged", Ints({3}, {1, 3, 16})}};
  const Network network(kNodes, fed, weights);
  EXPECT_EQ(network.Nodes("frit.RotaryEmbedding"), 1);
  EXPECT_TRUE(Close(network.Run(), Network(kNodes, fed, weights, Unfused()).Run()));
}

std::string RotaryDecoder() {
  std::string weights;
  int seed = 0;
  for (const auto& [name, shape] : std::initializer_list<std::pair<std::string_view, Shape>>{{"words", {9, 8}},
                                                                                             {"angles", {16, 1, 4}},
                                                                                             {"wq", {8, 8}},
                                                                                             {"wk", {8, 4}},
                                                                                             {"wv", {8, 4}},
                                                                                             {"head", {8, 9}}}) {
    weights += StrCat("float", ToString(shape), " ", name, " = {",
                      absl::StrJoin(Random(shape, ++seed).ToDoubles(), ", "), "}, ");
  }
  return StrCat(R"(g (int64[b, s] input_ids, int64[b, s] position_ids, float[b, 1, p, 4] past_key,
      float[b, 1, p, 4] past_value) => (logits, present_key, present_value) <)",
                weights, R"(int64[4] heads = {0, 0, -1, 4}, int64[1] open = {-281474976710656}> {
    x = Gather(words, input_ids)  angle = Gather(angles, position_ids)  cos = Cos(angle)  sin = Sin(angle)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q2 = frit.RotaryEmbedding(q1, cos, sin)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k2 = frit.RotaryEmbedding(k1, cos, sin)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (q2)
    k = Transpose <perm = [0, 2, 1, 3]> (k2)  present_key = Concat <axis = 2> (past_key, k)
    v = Transpose <perm = [0, 2, 1, 3]> (v1)  present_value = Concat <axis = 2> (past_value, v)
    past = Shape <start = 2, end = 3> (past_key)  band = Concat <axis = 0> (open, past)
    seen = frit.Attention <heads = 2, kv_heads = 1, head_size = 4, value_size = 4, scale = 0.5, merge_heads = 1>
      (q, present_key, present_value, , , band)
    logits = MatMul(seen, head)
  })");
}

TEST(PackProjections, ADecodersStepPacksThemWithoutACopyAndIsStillShared) {
  const TextLoop loop(RotaryDecoder());
  EXPECT_TRUE(loop.decoder().tokens_are_rows());
  const Graph& step = loop.decoder().step.graph();
  EXPECT_EQ(Count(step, "frit.Linear"), 3);
  EXPECT_EQ(Count(step, "frit.RotaryEmbedding"), 1);
  EXPECT_EQ(Count(step, "Slice") + Count(step, "Transpose"), 0);
}

TEST(PackProjections, ADecodersStepLeavesThemApartIfThePassIsDisabled) {
  const TextLoop loop(RotaryDecoder(), {}, {}, {"pack_projections"});
  EXPECT_EQ(Count(loop.decoder().step.graph(), "frit.Linear"), 4);
}

}  // namespace
}  // namespace frit::test
