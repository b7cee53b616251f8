#include <gmock/gmock.h>

#include <cmath>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

FRIT_SIMD_SUITE(CpuSoftmax);

TEST_P(CpuSoftmax, MatchesTheFormulaAlongAnyAxis) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    for (const int axis : {0, 1, -1}) {
      EXPECT_TRUE(MatchesFloat64(StrCat("y = ", op, "<axis = ", axis, ">(x)"), {{"x", Random({3, 7, 37}, 1)}}));
    }
    for (const Shape& shape :
         {Shape{5000}, Shape{33001}, Shape{601, 2}, Shape{21, 3}, Shape{70, 31}, Shape{3, 20}, Shape{3, 5}}) {
      EXPECT_TRUE(MatchesFloat64(StrCat("y = ", op, "(x)"), {{"x", Random(shape, 1)}}));
    }
  }
}

TEST_P(CpuSoftmax, HandlesExtremes) {
  const Tensor x = Floats({4, 2}, {1e30, 1e30, -INFINITY, -5, -INFINITY, -INFINITY, NAN, 1});
  EXPECT_TRUE(Close(Outputs("g (float[4, 2] x) => (y) { y = Softmax(x) }", {{"x", x}})[0],
                    Floats({4, 2}, {0.5, 0.5, 0, 1, NAN, NAN, NAN, NAN})));
}

TEST(Softmax, SpansTheTrailingAxesBeforeOpset13) {
  const auto model = [](int axis) {
    return StrCat("<ir_version: 7, opset_import: [\"\": 11]> g (float[N, 2, 2] x) => (y) { y = Softmax<axis = ", axis,
                  ">(x) }");
  };
  EXPECT_TRUE(Close(Outputs(model(1), {{"x", Floats({1, 2, 2}, {3, 3, 3, 3})}})[0],
                    Floats({1, 2, 2}, {0.25, 0.25, 0.25, 0.25})));
  EXPECT_EQ(Check(Load(model(2), Unfused()))->graph().nodes().size(), 1);
}

FRIT_SIMD_SUITE(CpuNormalization);

TEST_P(CpuNormalization, LayerNormBroadcastsItsScaleAndBias) {
  for (const Shape& shape : {Shape{3, 37}, Shape{37}, Shape{3, 1}, Shape{2, 1, 37}}) {
    const Inputs operands = {{"x", Random({2, 3, 37}, 1)}, {"s", Random(shape, 2)}, {"b", Random(shape, 3)}};
    EXPECT_TRUE(MatchesFloat64("y, mean, inverse = LayerNormalization<axis = 1>(x, s, b)", operands));
    EXPECT_TRUE(MatchesFloat64("y = LayerNormalization(x, s)", operands));
    EXPECT_TRUE(MatchesFloat64("y = RMSNormalization<epsilon = 0.1>(x, s)", operands));
  }
}

TEST_P(CpuNormalization, LayerNormSurvivesALargeMean) {
  const Inputs operands = {{"x", Floats({4}, {99999, 100001, 99999, 100001})}, {"s", Floats({4}, {1, 1, 2, 2})}};
  EXPECT_TRUE(Close(Outputs(SingleNodeModel("y = LayerNormalization(x, s)", operands), operands)[0],
                    Floats({4}, {-1, 1, -2, 2})));
}

TEST_P(CpuNormalization, SkipLayerNormMatchesItsDecomposition) {
  for (const Shape& skip : {Shape{2, 3, 70}, Shape{3, 70}, Shape{2, 1, 70}}) {
    const Inputs operands = {
        {"x", Random({2, 3, 70}, 1)}, {"k", Random(skip, 2)}, {"s", Random({70}, 3)}, {"b", Random({70}, 4)}};
    EXPECT_TRUE(MatchesFloat64("y = frit.SkipLayerNormalization(x, k, s, b)", operands));
    EXPECT_TRUE(MatchesFloat64("y, sum = frit.SkipLayerNormalization<rms = 1>(x, k, s, b)", operands));
  }
}

TEST_P(CpuNormalization, EmbedLayerNormMatchesItsDecompositionAndChecksIds) {
  Inputs operands = {{"s", Random({21}, 1)},     {"b", Random({21}, 2)},
                     {"t", Random({9, 21}, 3)},  {"i", RandomInts({2, 5}, -9, 8, 4)},
                     {"u", Random({4, 21}, 5)},  {"j", RandomInts({5}, 0, 3, 6, kInt32)},
                     {"k", Ints({2, 1}, {0, 3})}};
  EXPECT_TRUE(MatchesFloat64("y, sum = frit.EmbedLayerNormalization(s, b, u, j, t, i, u, k)", operands));
  constexpr std::string_view kTwoTables = "y = frit.EmbedLayerNormalization(s, , t, i, u, k)";
  EXPECT_TRUE(MatchesFloat64(kTwoTables, operands));
  operands["k"] = Ints({2, 1}, {0, 4});
  EXPECT_THAT(Failure(SingleNodeModel(kTwoTables, operands), operands), testing::HasSubstr("index 4 is out of range"));
}

TEST_P(CpuNormalization, GroupNormMatchesItsDecomposition) {
  for (const Shape& skip : {Shape{2, 6, 5, 7}, Shape{2, 6, 1, 1}, Shape{1, 6, 1, 1}}) {
    const Inputs operands = {
        {"x", Random({2, 6, 5, 7}, 1)}, {"s", Random({6}, 2)}, {"b", Random({6}, 3)}, {"k", Random(skip, 4)}};
    EXPECT_TRUE(MatchesFloat64("y, sum = frit.GroupNormalization<groups = 2, silu = 1>(x, s, b, k)", operands));
    EXPECT_TRUE(MatchesFloat64("y = GroupNormalization<num_groups = 3>(x, s, b)", operands));
    EXPECT_TRUE(MatchesFloat64("y = InstanceNormalization(x, s, b)", operands));
  }
}

TEST_P(CpuNormalization, BatchNormTakesPixelsOfFewChannelsTogether) {
  const Inputs operands = {
      {"x", Random({37, 3}, 1)}, {"s", Random({3}, 2)}, {"b", Random({3}, 3)}, {"v", Floats({3}, {1, 2, 3})}};
  EXPECT_TRUE(MatchesFloat64("y = BatchNormalization(x, s, b, s, v)", operands));
}

TEST_P(CpuNormalization, ThreadsShareOneLargeGroup) {
  const Inputs operands = {
      {"x", Random({1, 3, 3001, 1}, 1)}, {"s", Random({3}, 2)}, {"b", Random({3}, 3)}, {"k", Random({1, 3, 1, 1}, 4)}};
  EXPECT_TRUE(MatchesFloat64("y = frit.GroupNormalization<groups = 1>(x, s, b, k)", operands));
}

TEST(GroupNormalization, ScalesWholeGroupsBeforeOpset21) {
  constexpr std::string_view kModel = R"(<ir_version: 8, opset_import: ["": 18]>
      g (float[1, 4, 1] x) => (y) <float[2] s = {2, 3}, float[2] b = {0, 10}> {
        y = GroupNormalization<num_groups = 2>(x, s, b)
      })";
  EXPECT_TRUE(
      Close(Outputs(kModel, {{"x", Floats({1, 4, 1}, {0, 20, 50, 30})}})[0], Floats({1, 4, 1}, {-2, 2, 13, 7})));
}

TEST(GroupNormalization, RejectsGroupsThatDoNotDivideTheChannels) {
  EXPECT_THAT(Failure("g (float[1, 5, 2] x, float[5] s) => (y) { y = GroupNormalization<num_groups = 2>(x, s, s) }"),
              testing::HasSubstr("cannot divide 5 channels into 2 groups"));
}

}  // namespace
}  // namespace frit::test
