#include <gtest/gtest.h>

#include "test/support/float64_oracle.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

constexpr std::string_view kPlain = "all = Softmax(logits)  weights = Slice(all, zero, minus_one, three)";

// `softmax` makes `weights` of `logits`, which are the scores with a column of `sink` appended.
void ExpectFused(int count, const Tensor& sink, std::string_view softmax = kPlain) {
  const std::string nodes = StrCat(R"(
      scores = MatMul(q, k)  column = Expand(sink, rows)  logits = Concat<axis = -1>(scores, column)  )",
                                   softmax, "  y = MatMul(weights, v)");
  for (const bool is_stored : {false, true}) {
    Inputs fed = {{"q", Random({2, 3, 4, 8}, 1)}, {"k", Random({2, 3, 8, 5}, 2)}, {"v", Random({2, 3, 5, 8}, 3)}};
    Inputs weights = {{"rows", Ints({4}, {2, 3, 4, 1})}, {"zero", Ints({1}, {0})},  {"one", Ints({1}, {1})},
                      {"minus_one", Ints({1}, {-1})},    {"three", Ints({1}, {3})}, {"six", Ints({1}, {6})}};
    (is_stored ? weights : fed)["sink"] = sink;
    const Network network(nodes, fed, weights);
    EXPECT_EQ(network.Nodes("frit.Attention"), count) << softmax << is_stored;
    EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, weights, Unfused()).Run())) << softmax << is_stored;
  }
}

TEST(AttentionSink, ALogitForEachHeadIsFused) {
  ExpectFused(1, Random({3, 1, 1}, 4));
  ExpectFused(1, Random({1}, 4));
  ExpectFused(1, Random({1, 3, 1, 1}, 4), R"(top = ReduceMax(logits, three)  shifted = Sub(logits, top)
      all = Softmax(shifted)  weights = Slice(all, zero, minus_one, three))");
}

TEST(AttentionSink, AnyOtherColumnIsNot) {
  ExpectFused(0, Random({3, 4, 1}, 4));
  ExpectFused(0, Random({2, 3, 1, 1}, 4));
  ExpectFused(0, Random({3, 1, 1}, 4), "all = Softmax(logits)  weights = Slice(all, one, six, three)");
}

}  // namespace
}  // namespace frit::test
