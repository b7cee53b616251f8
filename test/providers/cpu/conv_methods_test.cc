#include <cmath>
#include <limits>

#include "providers/cpu/conv/blocks.h"
#include "providers/cpu/conv/winograd_schemes.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

// The methods that only some shapes get: Winograd's, skipping the padding, overlap-add, and the planar kernel.
namespace frit::test {
namespace {

SessionOptions Planar(int threads) { return {.threads = threads, .rewrites = {.disabled = {"channels_last"}}}; }

// `tail` leads from the convolution's result `c` to `y`.
void ExpectConvolves(std::string_view op, const Shape& x, const Shape& w, int64_t filters, bool planar,
                     std::string_view tail = "y = Identity(c)") {
  const std::string nodes = StrCat("c = ", op, "(x, w, b) ", tail);
  const auto network = [&](int threads) {
    return Network(nodes, {{"x", Random(x, 1)}}, {{"w", Random(w, 2)}, {"b", Random({filters}, 3)}},
                   planar ? Planar(threads) : SessionOptions{.threads = threads});
  };
  const Network alone = network(1);
  EXPECT_EQ(alone.Nodes("last.Conv") + alone.Nodes("last.ConvTranspose"), planar ? 0 : 1) << nodes;
  EXPECT_TRUE(alone.MatchesFloat64(2e-5 * std::sqrt(ElementCount(w) / filters)));
  EXPECT_TRUE(alone.Run() == network(5).Run()) << "the bits depend on the threads in " << nodes;
}

FRIT_SIMD_SUITE(CpuWinograd);

TEST_P(CpuWinograd, EverySchemeFilters) {
  constexpr int64_t kCount = 19;
  const Tensor pixels = Random({cpu::kMostPoints, kCount}, 1);
  const Tensor taps = Random({cpu::kMostSchemeTaps, kCount}, 2);
  const auto transformed = [](cpu::WinogradScheme::Transform transform, Span<const float> rows) {
    std::vector<float> result(cpu::kMostPoints * kCount);
    cpu::Sweep sweep = {.target = result.data(), .target_stride = kCount, .count = kCount};
    for (size_t i = 0; i < rows.size() / kCount; ++i) sweep.sources[i] = &rows[i * kCount];
    transform(sweep);
    return result;
  };
  for (const auto schemes : {cpu::Schemes().nesting, cpu::Schemes().lone}) {
    for (const cpu::WinogradScheme& scheme : schemes) {
      std::vector<float> points = transformed(scheme.transform_pixels, pixels.values<float>());
      const std::vector<float> filter = transformed(scheme.transform_filter, taps.values<float>());
      for (int64_t i = 0; i < scheme.points * kCount; ++i)
        points[i] *= filter[std::min(i / kCount, scheme.filter_points - 1) * kCount + i % kCount];
      const std::vector<float> results = transformed(scheme.transform_products, points);
      for (int64_t i = 0; i < scheme.results * kCount; ++i) {
        double sum = 0;
        for (int64_t tap = 0; tap < scheme.taps; ++tap) {
          sum += taps.data<float>()[tap * kCount + i % kCount] *
                 pixels.data<float>()[(i / kCount * scheme.stride + tap) * kCount + i % kCount];
        }
        ASSERT_NEAR(results[i], sum, 1e-5) << "F(" << scheme.results << ", " << scheme.taps << ")";
      }
    }
  }
}

TEST_P(CpuWinograd, TilesImages) {
  ExpectConvolves("Conv<pads = [1, 1, 1, 1]>", {1, 33, 23, 30}, {35, 33, 3, 3}, 35, false);
  ExpectConvolves("Conv<pads = [0, 2, 1, 0]>", {2, 17, 14, 19}, {70, 17, 3, 3}, 70, false, "y = HardSwish(c)");
  ExpectConvolves("Conv<pads = [2, 3, 2, 3], dilations = [2, 3]>", {1, 24, 15, 35}, {24, 24, 3, 3}, 24, false,
                  "s = Tanh(c) y = Add(s, x)");
  ExpectConvolves("Conv<pads = [2, 3, 2, 3]>", {1, 16, 12, 27}, {16, 16, 5, 7}, 16, false, "s = Add(c, x) y = Relu(s)");
  ExpectConvolves("Conv<pads = [1, 1, 1, 1], strides = [2, 2]>", {1, 48, 29, 39}, {48, 48, 3, 3}, 48, false);
  ExpectConvolves("Conv<pads = [1, 1, 1, 1], group = 2>", {1, 48, 16, 19}, {64, 24, 3, 3}, 64, false);
  ExpectConvolves("Conv<pads = [1, 1, 1, 1, 1, 1]>", {1, 16, 3, 8, 15}, {20, 16, 3, 3, 3}, 20, false);
  ExpectConvolves("Conv<pads = [2, 0, 2, 0]>", {1, 32, 40, 9}, {32, 32, 5, 1}, 32, false);
  ExpectConvolves("ConvTranspose<pads = [1, 1, 1, 1], strides = [2, 2]>", {1, 32, 15, 19}, {32, 32, 4, 4}, 32, false);
}

TEST_P(CpuWinograd, StreamsTheFiltersOfAWideLayer) {
  // From the taps, and from the points of the small tile. Neither channels nor filters end with a vector.
  ExpectConvolves("Conv<pads = [1, 1, 1, 1]>", {1, 245, 20, 21}, {245, 245, 3, 3}, 245, false,
                  "s = Add(c, x) y = Relu(s)");
  ExpectConvolves("Conv<pads = [1, 1, 1, 1]>", {2, 275, 11, 12}, {230, 275, 3, 3}, 230, false);
  // Several points share one of the filter's.
  ExpectConvolves("Conv<pads = [1, 1, 1, 1], strides = [2, 2]>", {1, 640, 17, 18}, {540, 640, 3, 3}, 540, false);
  // In chunks, of which the last is short.
  ExpectConvolves("Conv<pads = [3, 3, 3, 3]>", {1, 250, 9, 11}, {240, 250, 7, 7}, 240, false);
  ExpectConvolves("Conv<pads = [6, 6], dilations = [2]>", {1, 740, 75}, {720, 740, 7}, 720, false);
  ExpectConvolves("Conv<pads = [1, 1, 1, 0, 1, 1]>", {1, 160, 3, 12, 12}, {128, 160, 3, 3, 3}, 128, false);
}

TEST_P(CpuWinograd, StreamsALargeImageInPasses) {
  // The points of both images exceed a pass. Float64 would take too long, but one image alone has the same bits.
  const Tensor images = Random({2, 3700, 20, 20}, 1);
  const Inputs weights = {{"w", Random({64, 3700, 3, 3}, 2)}};
  const auto run = [&](std::string_view nodes) { return Network(nodes, {{"x", images}}, weights).Run(); };
  EXPECT_TRUE(run("y = Conv<pads = [1, 1, 1, 1]>(x, w)") == run(R"(a, b = Split<num_outputs = 2>(x)
      c = Conv<pads = [1, 1, 1, 1]>(a, w) d = Conv<pads = [1, 1, 1, 1]>(b, w) y = Concat<axis = 0>(c, d))"));
}

TEST_P(CpuWinograd, TilesSequences) {
  ExpectConvolves("Conv<pads = [25, 25], dilations = [5]>", {1, 20, 403}, {20, 20, 11}, 20, false, "y = Add(c, x)");
  ExpectConvolves("Conv<pads = [3, 0]>", {2, 32, 150}, {22, 32, 7}, 22, false);
  ExpectConvolves("Conv<pads = [2, 2], strides = [2]>", {1, 32, 500}, {48, 32, 10}, 48, false);
  ExpectConvolves("ConvTranspose<pads = [4, 4], strides = [8]>", {1, 48, 200}, {48, 12, 16}, 12, false);
}

TEST_P(CpuWinograd, PairsTheFramesOfASignal) {
  ExpectConvolves("Conv<pads = [100, 90], strides = [65]>", {1, 1, 4200}, {66, 1, 150}, 66, false, "y = Tanh(c)");
  ExpectConvolves("Conv<strides = [32]>", {2, 2, 1190}, {64, 2, 160}, 64, false);
}

TEST_P(CpuWinograd, KeepsSilenceBesideALoudFrame) {
  Tensor signal = Random({1, 1, 4500}, 1);
  std::fill_n(signal.mutable_data<float>(), 10 * 64 + 210, 0.0F);
  const Tensor frames = Network("t = Conv<strides = [64]>(x, w) y = Transpose<perm = [0, 2, 1]>(t)", {{"x", signal}},
                                {{"w", Random({64, 1, 210}, 2)}})
                            .Run();
  EXPECT_EQ(std::count(frames.data<float>(), frames.data<float>() + frames.count(), 0.0F), 11 * 64);
}

TEST_P(CpuWinograd, KeepsANanInItsWindows) {
  for (const auto& [x, w] : {std::pair<Shape, Shape>{{1, 32, 26, 26}, {32, 32, 3, 3}}, {{1, 32, 500}, {32, 32, 7}}}) {
    Tensor image = Random(x, 1);
    image.mutable_data<float>()[image.count() / 3] = std::numeric_limits<float>::quiet_NaN();
    if (x.size() == 3) image.mutable_data<float>()[100] = std::numeric_limits<float>::infinity();
    EXPECT_TRUE(Network("y = Conv(x, w)", {{"x", image}}, {{"w", Random(w, 2)}}).MatchesFloat64(2e-4));
  }
}

TEST_P(CpuWinograd, LeavesIntegerSumsExact) {
  // Weights that are fed make it a float convolution, here with sums near 2^24.
  const Tensor x = RandomInts({1, 28, 24, 24}, 245, 255, 1, kUint8);
  const Tensor w = RandomInts({32, 28, 3, 3}, 245, 255, 2, kUint8);
  const Inputs bytes = {{"x", x}, {"w", w}};
  const Inputs wide = {{"x", Check(x.To(kFloat64))}, {"w", Check(w.To(kFloat64))}};
  EXPECT_EQ(Outputs(SingleNodeModel("y = ConvInteger(x, w)", bytes), bytes)[0],
            Check(Outputs(SingleNodeModel("y = Conv(x, w)", wide), wide)[0].To(kInt32)));
}

TEST_P(CpuWinograd, LeavesCountsExact) {
  const Tensor mask = RandomInts({1, 32, 24, 24}, 0, 1, 1, kFloat32);
  const Tensor ones = RandomInts({32, 32, 3, 3}, 1, 1, 2, kFloat32);
  EXPECT_TRUE(Network("y = Conv<pads = [1, 1, 1, 1]>(x, w)", {{"x", mask}}, {{"w", ones}}).MatchesFloat64(0));
}

FRIT_SIMD_SUITE(CpuPaddedConv);

TEST_P(CpuPaddedConv, SkipsTapsInThePadding) {
  ExpectConvolves("Conv<pads = [8, 8, 8, 8], dilations = [8, 8]>", {2, 40, 11, 15}, {40, 40, 3, 3}, 40, false,
                  "s = Add(c, x) y = Relu(s)");
  ExpectConvolves("Conv<pads = [9, 9, 9, 9], dilations = [9, 9], group = 2>", {1, 66, 7, 8}, {38, 33, 3, 3}, 38, false);
  ExpectConvolves("Conv<pads = [1, 1]>", {15, 64, 1}, {21, 64, 3}, 21, false);
}

FRIT_SIMD_SUITE(CpuOverlapAdd);

TEST_P(CpuOverlapAdd, TransposesToFewFilters) {
  ExpectConvolves("ConvTranspose<strides = [23], pads = [30, 7]>", {2, 18, 100}, {18, 1, 61}, 1, false, "y = Tanh(c)");
  ExpectConvolves("ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], dilations = [2, 1]>", {2, 16, 5, 6},
                  {16, 3, 4, 4}, 3, false);
  ExpectConvolves("ConvTranspose<strides = [2, 1, 5], output_padding = [1, 0, 2]>", {1, 17, 2, 3, 4}, {17, 3, 3, 2, 3},
                  3, false);
}

FRIT_SIMD_SUITE(CpuPlanarConv);

TEST_P(CpuPlanarConv, TakesAnyWindow) {
  ExpectConvolves("Conv<group = 1>", {2, 1, 4700}, {1, 1, 31}, 1, true);
  ExpectConvolves("Conv<strides = [5]>", {1, 1, 1500}, {35, 1, 10}, 35, true);
  ExpectConvolves("Conv<strides = [2, 2], pads = [1, 1, 1, 1]>", {1, 3, 9, 301}, {6, 3, 3, 3}, 6, true);
  ExpectConvolves("Conv<pads = [2, 1, 0, 3]>", {1, 1, 11, 600}, {1, 1, 5, 5}, 1, true);
  ExpectConvolves("Conv<pads = [1, 1, 1, 1]>", {1, 41, 19, 37}, {7, 41, 3, 3}, 7, true);
  ExpectConvolves("Conv<group = 3>", {2, 6, 17, 13}, {15, 2, 1, 1}, 15, true);
  ExpectConvolves("Conv<group = 5, pads = [9, 14, 30, 7], dilations = [9, 7], strides = [2, 3]>", {2, 5, 12, 20},
                  {10, 1, 3, 4}, 10, true);
  ExpectConvolves("Conv<group = 2, pads = [1, 0, 1, 1, 2, 0], strides = [2, 1, 1]>", {1, 4, 5, 4, 5}, {2, 2, 2, 3, 2},
                  2, true);
  ExpectConvolves("Conv<dilations = [1000000], pads = [1000000, 1000000]>", {1, 2, 9}, {3, 2, 3}, 3, true);
}

TEST_P(CpuPlanarConv, TransposesInPhases) {
  ExpectConvolves("ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], group = 3>", {2, 3, 7, 37}, {3, 1, 4, 4}, 3,
                  true);
  ExpectConvolves("ConvTranspose<strides = [5]>", {1, 22, 1100}, {22, 1, 20}, 1, true);
  ExpectConvolves("ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]>", {1, 50, 14, 26},
                  {50, 6, 3, 2}, 6, true);
  ExpectConvolves("ConvTranspose<strides = [2, 3, 4], dilations = [1, 2, 2], group = 2>", {1, 6, 2, 4, 3},
                  {6, 5, 3, 2, 3}, 10, true);
  ExpectConvolves("ConvTranspose<dilations = [2], pads = [1, 3]>", {2, 3, 200}, {3, 4, 3}, 4, true);
  ExpectConvolves("ConvTranspose<strides = [2], output_shape = [42]>", {1, 2, 20}, {2, 3, 3}, 3, true);
}

TEST(CpuConvLayout, PlanesServeFewFiltersAndLoneLightConvolutions) {
  const auto planar = [](std::string_view nodes, const Shape& x, const Shape& w) {
    return Network(nodes, {{"x", Random(x, 1)}}, {{"w", Random(w, 2)}, {"v", Random({16, w[0], 1, 1}, 3)}})
        .Nodes("Conv");
  };
  EXPECT_EQ(planar("y = Conv(x, w)", {1, 1, 99, 99}, {1, 1, 5, 5}), 1);
  EXPECT_EQ(planar("c = Conv<group = 8>(x, w) y = Conv(c, v)", {1, 32, 20, 20}, {32, 4, 3, 3}), 1);
  EXPECT_EQ(planar("y = Conv(x, w)", {1, 3, 64, 64}, {32, 3, 3, 3}), 1);
  EXPECT_EQ(planar("c = Conv(x, w) r = Relu(c) y = Conv(r, v)", {1, 3, 64, 64}, {32, 3, 3, 3}), 0);
  EXPECT_EQ(planar("y = Conv(x, w)", {1, 32, 20, 20}, {32, 32, 3, 3}), 0);
}

TEST(CpuConvSchedule, ThreadsShareTheFiltersOfASmallImage) {
  for (const int threads : {2, 16, 64}) {
    const cpu::BlockWork work = {.positions = 16, .largest_block = 60, .panels = 32};
    const cpu::BlockCut cut = cpu::CutBlocks(work, threads);
    EXPECT_LE(cut.blocks, 2);
    EXPECT_GE(cut.blocks * work.panels, threads);
  }
}

}  // namespace
}  // namespace frit::test
