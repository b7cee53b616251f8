#include <gmock/gmock.h>

#include <cmath>

#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

// GridSample(x, grid) in every padding and alignment, as y0 to y5.
std::string EveryGridSample(std::string_view mode) {
  std::string body;
  int count = 0;
  for (const char* padding : {"zeros", "border", "reflection"}) {
    for (const int align : {0, 1}) {
      body += StrCat(" y", count++, " = GridSample<mode=\"", mode, "\", padding_mode=\"", padding,
                     "\", align_corners=", align, ">(x, grid)");
    }
  }
  return body;
}
constexpr std::string_view kEverySample = "y0, y1, y2, y3, y4, y5";

TEST_P(Cuda, GridSampleInEveryModeAndPadding) {
  for (const auto& [dtype, grid_type] :
       {std::pair{kFloat32, kFloat32}, {kFloat16, kFloat16}, {kFloat16, kFloat32}, {kBFloat16, kBFloat16}}) {
    for (const std::string_view mode : {"nearest", "linear", "cubic"}) {
      ExpectSameAsCpu(EveryGridSample(mode),
                      {{"x", Random({2, 6, 5, 7}, 1, dtype)}, {"grid", Random({2, 3, 4, 2}, 2, grid_type)}},
                      kEverySample);
      if (mode == "cubic") continue;
      ExpectSameAsCpu(EveryGridSample(mode),
                      {{"x", Random({2, 2, 3, 1, 4}, 3, dtype)}, {"grid", Random({2, 2, 3, 2, 3}, 4, grid_type)}},
                      kEverySample);
    }
  }
}

TEST_P(Cuda, GridSampleRoundsTiesAndReadsNothingOutside) {
  std::vector<double> points = {NAN, 0, 0, INFINITY, -INFINITY, 0, 1000, -1000};
  for (int i = -30; i <= 30; ++i) points.insert(points.end(), {i / 10.0, i / 6.0});
  const Tensor grid = Floats({1, 1, std::ssize(points) / 2, 2}, points);
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const Tensor& x : {Random({1, 1, 6, 10}, 1), Floats({1, 1, 1, 3}, {NAN, 1, 2}), Random({1, 1, 0, 3}, 1)}) {
      ExpectSameAsCpu(EveryGridSample(mode), {{"x", x}, {"grid", grid}}, kEverySample);
    }
  }
}

TEST_P(Cuda, AffineGridInTwoAndThreeDimensions) {
  constexpr const char* kBody = "y = AffineGrid(theta, size) z = AffineGrid<align_corners=1>(theta, size)";
  for (const DataType dtype : kRealTypeList) {
    ExpectSameAsCpu(kBody, {{"theta", Random({2, 2, 3}, 1, dtype)}, {"size", Ints({4}, {2, 9, 3, 5})}}, "y, z");
    ExpectSameAsCpu(kBody, {{"theta", Random({2, 3, 4}, 2, dtype)}, {"size", Ints({5}, {2, 9, 4, 1, 3})}}, "y, z");
  }
}

TEST_P(Cuda, RoiAlignPoolsBoxesOfAnySizeAndPlace) {
  // Ordinary, the whole image, across its edge, outside, tiny, inverted and undefined.
  const std::vector<double> boxes = {1.5, 2,  13, 9.25, 0,   0,    18, 14, -6, -3, 7,   30, 40, 40,
                                     50,  50, 3,  3,    3.5, 3.25, 9,  8,  2,  1,  NAN, 0,  4,  4};
  for (const DataType dtype : kRealTypeList) {
    const Inputs inputs = {
        {"x", Random({2, 6, 7, 9}, 1, dtype)}, {"boxes", Make(dtype, {7, 4}, boxes)}, {"i", RandomInts({7}, 0, 1, 2)}};
    for (const char* form : {"", ", sampling_ratio=2", ", coordinate_transformation_mode=\"output_half_pixel\""}) {
      const std::string rest = StrCat("output_height=2, output_width=3, spatial_scale=0.5", form, ">(x, boxes, i)");
      ExpectSameAsCpu(StrCat("y = RoiAlign<", rest, " z = RoiAlign<mode=\"max\", ", rest), inputs, "y, z");
    }
  }
}

TEST_P(Cuda, RoiAlignReportsABadBatchIndex) {
  Inputs inputs = {{"x", Random({2, 1, 4, 4}, 1)}, {"boxes", Floats({1, 4}, {0, 0, 3, 3})}, {"i", Ints({1}, {0})}};
  const auto session = Check(Load(ModelOf("y = RoiAlign(x, boxes, i)", inputs), Options()));
  for (const int64_t bad : {2, -1}) {
    inputs["i"] = Ints({1}, {bad});
    EXPECT_THAT(Evaluate(*session, inputs).status().message(), testing::HasSubstr(StrCat("index ", bad, " is out of")));
    inputs["i"] = Ints({1}, {1});
    EXPECT_TRUE(Evaluate(*session, inputs).ok());
  }
}

}  // namespace
}  // namespace frit::test
