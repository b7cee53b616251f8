#include <gmock/gmock.h>

#include <cmath>

#include "src/base/memory_account.h"
#include "test/support/float64_oracle.h"
#include "test/support/tensors.h"

// Nodes that pass their shape rules with extents or attributes far beyond the size of their data.
namespace frit::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kBillion = int64_t{1} << 30;
// The rules refuse more.
constexpr int64_t kMostEmptyTaps = 1 << 16;
constexpr int64_t kVast = sizeof(size_t) > 4 ? int64_t{1} << 40 : kBillion;

Tensor Empty(Shape shape, DataType dtype = kFloat32) { return Make(dtype, std::move(shape), {}); }

std::vector<Tensor> Results(std::string_view node, const Inputs& operands) {
  return Outputs(SingleNodeModel(node, operands), operands);
}

std::string NodeFailure(std::string_view node, const Inputs& operands) {
  return Failure(SingleNodeModel(node, operands), operands);
}

TEST(ExtremeShapes, ConvolvingAnEmptyImageGivesTheBias) {
  const Tensor bias = Floats({2}, {3, -4});
  const Tensor x = Empty({1, 0, kMostEmptyTaps, 2});
  const Tensor w = Empty({2, 0, kMostEmptyTaps, 1});
  const Tensor expected = Floats({1, 2, 1, 2}, {3, 3, -4, -4});
  EXPECT_TRUE(Close(Results("y = Conv(x, w, b)", {{"x", x}, {"w", w}, {"b", bias}})[0], expected));
  const Network constant("y = Conv(x, w, b)", {{"x", x}}, {{"w", w}, {"b", bias}});
  EXPECT_TRUE(Close(constant.Run(), expected));

  const Inputs transposed = {{"x", Empty({1, 0, kBillion})}, {"w", Empty({0, 2, 1})}, {"b", bias}};
  const std::string node = StrCat("y = ConvTranspose<strides = [", kBillion, "], output_shape = [2]>(x, w, b)");
  EXPECT_TRUE(Close(Results(node, transposed)[0], expected.Reshaped({1, 2, 2})));
}

TEST(ExtremeShapes, AnEmptyWeightIsNotPacked) {
  const Network network("y = MatMul(x, w)", {{"x", Empty({0, kVast})}}, {{"w", Empty({kVast, 0})}});
  EXPECT_EQ(network.Run().shape(), (Shape{0, 0}));
}

TEST(ExtremeShapes, PoolingAnEmptyImageGivesPadding) {
  const std::string window = StrCat("<kernel_shape = [", kBillion, ", 1], pads = [0, 1, 0, 0]>(x)");
  const Inputs operands = {{"x", Empty({1, 1, kBillion, 0})}};
  EXPECT_TRUE(Close(Results(StrCat("y = AveragePool", window), operands)[0], Floats({1, 1, 1, 1}, {0})));
  const std::vector<Tensor> located = Results(StrCat("y, i = MaxPool", window), operands);
  EXPECT_TRUE(Close(located[0], Floats({1, 1, 1, 1}, {-INFINITY})));
  EXPECT_TRUE(Close(located[1], Ints({1, 1, 1, 1}, {-1})));
}

TEST(ExtremeShapes, MaxPoolLocatesInAWindowFarLargerThanTheImage) {
  const std::vector<Tensor> results =
      Results(StrCat("y, i = MaxPool<auto_pad = \"SAME_UPPER\", kernel_shape = ", ToString(Shape(3, kBillion)), ">(x)"),
              {{"x", Floats({1, 2, 1, 1, 2}, {1, 5, 7, 7})}});
  EXPECT_TRUE(Close(results[0], Floats({1, 2, 1, 1, 2}, {5, 5, 7, 7})));
  EXPECT_TRUE(Close(results[1], Ints({1, 2, 1, 1, 2}, {1, 1, 2, 2})));
}

// A 1 x 1 convolution in front moves the pool to the NHWC layout.
TEST(ExtremeShapes, PoolingCostsNoMoreThanTheImageInAnyLayoutOrType) {
  const std::string extents = ToString(Shape(2, kBillion));
  const std::string window = StrCat("<ceil_mode = 1, kernel_shape = ", extents, ", strides = ", extents, ">");
  const std::vector<double> image = {1, 2, 2, 4};
  for (const auto& [op, expected] : {std::pair{"MaxPool", 4.0}, {"AveragePool", 2.25}, {"LpPool", 5.0}}) {
    for (const DataType dtype : {kFloat32, kFloat64, kFloat16}) {
      EXPECT_TRUE(Close(Results(StrCat("y = ", op, window, "(x)"), {{"x", Make(dtype, {1, 1, 2, 2}, image)}})[0],
                        Make(dtype, {1, 1, 1, 1}, {expected})))
          << op << " " << Name(dtype);
    }
    const Network nhwc(StrCat("c = Conv(x, w) y = ", op, window, "(c)"), {{"x", Floats({1, 1, 2, 2}, image)}},
                       {{"w", Floats({2, 1, 1, 1}, {1, 2})}});
    EXPECT_EQ(nhwc.Nodes(StrCat("last.", op)), 1);
    EXPECT_TRUE(Close(nhwc.Run(), Floats({1, 2, 1, 1}, {expected, 2 * expected}))) << op;
  }
  const std::string quantized = StrCat(R"(g (uint8[1, 1, 2, 2] x) => (y)
      <int8[2, 1, 1, 1] w = {1, 2}, float s = {1}, uint8 u = {0}, int8 i = {0}>
      { c = QLinearConv(x, s, u, w, s, i, s, u) y = MaxPool)",
                                       window, "(c) }");
  EXPECT_EQ(Outputs(quantized, {{"x", Make(kUint8, {1, 1, 2, 2}, image)}})[0], Make(kUint8, {1, 2, 1, 1}, {4, 8}));
}

TEST(ExtremeShapes, RegionsOfAnEmptyImageAreZero) {
  const Tensor x = Empty({1, 1, kVast, 0});
  const Tensor zero = Floats({1, 1, 1, 1}, {0});
  const Inputs aligned = {{"x", x}, {"r", Floats({1, 4}, {0, 0, 1e30, 1e30})}, {"i", Ints({1}, {0})}};
  EXPECT_TRUE(Close(Results("y = RoiAlign(x, r, i)", aligned)[0], zero));
  const Inputs pooled = {{"x", x}, {"r", Floats({1, 5}, {0, 0, 0, 1e30, 1e30})}};
  EXPECT_TRUE(Close(Results("y = MaxRoiPool<pooled_shape = [1, 1]>(x, r)", pooled)[0], zero));
}

TEST(ExtremeShapes, RoiAlignCountsSamplesOutsideTheImageAsZero) {
  // Of the samples at x = 0.5 and 2.5, only the first is inside.
  const Inputs operands = {
      {"x", Floats({1, 1, 1, 1}, {-8})}, {"r", Floats({1, 4}, {0, 0, 4, 1})}, {"i", Ints({1}, {0})}};
  EXPECT_TRUE(Close(Results("y = RoiAlign<sampling_ratio = 2>(x, r, i)", operands)[0], Floats({1, 1, 1, 1}, {-4})));
  EXPECT_THAT(NodeFailure("y = RoiAlign<sampling_ratio = 1000000000>(x, r, i)", operands),
              HasSubstr("sampling_ratio is 1000000000"));
}

TEST(ExtremeShapes, AProductThatOverflowsIsAnError) {
  const Inputs columns = {{"x", Random({1, 1, 1}, 1)}, {"s", Ints({3}, {1, 1, 1})}};
  EXPECT_THAT(NodeFailure(StrCat("y = Col2Im<pads = ", ToString(Shape(6, kBillion)), ">(x, s, s)"), columns),
              HasSubstr("Col2Im"));

  const Inputs deformed = {{"x", Empty({1, 0, 2, 2})}, {"w", Empty({1, 0, 2, 2})}, {"o", Random({1, 8, 1, 1}, 1)}};
  EXPECT_THAT(NodeFailure(StrCat("y = DeformConv<offset_group = ", int64_t{1} << 62, ">(x, w, o)"), deformed),
              HasSubstr("DeformConv"));

  const Inputs unpooled = {
      {"x", Empty({1, 0, kVast})}, {"i", Empty({1, 0, kVast}, kInt64)}, {"s", Ints({3}, {1, 1, 1})}};
  EXPECT_THAT(NodeFailure(StrCat("y = MaxUnpool<kernel_shape = [1], strides = [", kBillion, "]>(x, i, s)"), unpooled),
              HasSubstr("MaxUnpool"));
}

TEST(ExtremeShapes, RecurrenceRefusesEndlessStepsWithoutFeatures) {
  const Inputs operands = {{"x", Empty({kVast, 1, 0})}, {"w", Empty({1, 64, 0})}, {"r", Random({1, 64, 64}, 1)}};
  constexpr std::string_view kModel = R"(g (float[S, 1, 0] x, float[1, 64, 0] w, float[1, 64, 64] r) => (h) {
    unread, h = RNN(x, w, r)
  })";
  EXPECT_THAT(Failure(kModel, operands), HasSubstr("too large"));
}

TEST(ExtremeShapes, TablesThatOutgrowTheResultKeepToTheMemoryLimit) {
  const Tensor one = Floats({1, 1, 1}, {1});
  const std::pair<std::string_view, Inputs> cases[] = {
      {"y = AveragePool<kernel_shape = [1], pads = [0, 100000]>(x)", {{"x", one}}},
      {"y = Resize(x, , , s)", {{"x", one}, {"s", Ints({3}, {1, 1, 100000})}}},
      {"y = DFT(x, n)", {{"x", one}, {"n", Ints({}, {50021})}}},
      {"y = Unique<axis = 0>(x)", {{"x", Empty({kVast, 0})}}}};
  for (const auto& [node, operands] : cases) {
    const auto account = std::make_shared<MemoryAccount>(MemoryAccount::Limits{1 << 20, 0});
    const Status status = Evaluate(SingleNodeModel(node, operands), operands, {.account = account}).status();
    EXPECT_TRUE(absl::IsResourceExhausted(status)) << node;
    EXPECT_THAT(std::string(status.message()), HasSubstr("cannot allocate a table")) << node;
  }
}

}  // namespace
}  // namespace frit::test
