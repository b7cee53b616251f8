#include <cmath>
#include <limits>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

// Chains of convolutions against the same nodes in float64, where nothing is fused.
namespace frit::test {
namespace {

// Keeps values near one from layer to layer.
Tensor Weights(const Shape& shape, int seed) {
  Tensor weights = Random(shape, seed);
  const int64_t depth = weights.count() / shape[0];
  const float scale = 1 / std::sqrt(static_cast<float>(depth));
  for (float& weight : Span<float>(weights.mutable_data<float>(), weights.count())) weight *= scale;
  return weights;
}

// The threads choose how the work is cut, so each count takes other paths.
void ExpectChains(int chains, std::string_view nodes, const Inputs& inputs, const Inputs& weights,
                  const std::vector<std::string_view>& absorbed = {}) {
  const Network network(nodes, inputs, weights, {.threads = 1});
  EXPECT_EQ(network.Nodes("last.ConvChain"), chains) << nodes;
  for (const std::string_view op : absorbed) EXPECT_EQ(network.Nodes(op), 0) << op << " in " << nodes;
  EXPECT_TRUE(network.MatchesFloat64(2e-5));
  EXPECT_TRUE(network.Run() == Network(nodes, inputs, weights, {.threads = 5}).Run())
      << "the bits depend on the threads in " << nodes;
}

void ExpectInvertedResidual(std::string_view window, int64_t taps, const Shape& x, int64_t wide,
                            std::string_view activation = "Relu") {
  ExpectChains(1,
               StrCat("a = Conv(x, e, eb) b = ", activation, "(a) c = Conv<group = ", wide, ", ", window,
                      ">(b, d, eb) f = ", activation, "(c) y = Conv(f, p)"),
               {{"x", Random(x, 1)}},
               {{"e", Weights({wide, x[1], 1, 1}, 2)},
                {"eb", Random({wide}, 3)},
                {"d", Weights({wide, 1, taps, taps}, 4)},
                {"p", Weights({5, wide, 1, 1}, 5)}},
               {"last.Conv"});
}

FRIT_SIMD_SUITE(CpuConvChain);

TEST_P(CpuConvChain, RunsInvertedResiduals) {
  ExpectInvertedResidual("pads = [1, 1, 1, 1]", 3, {1, 3, 13, 27}, 32, "HardSwish");
  ExpectInvertedResidual("pads = [2, 2, 2, 2]", 5, {1, 9, 7, 7}, 83, "Tanh");
  ExpectInvertedResidual("auto_pad = \"SAME_UPPER\", strides = [2, 2]", 3, {1, 2, 11, 135}, 9);
  ExpectInvertedResidual("pads = [4, 4, 4, 4], dilations = [2, 2]", 5, {2, 4, 6, 9}, 7);
  ExpectInvertedResidual("pads = [0, 9, 3, 0], strides = [1, 2]", 2, {1, 4, 9, 10}, 6);
}

TEST_P(CpuConvChain, ExpandsApartFromAWideWindow) {
  for (const char* window : {"pads = [0, 9, 3, 0], strides = [3, 3]", "pads = [1, 20, 1, 20], dilations = [1, 20]"}) {
    const Network network(
        StrCat("a = Conv(x, e) b = Conv<group = 6, ", window, ">(a, d) y = Conv(b, p)"),
        {{"x", Random({1, 4, 5, 7}, 1)}},
        {{"e", Weights({6, 4, 1, 1}, 2)}, {"d", Weights({6, 1, 3, 3}, 3)}, {"p", Weights({5, 6, 1, 1}, 4)}});
    EXPECT_EQ(network.Nodes("last.Conv"), 1);
    EXPECT_TRUE(network.MatchesFloat64());
  }
}

TEST_P(CpuConvChain, AddsResidualsAndShortcuts) {
  const Inputs weights = {
      {"d", Weights({20, 1, 3, 3}, 2)}, {"e", Weights({35, 20, 1, 1}, 3)}, {"p", Weights({20, 35, 1, 1}, 4)}};
  const std::string block =
      "a = Conv<group = 20, pads = [1, 1, 1, 1]>(x, d) b = Conv(a, e) c = Gelu(b) f = Conv(c, p) ";
  for (const char* end : {"y = Add(f, x)", "y = Add(f, a)", "s = Add(a, f) y = Relu(s)", "s = Relu(f) y = Add(s, a)"}) {
    ExpectChains(1, block + end, {{"x", Random({2, 20, 3, 5}, 1)}}, weights, {"last.Conv", "Add"});
  }
}

TEST_P(CpuConvChain, SqueezesAndExcites) {
  const auto expect = [](const Shape& x, int64_t wide, std::string_view gate) {
    ExpectChains(3,
                 StrCat("a = Conv(x, e) b = Conv<group = ", wide, ", pads = [1, 1, 1, 1]>(a, d) c = Sigmoid(b) ",
                        "m = GlobalAveragePool(c) q = Conv(m, s) r = Relu(q) t = Conv(r, u) g = HardSigmoid(t) ", gate),
                 {{"x", Random(x, 1)}},
                 {{"e", Weights({wide, x[1], 1, 1}, 2)},
                  {"d", Weights({wide, 1, 3, 3}, 3)},
                  {"s", Weights({4, wide, 1, 1}, 4)},
                  {"u", Weights({wide, 4, 1, 1}, 5)},
                  {"p", Weights({wide, wide, 1, 1}, 6)}},
                 {"ReduceMean", "Mul", "last.Conv"});
  };
  expect({3, 4, 3, 5}, 70, "h = Mul(g, c) y = Conv(h, p)");
  expect({1, 2, 3, 131}, 6, "h = Mul(c, g) k = Conv(h, p) l = Relu(k) n = Conv(l, p) y = Add(n, h)");
}

TEST_P(CpuConvChain, RunsLayersApartWherePixelsAreFew) {
  ExpectChains(
      1, "h = Mul(x, g) a = Conv(h, e) b = Relu(a) c = Conv(b, s) d = Conv(c, p) y = Add(d, h)",
      {{"x", Random({1, 130, 1, 3}, 1)}, {"g", Random({1, 130, 1, 1}, 2)}},
      {{"e", Weights({260, 130, 1, 1}, 3)}, {"s", Weights({261, 260, 1, 1}, 4)}, {"p", Weights({130, 261, 1, 1}, 5)}},
      {"last.Conv"});
}

TEST_P(CpuConvChain, TakesALonePixelInWideTiles) {
  ExpectChains(1, "a = Conv(x, e, b) s = Gelu(a) c = PRelu(s, slopes) y = Conv(c, p)",
               {{"x", Random({1, 20, 1, 1}, 1)}},
               {{"e", Weights({275, 20, 1, 1}, 2)},
                {"b", Random({275}, 3)},
                {"slopes", Random({275, 1, 1}, 4)},
                {"p", Weights({130, 275, 1, 1}, 5)}});
}

TEST_P(CpuConvChain, ReadsAndWritesPartsOfTheChannels) {
  const Inputs x = {{"x", Random({2, 3, 4, 6}, 1)}};
  const Inputs weights = {
      {"w", Weights({29, 3, 1, 1}, 2)}, {"v", Weights({7, 29, 1, 1}, 3)}, {"u", Weights({7, 9, 1, 1}, 4)},
      {"k", Weights({20, 3, 2, 3}, 5)}, {"parts", Ints({2}, {9, 20})},    {"sizes", Ints({4}, {2, 20, 4, 6})},
      {"first", Ints({1}, {-12})},      {"end", Ints({1}, {-3})},         {"axis", Ints({1}, {1})}};
  const std::string split = "a = Conv(x, w) p, q = Split<axis = 1>(a, parts) ";
  ExpectChains(2, split + "r = Softplus(q) c = Concat<axis = 1>(r, p) y = Conv(c, v)", x, weights, {"Split", "Concat"});
  ExpectChains(
      2, split + "s = Conv<strides = [2, 3]>(x, k) r = Resize(s, , , sizes) c = Concat<axis = 1>(p, r) y = Conv(c, v)",
      x, weights, {"Resize", "Concat"});
  ExpectChains(1, "a = Conv(x, w) b = Softplus(a) s = Slice(b, first, end, axis) y = Conv(s, u)", x, weights,
               {"Slice"});
  // These take other pixels.
  for (const char* mode : {"mode = \"linear\"", "nearest_mode = \"ceil\"", "nearest_mode = \"floor\""}) {
    ExpectChains(2,
                 StrCat(split, "s = Conv<strides = [2, 3]>(x, k) r = Resize<", mode,
                        ">(s, , , sizes) c = Concat<axis = 1>(p, r) y = Conv(c, v)"),
                 x, weights);
  }
}

TEST_P(CpuConvChain, MapsEachChannel) {
  const Inputs x = {{"x", Random({2, 3, 5, 6}, 1)}};
  const Inputs weights = {{"w", Weights({21, 3, 1, 1}, 2)},
                          {"d", Weights({21, 1, 3, 3}, 3)},
                          {"v", Weights({21, 21, 1, 1}, 4)},
                          {"k", Weights({21, 3, 2, 2}, 5)},
                          {"s", Random({21, 1, 1}, 6)},
                          {"one", Random({1}, 7)},
                          {"g", Random({21}, 8)},
                          {"positive", RandomInts({21}, 1, 3, 9, kFloat32)}};
  ExpectChains(
      1, "a = Conv(x, w) b = PRelu(a, s) c = Conv<group = 21>(b, d) e = PRelu(c, s) f = Conv(e, v) y = PRelu(f, one)",
      x, weights, {"PRelu", "last.Conv"});
  ExpectChains(1,
               "a = Conv(x, w) b = HardSwish(a) c = Mul(one, b) e = Add(c, one) "
               "f = Conv<group = 21, pads = [1, 1, 1, 1]>(e, d) h = Tanh(f) i = Add(h, s) j = Mul(i, s) y = Relu(j)",
               x, weights, {"frit.Elementwise", "last.Conv"});
  ExpectChains(1, "a = Conv(x, k) b = Relu(a) n = BatchNormalization(b, g, g, g, positive) r = Relu(n) y = Conv(r, v)",
               x, weights, {"last.BatchNormalization"});
}

TEST_P(CpuConvChain, TakesSignalsAndVolumes) {
  ExpectChains(1, "a = Conv(x, e) b = Conv<group = 10, pads = [8, 0]>(a, d) y = Conv(b, p)",
               {{"x", Random({2, 3, 140}, 1)}},
               {{"e", Weights({10, 3, 1}, 2)}, {"d", Weights({10, 1, 9}, 3)}, {"p", Weights({4, 10, 1}, 4)}});
  ExpectChains(1, "b = Conv<group = 10, pads = [2, 0, 2, 0]>(x, d) y = Conv(b, p)", {{"x", Random({2, 10, 19, 1}, 1)}},
               {{"d", Weights({10, 1, 5, 1}, 3)}, {"p", Weights({4, 10, 1, 1}, 4)}});
  ExpectChains(1, "b = Conv<group = 6, pads = [1, 1, 1, 1, 1, 1]>(x, d) y = ReduceMean<keepdims = 0>(b, axes)",
               {{"x", Random({2, 6, 3, 4, 5}, 1)}},
               {{"d", Weights({6, 1, 3, 3, 3}, 3)}, {"axes", Ints({3}, {2, 3, -1})}});
}

TEST_P(CpuConvChain, KeepsANanWithinItsWindows) {
  Tensor x = Random({1, 2, 4, 11}, 1);
  x.mutable_data<float>()[21] = std::numeric_limits<float>::quiet_NaN();
  const Network network("a = Conv(x, e) b = Relu(a) c = Conv<group = 9, pads = [1, 1, 1, 1]>(b, d) y = Relu(c)",
                        {{"x", x}}, {{"e", Weights({9, 2, 1, 1}, 2)}, {"d", Weights({9, 1, 3, 3}, 3)}});
  EXPECT_TRUE(network.MatchesFloat64());
}

TEST_P(CpuConvChain, InterleavesCostlyActivations) {
  for (const char* activation :
       {"y = Gelu(a)", "y = Gelu<approximate = \"tanh\">(a)", "s = Sigmoid(a) y = Mul(a, s)"}) {
    for (const int64_t pixels : {3, 7, 15}) {
      ExpectChains(1, StrCat("a = Conv(x, w) ", activation), {{"x", Random({1, 6, pixels}, 1)}},
                   {{"w", Weights({112, 6, 1}, 2)}});
    }
  }
}

TEST(CpuConvChainRewrite, ConvolvesTheOperandsOfAConcatInTurn) {
  ExpectChains(0,
               "a = Conv(x, w) m = MaxPool<kernel_shape = [1, 1]>(a) s = Softplus(m) c = Concat<axis = 1>(s, m) "
               "d = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(c, v, b) y = Relu(d)",
               {{"x", Random({2, 3, 8, 9}, 1)}},
               {{"w", Weights({17, 3, 2, 2}, 2)}, {"v", Weights({9, 34, 3, 3}, 3)}, {"b", Random({9}, 4)}}, {"Concat"});
}

TEST(CpuConvChainRewrite, LeavesValuesThatOthersRead) {
  ExpectChains(
      0, "a = Conv(x, e) b = Conv<group = 6, pads = [1, 1, 1, 1]>(a, d) c = Conv(b, p) s = Sub(a, b) y = Sub(c, s)",
      {{"x", Random({1, 3, 4, 5}, 1)}},
      {{"e", Weights({6, 3, 1, 1}, 2)}, {"d", Weights({6, 1, 3, 3}, 3)}, {"p", Weights({6, 6, 1, 1}, 4)}});
}

TEST(CpuConvChainRewrite, ChecksTheExtentsOfItsSources) {
  constexpr std::string_view kModel = R"(g (float[1, 1, H, 2] a, float[1, 1, G, 2] b) => (y)
      <int64[4] first = {16, 1, 1, 2}, int64[4] second = {16, 32, 1, 1}> {
      w = ConstantOfShape<value = float[1] {0.5}>(first) v = ConstantOfShape<value = float[1] {0.25}>(second)
      p = Conv(a, w) q = Conv(b, w) c = Concat<axis = 1>(p, q) y = Conv(c, v) })";
  EXPECT_EQ(Count(Check(Load(kModel))->graph(), "last.ConvChain"), 1);
  EXPECT_NE(Failure(kModel, {{"a", Random({1, 1, 3, 2}, 1)}, {"b", Random({1, 1, 2, 2}, 2)}}).find("extents"),
            std::string::npos);
}

}  // namespace
}  // namespace frit::test
