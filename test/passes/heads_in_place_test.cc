#include <gtest/gtest.h>

#include "test/support/float64_oracle.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// Repeats each of two heads three times: [1, 2, 5, 8] to [1, 6, 5, 8].
std::string Repeated(std::string_view x) {
  return StrCat(x, "1 = Reshape(", x, ", single) ", x, "2 = Expand(", x, "1, thrice) ", x, "3 = Reshape(", x,
                "2, heads) ");
}

void ExpectReadInPlace(const std::string& nodes, const Inputs& fed) {
  const Inputs shapes = {{"single", Ints({5}, {1, 2, 1, 5, 8})},
                         {"thrice", Ints({5}, {1, 2, 3, 5, 8})},
                         {"heads", Ints({4}, {1, 6, 5, 8})},
                         {"merged", Ints({3}, {1, 5, 48})}};
  const Network network(nodes, fed, shapes);
  EXPECT_EQ(network.Nodes("Expand"), 0);
  EXPECT_EQ(network.Nodes("Transpose"), 0);
  EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, shapes, Unfused()).Run()));
}

TEST(HeadsInPlace, AreFoundBeforeAWideningCast) {
  ExpectReadInPlace(Repeated("k") + Repeated("v") + R"(
      k4 = Cast<to = 1>(k3)  v4 = Cast<to = 1>(v3)
      y = frit.Attention<heads = 6, kv_heads = 6, head_size = 8, value_size = 8, scale = 0.3>(q, k4, v4))",
                    {{"q", Random({1, 6, 3, 8}, 1)},
                     {"k", Random({1, 2, 5, 8}, 2, kFloat16)},
                     {"v", Random({1, 2, 5, 8}, 3, kFloat16)}});
}

TEST(HeadsInPlace, AreFoundBeforeTheyAreMergedForAnOperator) {
  ExpectReadInPlace(Repeated("k") + Repeated("v") + R"(
      k4 = Transpose<perm = [0, 2, 1, 3]>(k3)  k5 = Reshape(k4, merged)
      v4 = Transpose<perm = [0, 2, 1, 3]>(v3)  v5 = Reshape(v4, merged)
      y = frit.Attention<heads = 6, kv_heads = 6, head_size = 8, value_size = 8, scale = 0.3>(q, k5, v5))",
                    {{"q", Random({1, 3, 48}, 1)}, {"k", Random({1, 2, 5, 8}, 2)}, {"v", Random({1, 2, 5, 8}, 3)}});
}

}  // namespace
}  // namespace frit::test
