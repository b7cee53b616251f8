#include "src/ops/resampling.h"

#include <gmock/gmock.h>

#include <cmath>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

FRIT_SIMD_SUITE(Resampling);

// Applies the filters one axis after the other, in float64.
Tensor Filtered(const Tensor& x, const std::vector<AxisFilter>& filters, bool maximum) {
  std::vector<double> values = x.ToDoubles();
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const AxisFilter& filter = filters[axis];
    if (filter.taps.empty()) continue;
    const int64_t inner = Strides(shape)[axis];
    shape[axis] = filter.output;
    std::vector<double> next(ElementCount(shape));
    for (int64_t i = 0; i < next.size(); ++i) {
      const AxisFilter::Taps& taps = filter.taps[i / inner % filter.output];
      const double* line = &values[(i / inner / filter.output * filter.input + taps.first) * inner + i % inner];
      double result = maximum ? -INFINITY : 0;
      for (int64_t t = 0; t < taps.count; ++t) {
        const double value = line[t * filter.step * inner];
        if (!maximum) result += value * filter.weights[taps.weight + t] * taps.scale;
        if (maximum && (value > result || std::isnan(value))) result = value;
      }
      next[i] = result;
    }
    values = std::move(next);
  }
  return Floats(shape, values);
}

void ExpectResize(std::string_view attributes, const Tensor& x, const Shape& sizes) {
  const Inputs operands = {{"x", x}, {"s", Tensor::Vector<int64_t>(sizes)}};
  const std::string model = SingleNodeModel(StrCat("y = Resize<", attributes, ">(x, , , s)"), operands);
  const auto session = Check(Load(model));
  const std::vector<AxisFilter> filters = ResizeFilters(session->graph().nodes().back()->attributes, x.shape(), sizes,
                                                        Tensor(), Tensor(), operands.at("s").tensor());
  Tensor expected = Filtered(x, filters, /*maximum=*/false);
  const bool rounds = kIntegerTypes.contains(x.dtype());
  const float lowest = x.dtype() == kInt8 ? -128 : 0;
  for (float& value : Span<float>(expected.mutable_data<float>(), rounds ? expected.count() : 0)) {
    value = std::clamp(value, lowest, lowest + 255);
  }
  EXPECT_TRUE(Close(Check(Outputs(*session, operands)[0].To(kFloat32)), expected, 1e-5, rounds ? 0.5001 : 2e-6))
      << model << " to " << ToString(sizes);
}

// Returns the node's results.
std::vector<Tensor> ExpectPool(std::string_view node, const Tensor& x) {
  const std::string model = SingleNodeModel(node, {{"x", x}});
  const auto session = Check(Load(model));
  const Attributes& attributes = session->graph().nodes().back()->attributes;
  std::vector<Tensor> results = Outputs(*session, {{"x", x}});
  std::vector<AxisFilter> filters(2);
  for (const WindowAxis& axis :
       ResolveWindow(attributes, Spatial(x.shape()), attributes.GetInts("kernel_shape"), Spatial(results[0].shape()))) {
    filters.push_back(PoolFilter(attributes, axis));
  }
  EXPECT_TRUE(Close(Check(results[0].To(kFloat32)), Filtered(x, filters, attributes.Has("storage_order")))) << model;
  return results;
}

TEST_P(Resampling, InterpolatesPixelsOfAnyWidth) {
  for (const int64_t channels : {1, 3, 7, 8, 21, 70}) {
    ExpectResize("mode = \"linear\"", Random({2, 4, 5, channels}, 1), {2, 9, 7, channels});
  }
  ExpectResize("mode = \"cubic\"", Random({3, 9, 70}, 2), {3, 23, 150});
  ExpectResize("mode = \"linear\", antialias = 1", Random({2, 20, 300}, 3), {2, 17, 5});
  ExpectResize("mode = \"linear\"", Random({2, 3, 4, 5}, 4, kFloat64), {3, 5, 7, 11});
  ExpectResize("mode = \"linear\"", Random({3, 2, 5}, 5), {4, 2, 9});
  ExpectResize("mode = \"linear\"", Random({9}, 6), {20});
  ExpectResize("mode = \"linear\"", Random({2, 70, 3}, 7), {3, 150, 5});
}

TEST_P(Resampling, RoundsAndSaturatesBytes) {
  for (const int64_t channels : {1, 3, 19}) {
    ExpectResize("mode = \"cubic\"", RandomInts({5, 7, channels}, 0, 255, 1, kUint8), {18, 9, channels});
    ExpectResize("mode = \"cubic\"", RandomInts({2, 7, channels}, -128, 127, 2, kInt8), {2, 12, channels});
    ExpectResize("mode = \"linear\"", RandomInts({17, 2, channels}, 0, 255, 3, kUint8), {40, 5, channels});
  }
}

TEST_P(Resampling, RepeatsOrPicksTheNearest) {
  for (const int64_t length : {7, 38, 40, 57, 76, 171}) {
    ExpectResize("mode = \"nearest\"", Random({2, 3, 19}, 1), {2, 7, length});
    ExpectResize("mode = \"nearest\"", RandomInts({2, 19, 3}, 0, 255, 2, kUint8), {4, length, 3});
  }
  ExpectResize("mode = \"nearest\"", Random({2, 35, 19}, 3), {2, 105, 38});
}

TEST_P(Resampling, ExtrapolatesExactly) {
  const Inputs operands = {
      {"x", Floats({2, 2}, {1, 2, 3, 4})}, {"r", Floats({4}, {0, 0, 2, 2})}, {"s", Ints({2}, {2, 4})}};
  constexpr std::string_view kNode = R"(y = Resize<mode = "cubic", extrapolation_value = 0.1,
      coordinate_transformation_mode = "tf_crop_and_resize">(x, r, , s))";
  const std::vector<double> y = Outputs(SingleNodeModel(kNode, operands), operands)[0].ToDoubles();
  EXPECT_EQ(y[0], 1);
  EXPECT_THAT(Span<const double>(y).subspan(2), testing::Each(0.1F));
}

TEST_P(Resampling, PoolsWindowsOfAnyShape) {
  Tensor image = Random({1, 5, 9, 37}, 1);
  image.mutable_data<float>()[400] = NAN;
  image.mutable_data<float>()[900] = INFINITY;
  for (const char* op : {"y = MaxPool", "y = AveragePool"}) {
    ExpectPool(StrCat(op, "<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [2, 3], dilations = [2, 3], pads = [0, 4, 0, 1]>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [3, 1]>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [1, 5], strides = [1, 2], pads = [0, 2, 0, 2]>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [5, 4], strides = [1, 3], pads = [2, 1, 2, 1]>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [3, 30], strides = [3, 9], pads = [0, 25, 0, 25]>(x)"), image);
    ExpectPool(StrCat(op, "<kernel_shape = [3], pads = [1, 1]>(x)"), Random({1, 1, 4099}, 5));
    ExpectPool(StrCat(op, "<kernel_shape = [150], strides = [5]>(x)"), Random({1, 6, 170}, 6));
    ExpectPool(StrCat(op, "<kernel_shape = [150], strides = [90]>(x)"), Random({1, 6, 600}, 2));
    ExpectPool(StrCat(op, "<kernel_shape = [2, 2, 2]>(x)"), Random({1, 2, 3, 4, 6}, 3, kFloat64));
  }
  ExpectPool("y = MaxPool<kernel_shape = [2, 2]>(x)", RandomInts({1, 2, 5, 21}, -128, 127, 4, kInt8));
}

TEST_P(Resampling, LocatesTheFirstOfEqualMaxima) {
  const Tensor x = Floats({1, 2, 2, 3}, {1, 4, 4, 4, 0, 2, /**/ 0, 0, NAN, 3, 0, 9});
  EXPECT_EQ(ExpectPool("y, i = MaxPool<kernel_shape = [2, 2]>(x)", x)[1], Ints({1, 2, 1, 2}, {1, 1, 9, 8}));
  EXPECT_EQ(ExpectPool("y, i = MaxPool<kernel_shape = [2, 1], storage_order = 1>(x)", x)[1],
            Ints({1, 2, 1, 3}, {1, 2, 4, 7, 8, 10}));
  // In float64, one window is searched at a time.
  constexpr std::string_view kNode =
      "y, i = MaxPool<kernel_shape = [2, 3], dilations = [1, 2], pads = [1, 2, 0, 2]>(x)";
  for (const int64_t width : {7, 13, 37}) {
    const Tensor ties = RandomInts({1, 2, 3, width}, 0, 3, 1, kFloat32);
    EXPECT_EQ(ExpectPool(kNode, ties)[1], ExpectPool(kNode, Check(ties.To(kFloat64)))[1]);
  }
}

// In float64 the channels stay first.
TEST_P(Resampling, SamplesAnyNumberOfChannels) {
  for (const int64_t channels : {2, 5, 19, 70}) {
    const Tensor x = Random({2, channels, 5, 6}, 1);
    EXPECT_TRUE(MatchesFloat64("y = GridSample(x, g)", {{"x", x}, {"g", Random({2, 3, 7, 2}, 2)}}, 1e-5));
    const Tensor boxes = Floats({3, 4}, {0.7, 1, 4.2, 3.3, -3, -2, 9, 9, 5, 4, 1, 0.2});
    for (const int ratio : {0, 2}) {
      EXPECT_TRUE(MatchesFloat64(
          StrCat("y = RoiAlign<output_height = 2, output_width = 5, sampling_ratio = ", ratio, ">(x, r, i)"),
          {{"x", x}, {"r", boxes}, {"i", Ints({3}, {1, 0, 1})}}, 1e-5));
    }
  }
}

// With no offsets and a mask of ones, it is a convolution.
TEST_P(Resampling, DeformsAConvolution) {
  Inputs operands = {{"x", Random({2, 12, 5, 7}, 1)},
                     {"w", Random({4, 6, 3, 2}, 2)},
                     {"o", Floats({2, 24, 5, 3}, std::vector<double>(720, 0))},
                     {"b", Random({4}, 3)},
                     {"m", Floats({2, 12, 5, 3}, std::vector<double>(360, 1))}};
  constexpr std::string_view kWindow = "group = 2, strides = [1, 2], pads = [1, 0, 1, 0]";
  const std::string node = StrCat("y = DeformConv<offset_group = 2, ", kWindow, ">(x, w, o, b, m)");
  EXPECT_TRUE(Close(Outputs(SingleNodeModel(node, operands), operands)[0],
                    Outputs(SingleNodeModel(StrCat("y = Conv<", kWindow, ">(x, w, b)"), operands), operands)[0], 1e-5,
                    1e-5));
  operands["o"] = Random({2, 24, 5, 3}, 4);
  operands["m"] = Random({2, 12, 5, 3}, 5);
  EXPECT_TRUE(MatchesFloat64(node, operands, 1e-5));
}

}  // namespace
}  // namespace frit::test
