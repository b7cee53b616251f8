#include "test/providers/overflowing_models.h"

namespace frit::test {
namespace {

TEST(CheckOverflow, AnOverflowIsAnErrorThatNamesItsPlace) {
  ExpectOverflowsAreErrors({});
  ExpectOverflowsAreErrors(Unfused());
}

TEST(CheckOverflow, TheFirstNodeToOverflowIsNamed) {
  const std::string model =
      WithWeights("float[2, 8] x", "a = MatMul(x, w) [second] b = MatMul(a, gain) c = MatMul(b, w) y = MatMul(c, w)");
  EXPECT_THAT(Evaluate(model, {{"x", Constantly({2, 8}, 32767)}}, InFloat16({})).status().message(),
              testing::StartsWith("the result 'b' of Linear node 'second' does not fit fp16"));
}

TEST(CheckOverflow, MasksAreNoOverflow) { ExpectMasksAreNoOverflow({}); }

TEST(CheckOverflow, WhatIsNotFiniteInFloat32PassesThrough) {
  const std::string model = WithWeights("float[2, 8] x", "h = MatMul(x, w) y = MatMul(h, w)");
  for (const double value : {HUGE_VAL, double{NAN}}) {
    const Inputs inputs = {{"x", Constantly({2, 8}, value)}};
    EXPECT_TRUE(Close(Outputs(model, inputs, InFloat16({}))[0], Constantly({2, 8}, value)));
  }
}

TEST(CheckOverflow, ABodyIsCheckedToo) {
  const std::string model = WithWeights("int64 n, float[2, 8] x", R"(
      y = Loop(n, , x) <body = b (int64 i, bool c, float[2, 8] v) => (c, u) { u = MatMul(v, gain) }>)");
  const auto session = Check(Load(model, InFloat16({})));
  const Tensor x = Constantly({2, 8}, 1);
  EXPECT_TRUE(Close(Outputs(*session, {{"n", Ints({}, {4})}, {"x", x}})[0], Constantly({2, 8}, 65536)));
  EXPECT_TRUE(IsOverflow(Evaluate(*session, {{"n", Ints({}, {5})}, {"x", x}}).status()));
}

TEST(CheckOverflow, TheWayOutGivesTheRightResult) {
  const std::string model = WithWeights("float[2, 8] x", "h = MatMul(x, gain) y = MatMul(h, w)");
  const Tensor y = Outputs(model, {{"x", Constantly({2, 8}, 65535)}}, {.passes = {.precision = kBFloat16}})[0];
  EXPECT_TRUE(Close(y, Constantly({2, 8}, 16 * 65535), 1e-2));
}

TEST(CheckOverflow, AModelThatWasSavedInFloat16KeepsItsInfinities) {
  const std::string model = WithWeights("float[2, 8] x", R"(
      h = Cast<to = 10>(x) v = Cast<to = 10>(w) p = MatMul(h, v) y = Cast<to = 1>(p))");
  EXPECT_TRUE(Close(Outputs(model, {{"x", Constantly({2, 8}, 1e5)}}, InFloat16({}))[0], Constantly({2, 8}, HUGE_VAL)));
}

}  // namespace
}  // namespace frit::test
