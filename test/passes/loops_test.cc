#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// Whether `rule` was applied. The results must be those of the graph as it is written.
bool Applies(std::string_view rule, std::string_view text, const Inputs& inputs) {
  const auto session = Check(Load(text));
  const std::vector<Tensor> actual = Outputs(*session, inputs), expected = Outputs(text, inputs, Unfused());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i])) << text;
  return std::ranges::count(session->log().applied(), rule, &RewriteLog::Entry::rule) > 0;
}

// As TensorFlow's exporter writes a recurrent layer: the weights and a counter are carried.
std::string RecurrentLoop(std::string_view next_index) {
  return StrCat(R"(g (int64 n, float[T, 2, 3] x, float[2, 2] h) => (last, kept, all)
      <float[3, 2] w = {1, 2, 3, 4, 5, -6}, int32 zero = {0}, int32 one = {1}> {
    t_end, last, kept, all = Loop(n, "", zero, h, w) <body = b (int64 i, bool go, t, v, u) => (go, t2, v2, u2, v2) {
      row = Gather(x, t)  p = MatMul(row, u)  s = Add(p, v)  v2 = Tanh(s)  u2 = Identity(u)  t2 = )",
                next_index, " }> }");
}

TEST(LoopPasses, ACarriedWeightIsCapturedAndProjectsAllRowsAtOnce) {
  for (const int64_t trips : {0, 3, 4}) {
    const Inputs inputs = {{"n", Ints({}, {trips})}, {"x", Random({4, 2, 3}, 1)}, {"h", Random({2, 2}, 2)}};
    EXPECT_TRUE(Applies("capture_invariants", RecurrentLoop("Add(t, one)"), inputs));
    EXPECT_TRUE(Applies("hoist_projections", RecurrentLoop("Add(t, one)"), inputs));
    EXPECT_FALSE(Applies("hoist_projections", RecurrentLoop("Mul(t, t)"), inputs));
  }
}

TEST(LoopPasses, AScanProjectsAnInputThatNothingElseReads) {
  const auto scan = [](std::string_view axis, std::string_view addend) {
    return StrCat(R"(g (float[2, 2] h, float[2, 2, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}> {
        y = Scan(h, x) <num_scan_inputs = 1, scan_input_axes = [)",
                  axis, "], body = b (v, e) => (u) { p = MatMul(e, w)  q = Mul(p, v)  u = Add(q, ", addend, ") }> }");
  };
  const Inputs inputs = {{"h", Random({2, 2}, 1)}, {"x", Random({2, 2, 2}, 2)}};
  EXPECT_TRUE(Applies("hoist_projections", scan("1", "v"), inputs));
  EXPECT_FALSE(Applies("hoist_projections", scan("-1", "v"), inputs));
  EXPECT_FALSE(Applies("hoist_projections", scan("0", "e"), inputs));
}

TEST(LoopPasses, AWeightInABodyIsHeldOnce) {
  const auto session = Check(Load(R"(g (int64 n, float[1, 64] x) => (y) <int64[2] size = {64, 64}> {
      w = ConstantOfShape<value = float[1] {0.015625}>(size)
      y, same = Loop(n, "", x, w) <body = b (int64 i, bool go, v, u) => (go, v2, u) { v2 = MatMul(v, u) }> })"));
  EXPECT_LT(session->memory_use().weight_bytes, sizeof(float) * 64 * 65);
  const Tensor ones = Floats({1, 64}, std::vector<double>(64, 1));
  EXPECT_TRUE(Close(Outputs(*session, {{"n", Ints({}, {2})}, {"x", ones}})[0], ones));
}

TEST(LoopPasses, AGrowingConcatIsJoinedOnce) {
  const auto loop = [](std::string_view nodes) {
    return StrCat(R"(g (int64 n, float[A, B] x) => (y) <int64[1] zero = {0}, int64[1] one = {1}> {
        y = Loop(n, "", x) <body = b (int64[1] i, bool go, v) => (go, w) { f = Cast<to = 1>(i) )",
                  nodes, " }> }");
  };
  for (const int64_t trips : {0, 1, 3}) {
    const Inputs inputs = {{"n", Ints({}, {trips})}, {"x", Random({2, 3}, 1)}};
    EXPECT_TRUE(Applies("stack_pieces", loop("p = Add(x, f)  w = Concat<axis = 0>(v, p)"), inputs));
    EXPECT_TRUE(Applies("stack_pieces", loop("p = Add(x, f)  w = Concat<axis = -1>(p, v)"), inputs));
    // Pieces of several lengths, a piece that reads the whole, and one that measures it.
    EXPECT_FALSE(Applies("stack_pieces", loop("p = Slice(x, zero, i)  w = Concat<axis = 0>(v, p)"), inputs));
    EXPECT_FALSE(Applies("stack_pieces", loop("p = ReduceMax(v, zero)  w = Concat<axis = 0>(v, p)"), inputs));
    EXPECT_FALSE(Applies("stack_pieces",
                         loop("s = Size(v)  c = Cast<to = 1>(s)  p = Add(x, c)  w = Concat<axis = 0>(v, p)"), inputs));
  }
}

TEST(LoopPasses, RowsOutgrowTheirFirstBuffer) {
  const std::string text = R"(g (int64 n, bool c) => (y) {
      y = Loop("", c) <body = b (int64 i, bool go) => (more, i) { more = Less(i, n) }> })";
  std::vector<int64_t> expected(1201);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(Outputs(text, {{"n", Ints({}, {1200})}, {"c", Make(kBool, {}, {1})}})[0], Ints({1201}, expected));
}

}  // namespace
}  // namespace frit::test
