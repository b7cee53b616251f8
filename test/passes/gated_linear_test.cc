#include <gtest/gtest.h>

#include "test/support/float64_oracle.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// `nodes` lead from the product `p`, which is [2, 3, 200], to `y`.
void ExpectLinears(std::string_view nodes, int linears, std::string_view product = "m = MatMul(x, w)  p = Add(m, b)") {
  Inputs weights = {{"w", Random({12, 200}, 2)},  {"t", Random({200, 12}, 3)}, {"b", Random({200}, 4)},
                    {"last", Ints({1}, {-1})},    {"two", Ints({1}, {2})},     {"uneven", Ints({2}, {70, 130})},
                    {"thin", Ints({2}, {8, 192})}};
  for (const int64_t column : {0, 1, 50, 100, 150, 200}) weights[StrCat("at", column)] = Ints({1}, {column});
  const Network network(StrCat(product, " ", nodes), {{"x", Random({2, 3, 12}, 1)}}, weights);
  EXPECT_EQ(network.Nodes("frit.Linear"), linears) << nodes;
  EXPECT_EQ(network.Nodes("Slice") + network.Nodes("Split") == 0, linears == 2) << nodes;
  EXPECT_TRUE(network.MatchesFloat64()) << nodes;
}

TEST(GatedLinear, BecomesTwoProducts) {
  ExpectLinears("g = Slice(p, at100, at200, last)  a = Gelu(g)  u = Slice(p, at0, at100, last)  y = Mul(u, a)", 2);
  ExpectLinears("g, u = Split<axis = 2, num_outputs = 2>(p)  s = Sigmoid(g)  a = Mul(g, s)  y = Mul(a, u)", 2);
  ExpectLinears("u, g = Split<axis = -1, num_outputs = 2>(p)  v = Tanh(u)  a = Sigmoid(g)  y = Mul(v, a)", 2,
                "p = frit.Linear<transposed = 1>(x, t)");
  ExpectLinears("u, g = Split<axis = 2>(p, uneven)  a = Relu(g)  y = Concat<axis = 2>(a, u)", 2);
}

TEST(GatedLinear, StaysWholeWhereThatIsLessWork) {
  // The parts overlap, the whole is read too, a part is thin, or the gate is needed as it is.
  ExpectLinears("u = Slice(p, at0, at150, last)  g = Slice(p, at50, at200, last)  a = Gelu(g)  y = Mul(u, a)", 1);
  ExpectLinears("u, g = Split<axis = 2, num_outputs = 2>(p)  a = Gelu(g)  y = Concat<axis = 2>(u, a, p)", 1);
  ExpectLinears("u, g = Split<axis = 2>(p, thin)  a = Relu(g)  y = Concat<axis = 2>(a, u)", 1);
  ExpectLinears("u, g = Split<axis = 2, num_outputs = 2>(p)  a = Gelu(g)  y = Concat<axis = 2>(u, a, g)", 1);
}

TEST(GatedLinear, StaysWholeUnlessThePartsAreRunsOfColumns) {
  ExpectLinears("u, g = Split<axis = 0, num_outputs = 2>(p)  a = Gelu(g)  y = Mul(u, a)", 1);
  ExpectLinears("u = Slice(p, at0, at200, last, two)  g = Slice(p, at1, at200, last, two)  a = Gelu(g)  y = Mul(u, a)",
                1);
}

}  // namespace
}  // namespace frit::test
