#include "test/providers/cuda/harness/backends.h"
#include "test/support/float64_oracle.h"

// Integer sums are exact and the roundings are the CPU's, so results must be equal.
namespace frit::test {
namespace {

constexpr std::pair<DataType, DataType> kTypePairs[] = {
    {kUint8, kInt8}, {kInt8, kUint8}, {kInt8, kInt8}, {kUint8, kUint8}};

Tensor Bytes(const Shape& shape, DataType dtype, int seed) {
  return dtype == kInt8 ? RandomInts(shape, -128, 127, seed, dtype) : RandomInts(shape, 0, 255, seed, dtype);
}

Tensor Level(DataType dtype, int from_middle) { return Make(dtype, {}, {from_middle + (dtype == kInt8 ? 0.0 : 128)}); }

// Of nodes that end in `y`, run wholly on the device, where they must leave an `op`.
void ExpectEqual(SessionOptions options, std::string_view nodes, const Inputs& fed, const Inputs& constants,
                 std::string_view op) {
  options.strict = true;
  const Network network(nodes, fed, constants, options);
  EXPECT_GT(network.Nodes(op), 0) << nodes;
  EXPECT_TRUE(Close(network.Run(), Network(nodes, fed, constants).Run(), 0, 0)) << nodes;
}

TEST_P(Cuda, MatMulIntegerIsExactInEachKernel) {
  constexpr std::string_view kNode = "y = MatMulInteger(a, b, az, bz)";
  // Tiles with ragged edges, few rows, a thin product and an empty sum.
  constexpr std::array<int64_t, 3> kSizes[] = {{67, 176, 70}, {9, 37, 5}, {3, 560, 7}, {6, 5, 3}, {5, 0, 2}};
  size_t turn = 0;
  for (const auto& [rows, depth, columns] : kSizes) {
    for (const bool is_packed : {true, false}) {
      const auto [left, right] = kTypePairs[turn++ % 3];
      Inputs fed = {{"a", Bytes({rows, depth}, left, 1)}, {"az", Bytes({rows}, left, 2)}};
      Inputs weights = {{"b", Bytes({depth, columns}, right, 3)}, {"bz", Bytes({columns}, right, 4)}};
      if (!is_packed) fed.merge(weights);
      ExpectEqual(Options(), kNode, fed, weights, "MatMulInteger");
    }
  }
}

TEST_P(Cuda, MatMulIntegerTakesTheExtremeLevels) {
  for (const auto& [left, right] : kTypePairs) {
    const auto filled = [](DataType dtype, const Shape& shape, int from_middle) {
      return Make(dtype, shape, std::vector(ElementCount(shape), Level(dtype, from_middle).ToDoubles()[0]));
    };
    ExpectSameAsCpu("y = MatMulInteger(a, b, az, bz) z = MatMulInteger(a, b)",
                    {{"a", filled(left, {5, 33}, -128)},
                     {"az", Level(left, 127)},
                     {"b", filled(right, {33, 2}, 127)},
                     {"bz", Level(right, -128)}},
                    "y, z");
  }
}

TEST_P(Cuda, MatMulIntegerBroadcastsItsBatchAndItsZeroPoints) {
  constexpr int64_t kDepth = 32;
  for (const auto& [a, az, b, bz] : {std::array<Shape, 4>{{{2, 3, kDepth}, {}, {kDepth, 3}, {1}}},
                                     {{{2, 3, kDepth}, {3}, {kDepth, 2}, {}}},
                                     {{{2, 1, 5, kDepth}, {2, 1, 5, 1}, {2, kDepth, 3}, {2, 1, 3}}},
                                     {{{3, 1, kDepth}, {3, 1, 1}, {3, kDepth, 2}, {2}}},
                                     {{{kDepth}, {1}, {2, kDepth, 3}, {}}},
                                     {{{2, 3, kDepth}, {}, {kDepth}, {}}},
                                     {{{kDepth}, {}, {kDepth}, {}}}}) {
    const Inputs fed = {{"a", Bytes(a, kUint8, 1)}, {"az", Bytes(az, kUint8, 2)}};
    Inputs operands = {{"b", Bytes(b, kInt8, 3)}, {"bz", Bytes(bz, kInt8, 4)}};
    ExpectEqual(Options(), "y = MatMulInteger(a, b, az, bz)", fed, operands, "MatMulInteger");
    operands.insert(fed.begin(), fed.end());
    ExpectSameAsCpu("y = MatMulInteger(a, b, az, bz)", operands);
  }
}

TEST_P(Cuda, ConvIntegerTakesAnyWindowInEitherLayout) {
  struct Case {
    const char* attributes;
    Shape x, w;
  };
  size_t turn = 0;
  for (const auto& [attributes, x, w] :
       {Case{"pads = [1, 1, 1, 1]", {2, 16, 6, 6}, {9, 16, 3, 3}},
        {"strides = [2, 2], pads = [3, 0, 1, 2]", {1, 3, 9, 8}, {24, 3, 4, 3}},
        {"group = 2, dilations = [3], pads = [7, 2]", {2, 40, 7}, {10, 20, 2}},
        {"strides = [1, 2, 3], auto_pad = \"SAME_LOWER\"", {1, 9, 2, 3, 5}, {8, 9, 2, 2, 2}},
        {"pads = [1, 0, 0, 0]", {2, 32, 1, 3}, {3, 32, 2, 3}},
        {"group = 5, pads = [1, 1, 1, 1], strides = [2, 1]", {2, 5, 5, 3}, {5, 1, 3, 3}},
        {"group = 2", {1, 6, 4, 4}, {4, 3, 2, 2}}}) {
    const std::string node = StrCat("y = ConvInteger<", attributes, ">(x, w, xz, wz)");
    const auto [left, right] = kTypePairs[turn++ % 4];
    const Inputs fed = {{"x", Bytes(x, left, 1)}, {"xz", Level(left, -51)}};
    const Inputs weights = {{"w", Bytes(w, right, 2)}, {"wz", Bytes({w[0]}, right, 3)}};
    ExpectEqual(Options(), node, fed, weights, "last.ConvInteger");
    SessionOptions channels_first = Options();
    channels_first.rewrites.disabled.insert("channels_last");
    ExpectEqual(channels_first, node, fed, weights, "ConvInteger");
  }
}

Inputs ConvWeights(DataType result, int64_t groups) {
  return {{"xs", Floats({}, {0.0213})},
          {"w", Bytes({16, 16 / groups, 3, 3}, kInt8, 2)},
          {"ws", Floats({16}, {.011, .013, .017, .019, .023, .029, .031, .037, .041, .043, .047, .053, .059, .061, .067,
                               .071})},
          {"wz", RandomInts({16}, -2, 2, 4, kInt8)},
          {"ys", Floats({}, {groups == 1 ? 0.93 : 0.27})},
          {"yz", Level(result, -27)}};
}

TEST_P(Cuda, QLinearConvRoundsAsTheCpu) {
  for (const int64_t groups : {1, 16}) {
    const auto [from, to] = kTypePairs[groups == 1 ? 0 : 1];
    Inputs weights = ConvWeights(to, groups);
    weights["b"] = RandomInts({16}, -9999, 9999, 5, kInt32);
    ExpectEqual(Options(),
                StrCat("y = QLinearConv<pads = [1, 1, 1, 1], group = ", groups, ">(x, xs, xz, w, ws, wz, ys, yz, b)"),
                {{"x", Bytes({1, 16, 7, 7}, from, 1)}, {"xz", Level(from, -8)}}, weights, "last.QLinearConv");
  }
}

TEST_P(Cuda, AQdqBlockStaysInBytesAndRoundsAsTheCpu) {
  const std::string convolution = R"(
    real = DequantizeLinear(x, xs, xz)   filters = DequantizeLinear<axis = 0>(w, ws, wz)
    c = Conv<pads = [1, 1, 1, 1]>(real, filters, b) )";
  const std::string block = convolution + R"(
    r = Relu(c)   q = QuantizeLinear(r, ys, yz)   d = DequantizeLinear(q, ys, yz)
    s = Add(d, real)   t = Clip(s, low, high)   u = QuantizeLinear(t, ss, yz)   v = DequantizeLinear(u, ss, yz)
    m = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 1]>(v)   y = QuantizeLinear(m, ss, yz))";
  for (const DataType dtype : {kUint8, kInt8}) {
    Inputs weights = ConvWeights(dtype, 1);
    weights.insert({{"b", Random({16}, 5)},
                    {"xz", Level(dtype, 9)},
                    {"ss", Floats({}, {0.61})},
                    {"low", Floats({}, {-1.5})},
                    {"high", Floats({}, {70})}});
    const Inputs fed = {{"x", Bytes({1, 16, 5, 6}, dtype, 1)}};
    ExpectEqual(Options(), block, fed, weights, "frit.QuantizedAdd");
    ExpectEqual(Options(), convolution + "y = Identity(c)", fed, weights, "last.QuantizedConv");
  }
}

TEST_P(Cuda, LevelsStayOnTheDeviceThroughAGateAndAsTheyMove) {
  constexpr std::string_view kNodes = R"(
    real = DequantizeLinear(x, xs, xz)   filters = DequantizeLinear<axis = 0>(w, ws, wz)
    c = Conv<pads = [1, 1, 1, 1]>(real, filters)   q = QuantizeLinear(c, ys, yz)   d = DequantizeLinear(q, ys, yz)
    g = Abs(d)   gq = QuantizeLinear(g, ss, yz)   gd = DequantizeLinear(gq, ss, yz)
    m = Mul(d, gd)   mq = QuantizeLinear(m, ss, yz)   md = DequantizeLinear(mq, ss, yz)
    l, r = Split<axis = 1, num_outputs = 2>(md)   lq = QuantizeLinear(l, ss, yz)   ld = DequantizeLinear(lq, ss, yz)
    rq = QuantizeLinear(r, ys, yz)   rd = DequantizeLinear(rq, ys, yz)
    j = Concat<axis = 1>(rd, ld)   jq = QuantizeLinear(j, ss, yz)   jd = DequantizeLinear(jq, ss, yz)
    u = Resize(jd, , twice)   p = Pad(u, pads)   y = QuantizeLinear(p, ss, yz))";
  for (const DataType dtype : {kUint8, kInt8}) {
    Inputs weights = ConvWeights(dtype, 1);
    weights.insert({{"xz", Level(dtype, 9)},
                    {"ss", Floats({}, {64})},
                    {"twice", Floats({4}, {1, 1, 2, 2})},
                    {"pads", Ints({8}, {0, 0, 1, 2, 0, 0, 3, 0})}});
    ExpectEqual(Options(), kNodes, {{"x", Bytes({1, 16, 5, 6}, dtype, 1)}}, weights, "Resize");
  }
}

TEST_P(Cuda, QuantizedAddTakesAnyCountAndScale) {
  for (const auto& [first, second] : kTypePairs) {
    for (const auto& [count, scale] : {std::pair{1024, 0.5}, {37, -0.037}}) {
      ExpectSameAsCpu("y = frit.QuantizedAdd<min = -3.0, max = 40.0>(a, as, az, b, bs, \"\", ys, yz)",
                      {{"a", Bytes({count}, first, 1)},
                       {"as", Floats({}, {0.25})},
                       {"az", Level(first, 3)},
                       {"b", Bytes({count}, second, 2)},
                       {"bs", Floats({}, {0.1})},
                       {"ys", Floats({}, {scale})},
                       {"yz", Level(second, -20)}});
    }
  }
}

TEST_P(Cuda, DynamicQuantizeLinearFindsTheRangeOfAnyCount) {
  for (const Tensor& x : {Random({5}, 1), Random({3, 1500}, 2), Floats({3}, {0, 0, 0}), Floats({2}, {1, 2.5}),
                          Floats({2}, {-1, -2.5}), Floats({0}, {})}) {
    ExpectSameAsCpu("y, s, z = DynamicQuantizeLinear(x)", {{"x", x}}, "y, s, z", 0);
  }
  ExpectSameAsCpu("y, s, z = DynamicQuantizeLinear(x)", {{"x", Random({300, 1001}, 3)}}, "y, s", 0);
}

TEST_P(Cuda, ConversionsOfLevelsJoinTheirChain) {
  for (const DataType dtype : {kUint8, kInt8}) {
    const Inputs weights = {{"s", Floats({3}, {0.01, 0.5, 0.003})}, {"z", Bytes({3}, dtype, 2)}};
    for (const auto& [nodes, x] :
         {std::pair{"y = QuantizeLinear(x, s, z)", Random({2, 3, 50}, 1)},
          {"y = DequantizeLinear(x, s, z)", Bytes({2, 3, 50}, dtype, 1)},
          {"q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Relu(d)", Random({2, 3, 50}, 1)},
          {"y = DequantizeLinear(x, s)", RandomInts({2, 3}, -(1 << 30), 1 << 30, 1, kInt32)}}) {
      ExpectEqual(Options(), nodes, {{"x", x}}, weights, "frit.Elementwise");
    }
    // Out of range, a float saturates to int32 and then wraps around.
    ExpectEqual(Options(), StrCat("b = Cast<to = ", static_cast<int>(dtype), ">(x) f = Cast<to = 1>(b) y = Neg(f)"),
                {{"x", Floats({8}, {-1e10, -300.7, -128.5, -0.9, 127.9, 200, 256, 1e10})}}, {}, "frit.Elementwise");
  }
}

TEST_P(Cuda, LevelsAreCastComparedPooledAndResized) {
  for (const DataType dtype : {kUint8, kInt8}) {
    ExpectSameAsCpu(R"(
      y = Cast<to = 7>(x)   half = Cast<to = 10>(x)   signed = Cast<to = 3>(x)   clipped = Clip(x, low)
      best = ArgMax<axis = 1>(x)   worst = ArgMin(x)
      pooled = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 1, 1]>(x)
      scales = Constant<value = float[4] {1, 1, 2, 1.5}>()   resized = Resize(x, "", scales))",
                    {{"x", Bytes({1, 3, 4, 6}, dtype, 1)}, {"low", Level(dtype, -5)}},
                    "y, half, signed, clipped, best, worst, pooled, resized", 0);
  }
}

}  // namespace
}  // namespace frit::test
