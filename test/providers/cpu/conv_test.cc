#include <cmath>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

// Each channels-last method against the plain convolution, which is what float64 runs on.
namespace frit::test {
namespace {

// With the weights packed at load, and with them fed.
void ExpectConvolves(std::string_view op, std::string_view attributes, const Shape& x, const Shape& w) {
  const std::string node = StrCat("y = ", op, "<", attributes, ">(x, w)");
  const double atol = 1e-5 * std::sqrt(ElementCount(w) / w[op == "Conv" ? 0 : 1]);
  const Network packed(node, {{"x", Random(x, 1)}}, {{"w", Random(w, 2)}}, {.threads = 3});
  EXPECT_EQ(packed.Nodes(StrCat("last.", op)), 1);
  EXPECT_TRUE(packed.MatchesFloat64(atol));
  EXPECT_TRUE(MatchesFloat64(node, {{"x", Random(x, 1)}, {"w", Random(w, 2)}}, atol));
  EXPECT_TRUE(packed.Run() == Network(node, {{"x", Random(x, 1)}}, {{"w", Random(w, 2)}}, {.threads = 1}).Run())
      << "the bits depend on the threads in " << node;
}

FRIT_SIMD_SUITE(CpuConv);

TEST_P(CpuConv, ImplicitProductTakesAnyWindow) {
  ExpectConvolves("Conv", "group = 1", {2, 40, 9, 13}, {70, 40, 1, 1});
  ExpectConvolves("Conv", "group = 2", {2, 10, 61}, {22, 5, 1});
  ExpectConvolves("Conv", "strides = [2, 2]", {1, 16, 9, 8}, {16, 16, 1, 1});
  ExpectConvolves("Conv", "strides = [2, 2], pads = [3, 3, 3, 3]", {1, 3, 23, 20}, {20, 3, 7, 7});
  ExpectConvolves("Conv", "pads = [4, 6, 0, 5]", {2, 2, 3, 2}, {5, 2, 2, 5});
  ExpectConvolves("Conv", "dilations = [9], pads = [18, 18]", {2, 33, 130}, {17, 33, 5});
  ExpectConvolves("Conv", "strides = [1, 2, 3], auto_pad = \"SAME_LOWER\"", {1, 4, 4, 5, 7}, {6, 4, 3, 2, 3});
  ExpectConvolves("Conv", "group = 3, pads = [1, 0, 1, 2], dilations = [2, 1]", {2, 12, 7, 6}, {27, 4, 3, 3});
  ExpectConvolves("Conv", "group = 4", {1, 4, 6, 6}, {8, 1, 3, 3});
}

TEST_P(CpuConv, ImplicitProductCrossesBlocksOfDepth) {
  ExpectConvolves("Conv", "group = 1", {1, 801, 14}, {19, 801, 1});
  ExpectConvolves("Conv", "pads = [1, 1]", {1, 801, 14}, {19, 801, 3});
  ExpectConvolves("Conv", "strides = [2, 2], pads = [1, 1, 1, 1]", {1, 200, 7, 7}, {32, 200, 3, 3});
}

TEST_P(CpuConv, ImplicitProductFinishesStagedResults) {
  for (const char* op :
       {"Conv<strides = [1, 2]>", "ConvTranspose<strides = [2, 2]>", "ConvTranspose<strides = [3, 3]>"}) {
    const Network network(StrCat("c = ", op, "(x, w, b) y = Sigmoid(c)"), {{"x", Random({2, 3, 11, 23}, 1)}},
                          {{"w", Random({3, 3, 2, 2}, 2)}, {"b", Random({3}, 3)}});
    EXPECT_TRUE(network.MatchesFloat64()) << op;
    EXPECT_EQ(network.Nodes("Sigmoid"), 0) << op;
  }
}

TEST_P(CpuConv, DepthwiseTakesAnyWindow) {
  ExpectConvolves("Conv", "group = 37, pads = [1, 1, 1, 1]", {2, 37, 11, 21}, {37, 1, 3, 3});
  ExpectConvolves("Conv", "group = 16, strides = [2, 2], pads = [2, 1, 2, 2]", {1, 16, 13, 30}, {16, 1, 5, 5});
  ExpectConvolves("Conv", "group = 72, pads = [2, 2, 2, 2]", {2, 72, 3, 2}, {72, 1, 5, 5});
  ExpectConvolves("Conv", "group = 3, dilations = [3], pads = [9, 0]", {2, 3, 50}, {3, 1, 4});
  ExpectConvolves("Conv", "group = 9, pads = [1, 0, 1, 1, 2, 0]", {1, 9, 3, 4, 5}, {9, 1, 2, 3, 2});
}

TEST_P(CpuConv, DepthwiseSlidesEachCommonWindow) {
  for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const int64_t width : {13, 23}) {
      ExpectConvolves("Conv", StrCat("group = 21, auto_pad = \"SAME_UPPER\", strides = [1, ", stride, "]"),
                      {2, 21, 4, width * stride}, {21, 1, 3, taps});
    }
  }
}

TEST_P(CpuConv, WinogradCoversPartialTiles) {
  ExpectConvolves("Conv", "pads = [1, 1, 1, 1]", {2, 32, 7, 7}, {32, 32, 3, 3});
  ExpectConvolves("Conv", "pads = [0, 2, 1, 0]", {1, 37, 19, 22}, {70, 37, 3, 3});
  ExpectConvolves("Conv", "group = 1", {1, 100, 3, 3}, {100, 100, 3, 3});
  ExpectConvolves("Conv", "pads = [1, 1, 1, 1]", {1, 96, 5, 6}, {21, 96, 3, 3});
  ExpectConvolves("Conv", "pads = [1, 1, 1, 1]", {1, 21, 5, 6}, {96, 21, 3, 3});
}

TEST_P(CpuConv, TransposesInPhases) {
  ExpectConvolves("ConvTranspose", "strides = [8], pads = [4, 4]", {1, 20, 31}, {20, 18, 16});
  ExpectConvolves("ConvTranspose", "strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]", {2, 5, 4, 6},
                  {5, 7, 3, 4});
  ExpectConvolves("ConvTranspose", "strides = [3, 4], dilations = [2, 2], group = 2", {1, 6, 4, 3}, {6, 5, 2, 3});
  ExpectConvolves("ConvTranspose", "strides = [2, 2], group = 11", {1, 11, 5, 9}, {11, 1, 4, 1});
  ExpectConvolves("ConvTranspose", "dilations = [2], pads = [1, 3]", {2, 3, 9}, {3, 4, 3});
}

TEST_P(CpuConv, TransposesAbuttingWindowsAsRunsOfPixels) {
  ExpectConvolves("ConvTranspose", "strides = [2, 2]", {2, 24, 9, 13}, {24, 1, 2, 2});
  ExpectConvolves("ConvTranspose", "strides = [4]", {2, 5, 7}, {5, 12, 4});
  ExpectConvolves("ConvTranspose", "strides = [2, 3], pads = [1, 0, 0, 0]", {1, 4, 3, 5}, {4, 7, 3, 3});
  ExpectConvolves("ConvTranspose", "strides = [2, 1, 2], auto_pad = \"SAME_UPPER\"", {1, 3, 2, 3, 4}, {3, 5, 2, 3, 2});
  // These crop, pad or interleave the runs.
  for (const char* rest : {"pads = [1, 0]", "pads = [0, 1]", "output_padding = [1]", "output_shape = [13]",
                           "dilations = [2]", "group = 2"}) {
    ExpectConvolves("ConvTranspose", StrCat("strides = [2], ", rest), {2, 4, 7}, {4, 3, 2});
  }
}

TEST_P(CpuConv, EveryMethodFinishesItsResults) {
  const std::pair<std::string_view, Shape> methods[] = {{"Conv<group = 1>", {35, 35, 1, 1}},
                                                        {"Conv<pads = [1, 1, 1, 1]>", {35, 35, 3, 3}},
                                                        {"Conv<pads = [1, 1, 1, 1], group = 35>", {35, 1, 3, 3}},
                                                        {"ConvTranspose<strides = [2, 2]>", {35, 35, 2, 2}}};
  for (const auto& [op, w] : methods) {
    const int64_t scale = op.starts_with("ConvTranspose") ? 2 : 1;
    for (const char* tail :
         {"s = Add(c, r) y = Relu(s)", "s = HardSwish(c) y = Add(r, s)", "s = Relu(c) y = Add(s, r)"}) {
      const Network network(StrCat("c = ", op, "(x, w, b) ", tail),
                            {{"x", Random({2, 35, 5, 9}, 1)}, {"r", Random({2, 35, 5 * scale, 9 * scale}, 2)}},
                            {{"w", Random(w, 3)}, {"b", Random({35}, 4)}});
      EXPECT_TRUE(network.MatchesFloat64());
      for (const char* absorbed : {"Add", "Relu", "HardSwish", "frit.Elementwise"})
        EXPECT_EQ(network.Nodes(absorbed), 0) << op << " left " << absorbed;
    }
  }
}

}  // namespace
}  // namespace frit::test
