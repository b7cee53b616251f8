// Graphs that no exporter writes. The passes must survive them, and leave their results alone.

#include <gmock/gmock.h>

#include <cmath>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

void ExpectSameAsUnfused(std::string_view text, const Inputs& inputs) {
  EXPECT_TRUE(Close(Outputs(text, inputs)[0], Outputs(text, inputs, Unfused())[0], 1e-4, 1e-4)) << text;
}

int CountAfterLoading(std::string_view text, std::string_view op) { return Count(Check(Load(text))->graph(), op); }

// `nodes` make `r`, in a branch that runs if `c` is set.
std::string InBranch(std::string_view nodes) {
  return StrCat(R"(g (bool c, float s, float[4] v, float[4, 4] m, float[1, 2, 4] image) => (y)
      <int64[2] both = {-2, -1}, int64 far = {9}, int64[1] zero = {0}, int64[1] last = {-1},
       float[2, 2, 1] w = {1, 2, 3, 4}, float[1] one = {1}>
      { y = If(c) <else_branch = e () => (n) { n = Neg(s) }, then_branch = t () => (r) {)",
                nodes, "}> }");
}

Inputs BranchInputs(bool taken) {
  return {{"c", Tensor::Scalar(taken, kBool)},
          {"s", Floats({}, {2})},
          {"v", Random({4}, 1)},
          {"m", Random({4, 4}, 2)},
          {"image", Random({1, 2, 4}, 3)}};
}

TEST(UnusualGraphs, ShapesThatDoNotFitInABranchFailOnlyWhenItRuns) {
  for (const char* nodes : {
           "a = Conv(image, w) r = BatchNormalization(a, one, one, one, one)",
           "a = Relu(m) r = Gather(a, far)",
           "a = MatMul(m, m) p = Softmax(a) r = MatMul(p, image)",
           "a = Add(v, one) r = GroupNormalization<num_groups = 1>(a, v, v)",
           "q = Mul(v, v) a = ReduceMean(q, both) b = Sqrt(a) r = Div(v, b)",
           "r = MatMul(s, m)",
       }) {
    for (const DataType precision : {kFloat32, kFloat16}) {
      const std::unique_ptr<Session> session = Check(Load(InBranch(nodes), {.passes = {.precision = precision}}));
      EXPECT_TRUE(Close(Outputs(*session, BranchInputs(false))[0], Floats({}, {-2}))) << nodes;
      EXPECT_FALSE(Evaluate(*session, BranchInputs(true)).ok()) << nodes;
    }
  }
}

TEST(UnusualGraphs, AFusedOperatorThatRejectsItsOperandsIsNotUsedInABranch) {
  ExpectSameAsUnfused(InBranch(R"(q = Slice(m, zero, zero, last) k = Slice(m, zero, zero, zero)
                                  a = MatMul(q, k) p = Softmax(a) r = MatMul(p, m))"),
                      BranchInputs(true));
}

TEST(UnusualGraphs, NoFusionNeedsAnExtentThatDependsOnData) {
  ExpectSameAsUnfused(
      R"(g (float[3, 2, 2, 3, 4] x, bool[3] keep, float[1, 2, 2, 4, 3] k, float[1, 2, 2, 3, 4] v) => (y) {
      q = Compress<axis = 0>(x, keep) a = MatMul(q, k) p = Softmax(a) y = MatMul(p, v) })",
      {{"x", Random({3, 2, 2, 3, 4}, 1)},
       {"keep", Make(kBool, {3}, {1, 0, 1})},
       {"k", Random({1, 2, 2, 4, 3}, 2)},
       {"v", Random({1, 2, 2, 3, 4}, 3)}});
}

TEST(UnusualGraphs, ANeighbourMayLackItsFirstResult) {
  const Inputs inputs = {{"x", Random({2, 3, 4}, 1)}, {"w", Random({1, 5, 4}, 2)}, {"r", Random({1, 5, 5}, 3)}};
  for (const char* nodes : {"all, h = RNN<hidden_size = 5>(x, w, r) y = Softmax(h)",
                            R"(t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(t, x) p = Softmax(s)
                               all, y = RNN<hidden_size = 5>(p, w, r))"}) {
    ExpectSameAsUnfused(StrCat("g (float[2, 3, 4] x, float[1, 5, 4] w, float[1, 5, 5] r) => (y) {", nodes, "}"),
                        inputs);
  }
}

TEST(UnusualGraphs, AnAxisListedTwiceIsNotTwoAxes) {
  ExpectSameAsUnfused(R"(g (float[3, 4] x) => (y) <int64[2] twice = {0, -2}> {
      q = Mul(x, x) a = ReduceMean(q, twice) d = Sqrt(a) y = Div(x, d) })",
                      {{"x", Random({3, 4}, 1)}});
}

TEST(UnusualGraphs, FactorsAreNotMergedPastTheRangeOfFloat32) {
  for (const char* rest : {"y = Identity(b)", "p = Softmax(b) y = MatMul(p, v)"}) {
    ExpectSameAsUnfused(StrCat(R"(g (float[2, 2] x, float[2, 2] v) => (y) <float large = {1e20}> {
        t = Transpose(x) s = MatMul(x, t) a = Mul(s, large) b = Mul(a, large) )",
                               rest, "}"),
                        {{"x", Floats({2, 2}, {1e-18, 0, 0, 1e-18})}, {"v", Random({2, 2}, 1)}});
  }
}

TEST(UnusualGraphs, AnInfiniteFactorIsNotFoldedIntoANorm) {
  const Tensor y = Outputs(R"(g (float[2] x) => (y)
      <float[2] w = {1, 2}, float[2] b = {0, 0}, float zero = {0}, float one = {1}> {
      n = LayerNormalization(x, w, b) i = Div(one, zero) y = Mul(n, i) })",
                           {{"x", Floats({2}, {1, 3})}})[0];
  EXPECT_THAT(y.ToDoubles(), testing::ElementsAre(-HUGE_VAL, HUGE_VAL));
}

TEST(UnusualGraphs, AFusionMakesNoScaleForVeryManyChannels) {
  EXPECT_EQ(CountAfterLoading(R"(g (float[1, 4294967296] x) => (y)
      <int64[3] groups = {1, 1, -1}, int64[2] back = {1, -1}, float[1] one = {1}, float[1] zero = {0}> {
      a = Reshape(x, groups) n = InstanceNormalization(a, one, zero) y = Reshape(n, back) })",
                              "Reshape"),
            2);
}

TEST(UnusualGraphs, PaddingIsNotFoldedPastWhatAConvolutionTakes) {
  EXPECT_EQ(CountAfterLoading(R"(g (float[1, 1, N] x) => (y)
      <int64[6] pads = {0, 0, 1, 0, 0, 0}, float[1, 1, 1] w = {2}> {
      p = Pad(x, pads) y = Conv<pads = [1073741824, 0], strides = [1073741824]>(p, w) })",
                              "Pad"),
            1);
}

TEST(UnusualGraphs, PositionsMayHaveStepsNearOverflow) {
  ExpectSameAsUnfused(R"(g (float[N, 2] v, float[2, N] k) => (y)
      <int64 zero = {0}, int64 one = {1}, int64 large = {2147483648}, float low = {-1e30}> {
      s = Shape(v) n = Gather(s, zero) r = Range(zero, n, one) h = Mul(r, large) j = Mul(h, large) i = Neg(j)
      c = Less(i, j) a = MatMul(v, k) m = Where(c, a, low) p = Softmax(m) y = MatMul(p, v) })",
                      {{"v", Random({2, 2}, 1)}, {"k", Random({2, 2}, 2)}});
}

}  // namespace
}  // namespace frit::test
