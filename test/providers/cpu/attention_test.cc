#include <cmath>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// The ways in which models hide keys.
constexpr std::string_view kMaskings[] = {"nan_to_zero = 0", "nan_to_zero = 1", "mask_value = -3.4028234e38",
                                          "mask_value = -10000.0, mask_replaces = 1", "mask_value = -2.0"};

struct Sizes {
  int64_t batch = 2, heads = 2, kv_heads = 2, queries = 29, keys = 70, head_size = 16, value_size = 16;
};

// `extra` may hold a bias, a mask, a band and a sink.
testing::AssertionResult Attends(const Sizes& s, Inputs extra = {}, std::string_view attributes = "softcap = 0.0") {
  std::string operands = "q, k, v";
  std::string gap;
  for (const char* name : {"bias", "mask", "band", "sink"}) {
    gap += ", ";
    if (extra.contains(name)) operands += std::exchange(gap, "") + name;
  }
  extra["q"] = Random({s.batch, s.heads, s.queries, s.head_size}, 1);
  extra["k"] = Random({s.batch, s.kv_heads, s.keys, s.head_size}, 2);
  extra["v"] = Random({s.batch, s.kv_heads, s.keys, s.value_size}, 3);
  return MatchesFloat64(
      StrCat("y = frit.Attention<scale = 0.25, heads = ", s.heads, ", kv_heads = ", s.kv_heads,
             ", head_size = ", s.head_size, ", value_size = ", s.value_size, ", ", attributes, ">(", operands, ")"),
      extra, 1e-5);
}

// One row of the mask per range of visible keys.
Tensor Padding(int64_t keys, const std::vector<std::pair<int, int>>& ranges) {
  std::vector<double> flags;
  for (const auto& [begin, end] : ranges) {
    for (int key = 0; key < keys; ++key) flags.push_back(key >= begin && key < end ? 1 : 0);
  }
  return Make(kBool, {static_cast<int64_t>(ranges.size()), 1, 1, keys}, flags);
}

FRIT_SIMD_SUITE(CpuAttention);

TEST_P(CpuAttention, TakesAnySizes) {
  EXPECT_TRUE(Attends({1, 1, 1, 1, 1, 1, 1}));
  EXPECT_TRUE(Attends({1, 3, 1, 100, 530, 7, 5}));
  EXPECT_TRUE(Attends({1, 1, 1, 15, 75, 80, 150}));
  EXPECT_TRUE(Attends({2, 4, 2, 1, 300, 64, 80}));
  EXPECT_TRUE(Attends({1, 1, 1, 3, 0, 4, 4}));
}

TEST_P(CpuAttention, TakesAnyGroupOfHeadsForOneQuery) {
  for (const int64_t heads : {1, 3, 4, 6, 13}) EXPECT_TRUE(Attends({1, heads, 1, 1, 49, 20, 112}));
  EXPECT_TRUE(Attends({1, 1, 1, 1, 130, 300, 16}));
}

TEST_P(CpuAttention, SplitsTheKeysOfFewQueriesUnderAnyMask) {
  const Inputs extra = {{"mask", Padding(530, {{3, 17}, {259, 530}, {0, 0}})}};
  for (const std::string_view masking : kMaskings) {
    EXPECT_TRUE(Attends({.batch = 3, .kv_heads = 1, .queries = 1, .keys = 530, .head_size = 4}, extra, masking));
  }
  EXPECT_TRUE(Attends({1, 2, 1, 9, 530, 4, 4}, {{"band", Ints({2}, {250, 515})}, {"sink", Floats({2}, {3, 0})}}));
}

TEST_P(CpuAttention, ReadsAPackedProjection) {
  EXPECT_TRUE(
      MatchesFloat64("y = frit.Attention<scale = 0.2, heads = 4, kv_heads = 2, head_size = 8, value_size = 16, "
                     "offsets = [0, 32, 48], merge_heads = 1>(x, x, x)",
                     {{"x", Random({2, 19, 80}, 1)}}));
}

TEST_P(CpuAttention, SkipsPaddingOnlyWhereItHasNoWeight) {
  const Tensor mask = Padding(300, {{0, 17}, {270, 300}, {0, 0}});
  for (const std::string_view masking : kMaskings) {
    EXPECT_TRUE(Attends({.batch = 3, .heads = 1, .kv_heads = 1, .keys = 300}, {{"mask", mask}}, masking));
  }
}

TEST_P(CpuAttention, KeepsToTheBandOverLeftPadding) {
  const Sizes sizes = {.batch = 1, .kv_heads = 1, .queries = 150, .keys = 160, .head_size = 4, .value_size = 4};
  for (const std::string_view masking : kMaskings) {
    EXPECT_TRUE(Attends(sizes, {{"band", Ints({2}, {-1000, 10})}, {"mask", Padding(160, {{40, 160}})}}, masking));
  }
  EXPECT_TRUE(Attends(sizes, {{"band", Ints({2}, {-5, 3})}}));
  EXPECT_TRUE(Attends(sizes, {{"band", Ints({2}, {100, 120})}}, kMaskings[2]));
}

TEST_P(CpuAttention, BroadcastsAnyMaskAndBias) {
  for (const Shape& shape : {Shape{2, 2, 29, 70}, Shape{1, 1, 1, 70}, Shape{1, 2, 29, 1}}) {
    const Inputs extra = {{"mask", RandomInts(shape, 0, 1, 4, kBool)}, {"bias", Random(shape, 5)}};
    for (const std::string_view masking : kMaskings) EXPECT_TRUE(Attends({}, extra, masking));
  }
}

TEST_P(CpuAttention, CapsScoresAndCountsTheSink) {
  EXPECT_TRUE(
      Attends({}, {{"sink", Floats({2}, {3, -INFINITY})}, {"mask", Padding(70, {{0, 50}, {0, 0}})}}, "softcap = 1.5"));
}

TEST_P(CpuAttention, RecoversFromABlockOfInfiniteBiasButNotFromNaN) {
  std::vector<double> bias(2 * 300, -INFINITY);
  bias[290] = bias[590] = 0;
  bias[305] = NAN;
  const Inputs extra = {{"bias", Floats({2, 1, 1, 300}, bias)}};
  EXPECT_TRUE(Attends({.keys = 300}, extra));
  EXPECT_TRUE(Attends({.keys = 300}, extra, "nan_to_zero = 1"));
}

}  // namespace
}  // namespace frit::test
