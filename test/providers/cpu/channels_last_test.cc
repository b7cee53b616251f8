#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// `middle` leads from a to b, two images of 12 channels that lie between convolutions.
Network Between(std::string_view middle, Inputs weights = {}) {
  weights["w"] = Random({12, 3, 3, 3}, 2);
  weights["v"] = Random({5, 12, 1, 1}, 3);
  return {StrCat("a = Conv(x, w) ", middle, " y = Conv(b, v)"), {{"x", Random({2, 3, 11, 12}, 1)}}, weights};
}

void ExpectKeepsLayout(std::string_view middle, const Inputs& weights = {}) {
  const Network network = Between(middle, weights);
  EXPECT_TRUE(network.MatchesFloat64());
  EXPECT_EQ(network.Nodes("Transpose"), 2) << middle;
}

FRIT_SIMD_SUITE(ChannelsLast);

TEST_P(ChannelsLast, Pools) {
  ExpectKeepsLayout("b = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(a)");
  ExpectKeepsLayout("b = AveragePool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(a)");
  ExpectKeepsLayout("b = LpPool<kernel_shape = [2, 2]>(a)");
}

TEST_P(ChannelsLast, Normalizes) {
  const Inputs affine = {{"g", Random({12}, 4)}, {"h", Random({12}, 5)}};
  ExpectKeepsLayout("b = frit.GroupNormalization<groups = 3, silu = 1>(a, g, h)", affine);
  ExpectKeepsLayout("r = Relu(a) n, s = frit.GroupNormalization<groups = 4>(a, g, h, r) b = Mul(n, s)", affine);
  ExpectKeepsLayout("b = GroupNormalization<num_groups = 2>(a, g, h)", affine);
  ExpectKeepsLayout("n = InstanceNormalization(a, g, h) b = Relu(n)", affine);
  ExpectKeepsLayout("e = Exp(g) r = Relu(a) n = BatchNormalization(r, g, h, h, e) b = Relu(n)", affine);
}

TEST(ChannelsLastLayout, PassesThroughElementwiseOperators) {
  ExpectKeepsLayout("s = Sigmoid(a) b = Mul(a, s)");
  ExpectKeepsLayout("b = PRelu(a, p)", {{"p", Random({12, 1, 1}, 4)}});
  ExpectKeepsLayout("r = Relu(a) b = Sub(p, r)", {{"p", Random({10}, 4)}});
  ExpectKeepsLayout("m = GlobalAveragePool(a) e = Conv(m, p) s = HardSigmoid(e) b = Mul(a, s)",
                    {{"p", Random({12, 12, 1, 1}, 4)}});
}

TEST(ChannelsLastLayout, PassesThroughOperatorsThatNameAxes) {
  ExpectKeepsLayout("p, q = Split<axis = 1, num_outputs = 2>(a) r = Relu(q) b = Concat<axis = 1>(r, p)");
  ExpectKeepsLayout("b = Resize<mode = \"linear\">(a, , , sizes)", {{"sizes", Ints({4}, {2, 12, 13, 20})}});
  ExpectKeepsLayout("b = Pad<mode = \"reflect\">(a, pads)", {{"pads", Ints({8}, {0, 0, 1, 2, 0, 0, 3, 0})}});
  ExpectKeepsLayout("b = Slice(a, first, end, axes)",
                    {{"first", Ints({1}, {1})}, {"end", Ints({1}, {6})}, {"axes", Ints({1}, {-2})}});
  ExpectKeepsLayout("b = Softmax<axis = 1>(a)");
}

TEST(ChannelsLastLayout, ShufflesChannelsWithinEachPixel) {
  // One Transpose is the shuffle itself.
  const std::string_view shuffle =
      "g = Reshape(a, grouped) t = Transpose<perm = [0, 2, 1, 3, 4]>(g) b = Reshape(t, flat)";
  const Network network =
      Between(shuffle, {{"grouped", Ints({5}, {2, 3, 4, 9, 10})}, {"flat", Ints({4}, {2, 12, 9, 10})}});
  EXPECT_TRUE(network.MatchesFloat64());
  EXPECT_EQ(network.Nodes("Transpose"), 3);
  EXPECT_TRUE(Between(shuffle, {{"grouped", Ints({5}, {2, 4, 9, 3, 10})}, {"flat", Ints({4}, {2, 12, 9, 10})}})
                  .MatchesFloat64());
}

TEST(ChannelsLastLayout, EndsBeforeALastUpsampling) {
  const std::unique_ptr<Session> session = Check(Load(R"(g (float[1, 2, 3, 4] x, float[5, 2, 1, 1] w) => (y)
      <float[4] scales = {1, 1, 2, 3}> { a = Conv(x, w) y = Resize<mode = "linear">(a, , scales) })"));
  EXPECT_NE(session->graph().outputs()[0]->ProducedBy("Resize"), nullptr);
  EXPECT_TRUE(Network(R"(a = Conv(x, w) y = Resize<mode = "linear">(a, , , sizes))", {{"x", Random({2, 2, 3, 4}, 1)}},
                      {{"w", Random({5, 2, 1, 1}, 2)}, {"sizes", Ints({4}, {2, 5, 7, 12})}})
                  .MatchesFloat64());
}

TEST(ChannelsLastLayout, ReturnsToChannelsFirstForOtherOperators) {
  EXPECT_TRUE(Between("b = CumSum(a, axis)", {{"axis", Ints({}, {1})}}).MatchesFloat64());
  EXPECT_TRUE(Between("b, i = MaxPool<kernel_shape = [2, 2]>(a)").MatchesFloat64());
  EXPECT_TRUE(Between("b = Transpose<perm = [0, 1, 3, 2]>(a)").MatchesFloat64());
}

TEST(ChannelsLastLayout, AbsorbsNoActivationWhoseOperandIsReadElsewhere) {
  EXPECT_TRUE(Between("r = Relu(a) b = Sub(a, r)").MatchesFloat64());
}

}  // namespace
}  // namespace frit::test
