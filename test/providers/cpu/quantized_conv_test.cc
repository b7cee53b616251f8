#include <gmock/gmock.h>

#include "absl/strings/str_replace.h"
#include "test/providers/cpu/instruction_sets.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

// Fed weights leave an integer convolution to its decomposition, which is the oracle. Scales are powers of two where
// results must be equal, since then neither side rounds before the last step.
namespace frit::test {
namespace {

int Lowest(DataType dtype) { return dtype == kInt8 ? -128 : 0; }

Tensor Bytes(const Shape& shape, DataType dtype, int seed) {
  return RandomInts(shape, Lowest(dtype), Lowest(dtype) + 255, seed, dtype);
}

Tensor Level(DataType dtype, int above_lowest) { return Make(dtype, {}, {1.0 * Lowest(dtype) + above_lowest}); }

Tensor Scale(double value) { return Floats({}, {value}); }

Tensor FilterScales(int64_t filters) {
  std::vector<double> scales(filters);
  for (int64_t f = 0; f < filters; ++f) scales[f] = 1.0 / (64 << f % 3);
  return Floats({filters}, scales);
}

Tensor RunFed(std::string_view nodes, Inputs inputs, const Inputs& weights) {
  inputs.insert(weights.begin(), weights.end());
  return Network(nodes, inputs, {}, Unfused()).Run();
}

void ExpectSums(std::string_view attributes, const Shape& x, const Shape& w) {
  const std::string node = StrCat("y = ConvInteger<", attributes, ">(x, w, xz, wz)");
  // Mostly small, as trained weights are.
  std::vector<double> trained = Random(w, 2).ToDoubles();
  for (double& level : trained) level = std::clamp(28 * level, -128.0, 127.0);
  std::vector<double> lopsided = trained;
  for (double& level : lopsided) level = std::clamp(level + 170, 0.0, 255.0);
  lopsided.back() = 0;
  const std::pair<DataType, Inputs> cases[] = {
      {kUint8, {{"w", Make(kUint8, w, lopsided)}, {"wz", Level(kUint8, 170)}}},
      {kUint8, {{"w", Make(kInt8, w, trained)}, {"wz", Level(kInt8, 128)}}},
      {kInt8, {{"w", RandomInts(w, 100, 160, 2, kUint8)}, {"wz", Bytes({w[0]}, kUint8, 3)}}},
      {kInt8, {{"w", Bytes(w, kInt8, 2)}, {"wz", Level(kInt8, 7)}}}};
  for (const auto& [dtype, weights] : cases) {
    const Inputs fed = {{"x", Bytes(x, dtype, 1)}, {"xz", Level(dtype, 77)}};
    const Tensor expected = RunFed(node, fed, weights);
    ForEachInstructionSet([&] {
      const Network network(node, fed, weights, {.threads = 3});
      EXPECT_EQ(network.Nodes("last.ConvInteger"), 1) << node;
      EXPECT_TRUE(network.Run() == expected) << node << " on " << Name(dtype);
    });
  }
}

FRIT_SIMD_SUITE(IntegerConv);

TEST_P(IntegerConv, TakesAnyWindow) {
  ExpectSums("group = 1", {2, 40, 9, 13}, {70, 40, 1, 1});
  ExpectSums("group = 2", {2, 10, 61}, {22, 5, 1});
  ExpectSums("strides = [2, 2]", {1, 16, 9, 8}, {16, 16, 1, 1});
  ExpectSums("strides = [2, 2], pads = [3, 3, 3, 3]", {1, 3, 23, 20}, {20, 3, 7, 7});
  ExpectSums("pads = [4, 6, 0, 5]", {2, 2, 3, 2}, {5, 2, 2, 5});
  ExpectSums("dilations = [9], pads = [18, 18]", {2, 33, 130}, {17, 33, 5});
  ExpectSums("strides = [1, 2, 3], auto_pad = \"SAME_LOWER\"", {2, 4, 4, 5, 7}, {6, 4, 3, 2, 3});
  ExpectSums("group = 3, pads = [1, 0, 1, 2], dilations = [2, 1]", {2, 12, 7, 6}, {201, 4, 3, 3});
  ExpectSums("group = 4", {1, 4, 6, 6}, {8, 1, 3, 3});
  ExpectSums("pads = [1, 1]", {1, 801, 14}, {19, 801, 3});
  // In place, with a last block that must not be read past; then with gaps that are not staged.
  ExpectSums("group = 1", {1, 7, 30, 31}, {8, 7, 2, 3});
  ExpectSums("group = 1", {1, 64, 5, 7}, {40, 64, 1, 1});
  ExpectSums("dilations = [40, 30], pads = [40, 30, 40, 30]", {1, 5, 6, 7}, {9, 5, 3, 3});
  ExpectSums("strides = [5, 4], pads = [1, 1, 1, 1]", {9, 6, 11, 13}, {9, 6, 2, 3});
}

// Such an image is expected to be mostly small, so that its larger levels and the weights' are multiplied apart.
TEST_P(IntegerConv, DoesNotSaturateOnARectifiedImage) {
  constexpr std::string_view kNode = "y = ConvInteger<pads = [1, 1], group = 2>(x, w, xz, wz)";
  constexpr int64_t kFilters = 74, kDepth = 3 * 67;
  for (const int usual : {31, 32, 50, 63, 64, 100, 127}) {
    Tensor w = RandomInts({kFilters, kDepth / 3, 3}, -usual, usual, 2, kInt8);
    std::fill_n(w.mutable_data<int8_t>(), kDepth, usual);
    std::fill_n(w.mutable_data<int8_t>() + kDepth, kDepth, -usual);
    std::fill_n(w.mutable_data<int8_t>() + 40 * kDepth, 30, -128);
    const DataType dtype = usual % 2 == 0 ? kUint8 : kInt8;
    const Inputs weights = {{"w", w}, {"xz", Level(dtype, 0)}, {"wz", Level(kInt8, usual == 50 ? 130 : 128)}};
    for (const auto& [low, high] : {std::pair{0, 255}, {0, 131}, {255, 255}}) {
      const Inputs fed = {{"x", RandomInts({1, 134, 131}, Lowest(dtype) + low, Lowest(dtype) + high, 1, dtype)}};
      const Tensor expected = RunFed(kNode, fed, weights);
      ForEachInstructionSet([&] {
        EXPECT_TRUE(Network(kNode, fed, weights).Run() == expected) << usual << " on " << low << " to " << high;
      });
    }
  }
}

TEST_P(IntegerConv, TakesAnyDepthwiseWindow) {
  ExpectSums("group = 37, pads = [1, 1, 1, 1]", {2, 37, 11, 21}, {37, 1, 3, 3});
  ExpectSums("group = 16, strides = [2, 2], auto_pad = \"SAME_UPPER\"", {1, 16, 13, 30}, {16, 1, 5, 5});
  ExpectSums("group = 3, dilations = [3], pads = [9, 0]", {2, 3, 50}, {3, 1, 4});
  ExpectSums("group = 9, pads = [1, 0, 1, 1, 2, 0]", {1, 9, 3, 4, 5}, {9, 1, 2, 3, 2});
  ExpectSums("group = 107", {1, 107, 5, 6}, {107, 1, 3, 3});
  ExpectSums("group = 11, pads = [1, 1, 1, 1]", {1, 11, 5, 6}, {33, 1, 3, 3});
}

TEST_P(IntegerConv, RequantizesAsQLinearConvIsDefined) {
  for (const auto& [from, to] : {std::pair{kUint8, kInt8}, {kInt8, kUint8}}) {
    for (const int64_t groups : {1, 21}) {
      const std::string node =
          StrCat("y = QLinearConv<pads = [1, 1, 1, 1], group = ", groups, ">(x, xs, xz, w, ws, wz, ys, yz, b)");
      const Inputs fed = {{"x", Bytes({2, 21, 9, 7}, from, 1)}, {"xs", Scale(0.0213)}, {"xz", Level(from, 120)}};
      const Inputs weights = {{"w", Bytes({21, 21 / groups, 3, 3}, kInt8, 2)},
                              {"ws", Random({21}, 3)},
                              {"wz", RandomInts({21}, -2, 2, 4, kInt8)},
                              {"ys", Scale(7.3)},
                              {"yz", Level(to, 101)},
                              {"b", RandomInts({21}, -9999, 9999, 5, kInt32)}};
      ForEachInstructionSet([&] {
        const Network network(node, fed, weights);
        EXPECT_EQ(network.Nodes("last.QLinearConv"), 1);
        EXPECT_EQ(network.Run(), RunFed(node, fed, weights)) << node;
      });
    }
  }
}

TEST(IntegerConvLayout, MayHaveItsChannelsFirst) {
  constexpr std::string_view kNode = "y = ConvInteger<pads = [1, 0, 1, 2]>(x, w)";
  const Inputs x = {{"x", Bytes({2, 5, 4, 7}, kInt8, 1)}}, w = {{"w", Bytes({9, 5, 3, 2}, kUint8, 2)}};
  Inputs both = x;
  both.insert(w.begin(), w.end());
  const Network folded(kNode, {}, both);
  EXPECT_EQ(folded.Nodes("last.ConvInteger"), 0);
  EXPECT_EQ(folded.Run(), RunFed(kNode, x, w));
}

TEST(IntegerConvOperands, MustFitTheFilters) {
  EXPECT_THAT(Failure("g (uint8[1, 2, 5] x, uint8[3, 2, 1] w, uint8[2] z) => (y) { y = ConvInteger(x, w, , z) }"),
              testing::HasSubstr("w_zero_point"));
  EXPECT_THAT(Failure("g (uint8[1, 2, 5] x, uint8[3, 2, 1] w, uint8[2] z) => (y) { y = ConvInteger(x, w, z) }"),
              testing::HasSubstr("x_zero_point"));
}

// A graph over the dequantised image a and the dequantised filters f, of 12 channels each.
class Dequantized {
 public:
  explicit Dequantized(std::string_view rest, DataType dtype = kUint8, const Inputs& changes = {})
      : nodes_(StrCat("a = DequantizeLinear(x, xs, xz) f = DequantizeLinear<axis = 0>(w, ws) ", rest)),
        fed_({{"x", Bytes({2, 12, 9, 7}, dtype, 1)}}),
        weights_(WeightsFor(dtype, changes)),
        network_(nodes_, fed_, weights_) {}

  int Nodes(std::string_view op) const { return network_.Nodes(op); }
  testing::AssertionResult IsExact() const {
    return Close(network_.Run(), RunFed(nodes_, fed_, weights_), 0, 0) << " in " << nodes_;
  }

 private:
  static Inputs WeightsFor(DataType dtype, Inputs weights) {
    weights.insert({{"xs", Scale(1.0 / 32)},
                    {"xz", Level(dtype, 121)},
                    {"w", RandomInts({12, 12, 3, 3}, -40, 40, 2, kInt8)},
                    {"ws", FilterScales(12)},
                    {"bias", RandomInts({12}, -9999, 9999, 3, kInt32)},
                    {"bs", Scale(1.0 / 2048)},
                    {"ys", Scale(1.0 / 8)},
                    {"yz", Level(dtype, 99)},
                    {"low", Scale(-1.3)},
                    {"high", Scale(6)}});
    return weights;
  }

  std::string nodes_;
  Inputs fed_, weights_;
  Network network_;
};

constexpr std::string_view kConv = "b = DequantizeLinear(bias, bs) c = Conv<pads = [1, 1, 1, 1]>(a, f, b) ";

FRIT_SIMD_SUITE(DequantizedConv);

TEST_P(DequantizedConv, AbsorbsItsActivationAndItsQuantize) {
  for (const DataType dtype : {kUint8, kInt8}) {
    for (const char* tail :
         {"y = QuantizeLinear(c, ys, yz)", "r = Relu(c) y = QuantizeLinear(r, ys, yz)",
          "r = Clip(c, low, high) y = QuantizeLinear(r, ys)", "r = Clip(c, high, low) y = QuantizeLinear(r, ys, yz)",
          "r = Clip(c, , high) y = QuantizeLinear<output_dtype = 3>(r, ys)", "y = Identity(c)"}) {
      const Dequantized graph(StrCat(kConv, tail), dtype);
      EXPECT_EQ(graph.Nodes("last.QuantizedConv"), 1) << tail;
      EXPECT_EQ(graph.Nodes("frit.Elementwise"), 0) << tail;
      EXPECT_TRUE(graph.IsExact());
    }
  }
}

TEST_P(DequantizedConv, KeepsBytesChannelsLastThroughABlock) {
  for (const DataType dtype : {kUint8, kInt8}) {
    const Dequantized graph(StrCat(kConv, R"(
      q = QuantizeLinear(c, ys, yz)  d = DequantizeLinear(q, ys, yz)
      m = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(d)
      mq = QuantizeLinear(m, ys, yz)  md = DequantizeLinear(mq, ys, yz)
      e = Conv<pads = [1, 1, 1, 1]>(md, f)  eq = QuantizeLinear(e, big, xz)  ed = DequantizeLinear(eq, big, xz)
      s = Add(ed, md)  r = Relu(s)  sq = QuantizeLinear(r, odd, yz)
      y = com.microsoft.QLinearAdd(sq, odd, yz, mq, ys, , odd, xz))"),
                            dtype, {{"big", Scale(1)}, {"odd", Scale(0.731)}});
    EXPECT_EQ(graph.Nodes("last.QuantizedConv"), 1);
    EXPECT_EQ(graph.Nodes("last.fused.QuantizedConv"), 1);
    EXPECT_EQ(graph.Nodes("last.MaxPool"), 1);
    EXPECT_EQ(graph.Nodes("frit.QuantizedAdd"), 1);
    EXPECT_EQ(graph.Nodes("frit.Elementwise"), 0);
    EXPECT_EQ(graph.Nodes("Transpose"), 2);
    EXPECT_TRUE(graph.IsExact());
  }
}

TEST_P(DequantizedConv, AddsWithTheRoundingsOfTheGraph) {
  for (const DataType dtype : {kUint8, kInt8}) {
    const Dequantized graph(
        "t = DequantizeLinear(other, ts) s = Add(a, t) y = QuantizeLinear(s, ys, yz)", dtype,
        {{"other", Bytes({2, 12, 9, 7}, kInt8, 4)}, {"xs", Scale(0.03)}, {"ts", Scale(0.01)}, {"ys", Scale(0.02)}});
    EXPECT_EQ(graph.Nodes("frit.QuantizedAdd"), 1);
    EXPECT_TRUE(graph.IsExact());
  }
}

// Whole, partial and half vectors of filters, and an odd number of positions.
TEST_P(DequantizedConv, LooksUpAndAddsInItsEpilogue) {
  constexpr std::string_view kNodes = R"(
    a = DequantizeLinear(x, xs, xz)  f = DequantizeLinear<axis = 0>(w, ws)  c = Conv<pads = [1, 1, 1, 1], group = GROUPS>(a, f)
    cq = QuantizeLinear(c, ys, yz)  cd = DequantizeLinear(cq, ys, yz)
    s = Sigmoid(cd)  sq = QuantizeLinear(s, gs, gz)  sd = DequantizeLinear(sq, gs, gz)
    m = Mul(cd, sd)  mq = QuantizeLinear(m, odd, yz)  md = DequantizeLinear(mq, odd, yz)
    t = Add(a, md)  r = Clip(t, , high)  y = QuantizeLinear(r, odd, xz))";
  for (const auto& [dtype, channels] : {std::pair<DataType, int64_t>{kUint8, 7}, {kInt8, 48}, {kUint8, 123}}) {
    for (const int64_t groups : {int64_t{1}, channels}) {
      const std::string nodes = absl::StrReplaceAll(kNodes, {{"GROUPS", StrCat(groups)}});
      const Inputs fed = {{"x", Bytes({1, channels, 3, 5}, dtype, 1)}};
      const Inputs weights = {
          {"xs", Scale(1.0 / 32)},        {"xz", Level(dtype, 121)},
          {"ws", FilterScales(channels)}, {"w", RandomInts({channels, channels / groups, 3, 3}, -20, 20, 2, kInt8)},
          {"ys", Scale(1.0 / 16)},        {"yz", Level(dtype, 99)},
          {"gs", Scale(0.0039)},          {"gz", Level(dtype, 0)},
          {"odd", Scale(0.0731)},         {"high", Scale(6)}};
      const Tensor expected = RunFed(nodes, fed, weights);
      ForEachInstructionSet([&] {
        const Network network(nodes, fed, weights);
        EXPECT_EQ(network.Nodes("last.fused.QuantizedConv"), 1);
        EXPECT_EQ(network.Nodes("cpu.Lookup") + network.Nodes("frit.QuantizedAdd"), 0);
        EXPECT_TRUE(network.Run() == expected) << channels << " channels in " << groups << " groups";
      });
    }
  }
}

TEST_P(DequantizedConv, PoolsLevels) {
  const std::pair<const char*, const char*> cases[] = {
      {"MaxPool<kernel_shape = [2, 3], pads = [1, 1, 1, 1], ceil_mode = 1, strides = [2, 2]>", "last.MaxPool"},
      {"AveragePool<kernel_shape = [2, 2], strides = [2, 2]>", "last.fused.QuantizedConv"},
      {"AveragePool<kernel_shape = [4, 2], pads = [1, 1, 2, 0], count_include_pad = 1>", "last.fused.QuantizedConv"},
      {"AveragePool<kernel_shape = [2, 2], pads = [1, 1, 1, 1]>", "last.AveragePool"},
      {"GlobalAveragePool", "cpu.QuantizedMean"}};
  for (const DataType dtype : {kUint8, kInt8}) {
    for (const auto& [pool, op] : cases) {
      const Dequantized graph(StrCat(kConv, "q = QuantizeLinear(c, ys, yz) d = DequantizeLinear(q, ys, yz) p = ", pool,
                                     "(d) y = QuantizeLinear(p, xs, xz)"),
                              dtype);
      EXPECT_EQ(graph.Nodes(op), 1) << pool;
      EXPECT_TRUE(graph.IsExact());
    }
  }
}

TEST_P(DequantizedConv, KeepsBytesChannelsLastAsTheyMove) {
  for (const DataType dtype : {kUint8, kInt8}) {
    const Dequantized graph(
        StrCat(kConv, R"(
      q = QuantizeLinear(c, ys, yz)  d = DequantizeLinear(q, ys, yz)
      l, r = Split<axis = 1, num_outputs = 2>(d)
      lq = QuantizeLinear(l, ys, yz)  ld = DequantizeLinear(lq, ys, yz)
      rq = QuantizeLinear(r, xs, xz)  rd = DequantizeLinear(rq, xs, xz)
      j = Concat<axis = 1>(rd, ld)  jq = QuantizeLinear(j, ys, yz)  jd = DequantizeLinear(jq, ys, yz)
      u = Resize(jd, , twice)  p = Pad(u, pads)  e = Conv(p, f)  y = QuantizeLinear(e, big, xz))"),
        dtype,
        {{"big", Scale(1)}, {"twice", Floats({4}, {1, 1, 2, 2})}, {"pads", Ints({8}, {0, 0, 1, 2, 0, 0, 3, 0})}});
    EXPECT_EQ(graph.Nodes("last.QuantizedConv"), 2);
    EXPECT_EQ(graph.Nodes("frit.Elementwise") + graph.Nodes("cpu.Dequantize"), 0);
    EXPECT_EQ(graph.Nodes("Transpose"), 2);
    EXPECT_TRUE(graph.IsExact());
  }
}

TEST_P(IntegerConv, ScalesItsSumsInItsEpilogue) {
  const Inputs weights = {{"w", Bytes({37, 6, 3}, kUint8, 2)},
                          {"wz", Level(kUint8, 140)},
                          {"scales", FilterScales(37).Reshaped({37, 1})},
                          {"bias", RandomInts({37, 1}, -99, 99, 3, kFloat32)}};
  const Inputs fed = {
      {"x", Bytes({2, 6, 11}, kUint8, 1)}, {"s", Scale(0.25)}, {"n", RandomInts({1, 37, 1}, -999, 999, 4, kInt32)}};
  for (const char* rest : {"a = Add(c, n) f = Cast<to = 1>(a) y = Mul(f, s)",
                           "f = Cast<to = 1>(c) m = Mul(f, scales) a = Add(bias, m) r = Abs(a) y = Sub(r, a)",
                           "f = Cast<to = 1>(c) m = Mul(f, s) r = Mul(m, scales) y = Add(r, m)"}) {
    const std::string nodes = StrCat("c = ConvInteger(x, w, , wz) ", rest);
    ForEachInstructionSet([&] {
      const Network network(nodes, fed, weights);
      EXPECT_EQ(network.Nodes("last.fused.ConvInteger"), 1) << rest;
      EXPECT_TRUE(Close(network.Run(), RunFed(nodes, fed, weights), 0, 0)) << rest;
    });
  }
}

TEST(DequantizedConvNearMiss, StaysInFloatsIfAScaleVariesByChannel) {
  for (const char* rest : {"g = DequantizeLinear<axis = 1>(w, ws) y = Conv(a, g)",
                           "g = DequantizeLinear<axis = 1>(x, ws) y = Conv(g, f)"}) {
    const Dequantized graph(rest);
    EXPECT_EQ(graph.Nodes("last.Conv"), 1) << rest;
    EXPECT_TRUE(graph.IsExact());
  }
}

TEST(DequantizedConvNearMiss, LeavesAQuantizeThatItCannotAbsorb) {
  for (const char* tail : {"y = QuantizeLinear<axis = 1>(c, ws)", "r = Relu(c) y = QuantizeLinear(r, low, yz)",
                           "r = Abs(c) y = QuantizeLinear(r, ys, yz)", "y = QuantizeLinear<output_dtype = 5>(c, ys)",
                           "q = QuantizeLinear(c, ys, yz) d = DequantizeLinear(q, ys, yz) y = Sub(c, d)"}) {
    const Dequantized graph(StrCat(kConv, tail));
    EXPECT_EQ(graph.Nodes("last.QuantizedConv"), 1) << tail;
    EXPECT_GE(graph.Nodes("frit.Elementwise") + graph.Nodes("cpu.Quantize"), 1) << tail;
    EXPECT_TRUE(graph.IsExact());
  }
}

TEST(DequantizedConvNearMiss, PoolsAndAddsInFloatsWhereLevelsWouldNotDo) {
  for (const char* rest :
       {"n = DequantizeLinear(x, low) m = MaxPool<kernel_shape = [2, 2]>(n) y = QuantizeLinear(m, low)",
        "t = DequantizeLinear(yz, ys) s = Add(a, t) y = QuantizeLinear(s, ys, yz)",
        "t = DequantizeLinear<axis = 1>(x, ws) s = Add(a, t) y = QuantizeLinear(s, ys, yz)"}) {
    const Dequantized graph(rest);
    EXPECT_EQ(graph.Nodes("frit.QuantizedAdd"), 0) << rest;
    EXPECT_GE(graph.Nodes("frit.Elementwise") + graph.Nodes("cpu.Lookup"), 1) << rest;
    EXPECT_TRUE(graph.IsExact());
  }
}

}  // namespace
}  // namespace frit::test
