#include <gmock/gmock.h>

#include <cmath>

#include "providers/cuda/commands.h"
#include "providers/cuda/kernels/sort_catalog.h"
#include "providers/cuda/provider.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulated_device.h"

// The operators that sort: TopK, and scatter with a reduction.
namespace frit::test {
namespace {

// Takes two passes of merging, the second with a short run.
constexpr int64_t kLong = cuda::kSortTile * (cuda::kMergedRuns + 1) + 37;

std::string TopK(int64_t k, std::string_view attributes = "") {
  return StrCat("k = Constant<value_ints=[", k, "]>() y, i = TopK", attributes, "(x, k)");
}

TEST_P(Cuda, TopKTakesTheEarlierOfEqualValuesAlongAnyAxis) {
  for (const DataType dtype : {kFloat32, kFloat16, kBFloat16, kInt32, kInt64, kUint8}) {
    const Inputs x = {{"x", RandomInts({5, 19, 8}, dtype == kUint8 ? 0 : -6, 6, 1, dtype)}};
    ExpectSameAsCpu(TopK(2), x, "y, i", 0);
    ExpectSameAsCpu(TopK(7, "<axis=1, largest=0, sorted=0>"), x, "y, i", 0);
    ExpectSameAsCpu(TopK(5, "<axis=0>"), x, "y, i", 0);
  }
  ExpectSameAsCpu(TopK(1), {{"x", Random({3, 1}, 1)}}, "y, i", 0);
  ExpectSameAsCpu(TopK(0), {{"x", Random({3, 4}, 1)}}, "y, i", 0);
  ExpectSameAsCpu(TopK(3), {{"x", Random({3, 4}, 1)}}, "i", 0);
  ExpectSameAsCpu(TopK(3), {{"x", Random({3, 4}, 1)}}, "y", 0);
}

TEST_P(Cuda, TopKOrdersTheEndsOfEachType) {
  for (const Tensor& x : {Floats({9}, {-0.0, NAN, -INFINITY, 0, INFINITY, -NAN, 1e-44, -0.0, -1e-44}),
                          Make(kInt32, {9}, {INT32_MAX, 0, INT32_MIN, -1, 1, INT32_MAX, INT32_MIN, 2, -2}),
                          Ints({9}, {INT64_MAX - 1, 0, INT64_MIN, -1, 1, INT64_MAX, INT64_MIN + 1, 1LL << 32, -2})}) {
    ExpectSameAsCpu(TopK(9), {{"x", x}}, "y, i", 0);
    ExpectSameAsCpu(TopK(9, "<largest=0>"), {{"x", x}}, "y, i", 0);
  }
}

TEST_P(Cuda, TopKMergesLongLines) {
  ExpectSameAsCpu(TopK(1500, "<axis=0>"), {{"x", RandomInts({2100, 2}, -99, 99, 1)}}, "y, i", 0);
  if (GetParam() == Backend::kAwkward) return;
  for (const int64_t k : {int64_t{1}, int64_t{300}, kLong}) {
    ExpectSameAsCpu(TopK(k), {{"x", Random({kLong}, 2, kFloat16)}}, "y, i", 0);
  }
}

TEST_P(Cuda, ScattersReduceRepeatedIndicesInOrder) {
  for (const DataType dtype : {kFloat32, kFloat16, kInt32, kInt64, kUint8, kBool}) {
    const auto any = [&](const Shape& shape, int seed) {
      if (kFloatTypes.contains(dtype)) return Random(shape, seed, dtype);
      return RandomInts(shape, kSignedTypes.contains(dtype) ? -99 : 0, dtype == kBool ? 1 : 99, seed, dtype);
    };
    const Inputs inputs = {{"x", any({3, 4, 5}, 1)},
                           {"i", RandomInts({2, 17, 3}, -4, 3, 2, kInt32)},
                           {"elements", any({2, 17, 3}, 3)},
                           {"pairs", RandomInts({2, 9, 2}, -3, 2, 4)},
                           {"rows", any({2, 9, 5}, 5)}};
    for (const char* reduction : {"add", "mul", "min", "max"}) {
      ExpectSameAsCpu(StrCat("y = ScatterElements<axis=1, reduction=\"", reduction, "\">(x, i, elements) ",
                             "z = ScatterND<reduction=\"", reduction, "\">(x, pairs, rows)"),
                      inputs, "y, z", 0);
    }
  }
}

TEST_P(Cuda, ScattersReduceManyUpdatesOrNoneAndKeepNaN) {
  for (const int64_t count : {0, 2500}) {
    ExpectSameAsCpu("y = ScatterND<reduction=\"add\">(x, i, u)",
                    {{"x", Random({7, 2}, 1)}, {"i", RandomInts({count, 1}, -7, 6, 2)}, {"u", Random({count, 2}, 3)}},
                    "y", 0);
  }
  ExpectSameAsCpu("y = ScatterElements<reduction=\"max\">(x, i, u) z = ScatterElements<reduction=\"min\">(x, i, u)",
                  {{"x", Floats({3}, {NAN, 1, 2})}, {"i", Ints({3}, {1, 0, 1})}, {"u", Floats({3}, {NAN, 4, 5})}},
                  "y, z", 0);
}

TEST_P(Cuda, AReducingScatterReportsABadIndex) {
  Inputs inputs = {{"x", Random({3}, 1)}, {"i", Ints({2}, {0, -4})}, {"u", Random({2}, 2)}};
  const auto session = Check(Load(ModelOf("y = ScatterElements<reduction=\"add\">(x, i, u)", inputs), Options()));
  EXPECT_THAT(Evaluate(*session, inputs).status().message(), testing::HasSubstr("index -4 is out of range"));
  inputs["i"] = Ints({2}, {0, -3});
  EXPECT_TRUE(Evaluate(*session, inputs).ok());
}

TEST_P(Cuda, ADetectionHeadReplaysAsOneGraphWithTheSameBits) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "the operators' own tests cover alignment";
  const Inputs inputs = {{"image", Random({1, 4, 6, 6}, 1)},
                         {"theta", Random({1, 2, 3}, 2)},
                         {"anchors", RandomInts({1600, 4}, 0, 9, 3, kFloat32)},
                         {"owners", RandomInts({9}, 0, 0, 4)},
                         {"sums", Random({1, 4, 1, 1}, 5)}};
  const std::string model = ModelOf(R"(
      pads = Constant<value_ints=[0, 0, 1, 1, 0, 0, 1, 1]>() padded = Pad<mode="reflect">(image, pads)
      size = Constant<value_ints=[1, 4, 20, 20]>() grid = AffineGrid(theta, size) warped = GridSample(padded, grid)
      kept = Trilu(warped) all = Constant<value_ints=[-1]>() scores = Reshape(kept, all)
      k = Constant<value_ints=[9]>() best, i = TopK(scores, k) boxes = Gather(anchors, i)
      pooled = RoiAlign(warped, boxes, owners) column = Constant<value_ints=[9, 1]>() rows = Reshape(owners, column)
      y = ScatterND<reduction="add">(sums, rows, pooled))",
                                    inputs);
  // The guards of the emulated backends would give each run other addresses.
  SessionOptions options = Options();
  if (GetParam() != Backend::kGpu) options.providers[0] = cuda::CreateProvider(std::make_shared<EmulatedDevice>());
  const auto session = Check(Load(model, options));
  EXPECT_EQ(OperatorsOnCpu(session->graph()), "");
  const Tensor first = Outputs(*session, inputs)[0];
  EXPECT_TRUE(Close(first, Outputs(model, inputs)[0], 1e-4, 1e-4));
  const int64_t replays = options.providers[0]->counts().at("graph_replays");
  for (int run = 0; run <= cuda::Commands::kRunsBeforeRecording; ++run) {
    EXPECT_TRUE(Close(Outputs(*session, inputs)[0], first, 0, 0));
  }
  EXPECT_EQ(options.providers[0]->counts().at("graph_replays") - replays, 2);
}

}  // namespace
}  // namespace frit::test
