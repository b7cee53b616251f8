#include "src/ops/resampling.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "src/ops/tensor/operands.h"
#include "src/ops/vision/coordinates.h"

namespace frit {
namespace {

// The scale is a fraction, and each coordinate comes from a single division, so that a tie between two
// neighbours is exactly a tie.
struct Mapping {
  double Source(std::string_view mode, double x) const {
    // Fractional when it comes from a scale; the standard aligns corners with that length.
    const double length = std::max(input * numerator / denominator, output);
    if (mode == "asymmetric") return x * denominator / numerator;
    if (mode == "align_corners") return length <= 1 ? 0 : x * (input - 1) / (length - 1);
    if (mode == "tf_half_pixel_for_nn") return (2 * x + 1) * denominator / (2 * numerator);
    if (mode == "half_pixel_symmetric") {
      return ((input - 1) * numerator + (2 * x + 1 - output) * denominator) / (2 * numerator);
    }
    if (mode == "tf_crop_and_resize") {
      if (output <= 1) return (roi_begin + roi_end) * (input - 1) / 2;
      return roi_begin * (input - 1) + x * (roi_end - roi_begin) * (input - 1) / (length - 1);
    }
    if (mode == "pytorch_half_pixel" && output <= 1) return 0;
    return ((2 * x + 1) * denominator - numerator) / (2 * numerator);
  }

  double input, output;
  double numerator = 1, denominator = 1;
  double roi_begin = 0, roi_end = 1;
};

double Nearest(std::string_view mode, double x) {
  if (mode == "floor") return std::floor(x);
  if (mode == "ceil") return std::ceil(x);
  return mode == "round_prefer_ceil" ? std::floor(x + 0.5) : std::ceil(x - 0.5);
}

struct Interpolator {
  // Samples beyond the border repeat the edge, so their weights join the edge's.
  AxisFilter::Taps At(double x, AxisFilter& filter) const {
    const double radius = (cubic ? 2 : 1) / stretch;
    const auto low = static_cast<int64_t>(std::floor(x - radius)) + 1;
    const auto high = static_cast<int64_t>(std::ceil(x + radius)) - 1;
    AxisFilter::Taps taps = {.weight = static_cast<int64_t>(filter.weights.size())};
    double total = 0;
    for (int64_t i = low; i <= high; ++i) {
      const int64_t inside = std::clamp<int64_t>(i, 0, filter.input - 1);
      const double distance = std::abs(static_cast<double>(i) - x) * stretch;
      const double weight = cubic ? CubicWeight(distance, cubic_a) : 1 - distance;
      if (weight == 0 || (exclude_outside && inside != i)) continue;
      if (taps.count == 0) taps.first = inside;
      taps.count = inside - taps.first + 1;
      filter.weights.resize(taps.weight + taps.count);
      filter.weights.back() += weight;
      total += weight;
    }
    if (total != 0) taps.scale = 1 / total;
    return taps;
  }

  bool cubic, exclude_outside;
  double cubic_a;
  double stretch;  // Below one when antialiasing widens the filter.
};

AxisFilter ResizeFilter(const Attributes& attributes, const Mapping& mapping, int64_t input, int64_t output) {
  AxisFilter filter = {.input = input, .output = output};
  if (input == output && mapping.numerator == mapping.denominator && mapping.roi_begin == 0 && mapping.roi_end == 1) {
    return filter;
  }
  const std::string& mode = attributes.GetString("mode");
  const std::string& rounding = attributes.GetString("nearest_mode");
  const std::string& transformation = attributes.GetString("coordinate_transformation_mode");
  const Interpolator interpolator = {
      .cubic = mode == "cubic",
      .exclude_outside = attributes.GetBool("exclude_outside"),
      .cubic_a = attributes.GetFloat("cubic_coeff_a"),
      .stretch = attributes.GetBool("antialias") ? std::min(mapping.numerator / mapping.denominator, 1.0) : 1.0};
  const bool crops = transformation == "tf_crop_and_resize";
  const bool nearest = mode == "nearest";
  if (nearest) filter.weights = {1};
  const double last = mapping.input - 1;
  for (int64_t position = 0; position < output; ++position) {
    const double x = mapping.Source(transformation, static_cast<double>(position));
    if (crops && !(x >= 0 && x <= last)) {
      filter.taps.emplace_back();
    } else if (nearest) {
      filter.taps.push_back({.first = static_cast<int64_t>(std::clamp(Nearest(rounding, x), 0.0, last)), .count = 1});
    } else {
      filter.taps.push_back(interpolator.At(x, filter));
    }
  }
  return filter;
}

bool Given(const Tensor& tensor) { return tensor.defined() && tensor.count() > 0; }

}  // namespace

AxisFilter PoolFilter(const Attributes& attributes, const WindowAxis& axis) {
  AxisFilter filter = {.input = axis.input, .output = axis.output, .step = axis.dilation};
  if (axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.input == axis.output) return filter;
  filter.weights.assign(std::min(axis.kernel, axis.input), 1);
  const bool averages = attributes.Has("count_include_pad");
  const bool counts_padding = averages && attributes.GetBool("count_include_pad");
  const int64_t counted_end = axis.input + axis.pad_end + (attributes.Has("frit.count_overhang") ? axis.reach() : 0);
  for (int64_t position = 0; position < axis.output; ++position) {
    const int64_t skipped = axis.first_tap(position);
    const int64_t count = axis.end_tap(position) - skipped;
    const int64_t divisor = counts_padding ? axis.TapsBelow(position, counted_end) : count;
    filter.taps.push_back({.first = count > 0 ? axis.start(position) + skipped * axis.dilation : 0,
                           .count = count,
                           .scale = averages && count > 0 ? 1 / static_cast<double>(divisor) : 1});
  }
  return filter;
}

StatusOr<Shape> ResizedAxes(const Attributes& attributes, size_t rank) {
  const Shape given = IntsOr(attributes, "axes", 0, 0);
  return ops::DistinctAxes(given.empty() ? ops::FirstAxes(rank) : given, rank);
}

int LimitingSize(const Attributes& attributes, const Shape& input, const Shape& axes, const Shape& sizes) {
  const std::string& policy = attributes.GetString("keep_aspect_ratio_policy");
  if (policy == "stretch") return -1;
  const auto ratio = [&](int i) { return static_cast<double>(sizes[i]) / static_cast<double>(input[axes[i]]); };
  int limiting = -1;
  for (int i = 0; i < axes.size(); ++i) {
    if (input[axes[i]] == 0) continue;
    if (limiting < 0 || (policy == "not_larger" ? ratio(i) < ratio(limiting) : ratio(i) > ratio(limiting)))
      limiting = i;
  }
  return limiting;
}

std::vector<AxisFilter> ResizeFilters(const Attributes& attributes, const Shape& input, const Shape& output,
                                      const Tensor& roi, const Tensor& scales, const Tensor& sizes) {
  std::vector<AxisFilter> filters;
  for (const int64_t extent : input) filters.push_back({.input = extent, .output = extent});
  const Shape axes = *ResizedAxes(attributes, input.size());
  const bool crops = Given(roi) && attributes.GetString("coordinate_transformation_mode") == "tf_crop_and_resize";
  const Shape wanted = Given(sizes) ? sizes.ToInts() : Shape();
  const int limiting = wanted.empty() ? -1 : LimitingSize(attributes, input, axes, wanted);
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    Mapping mapping = {.input = static_cast<double>(input[axis]), .output = static_cast<double>(output[axis])};
    if (wanted.empty()) {
      mapping.numerator = scales.ToDoubles()[i];
    } else {
      const int decisive = limiting < 0 ? i : limiting;
      mapping.numerator = static_cast<double>(wanted[decisive]);
      mapping.denominator = static_cast<double>(input[axes[decisive]]);
    }
    if (crops) {
      mapping.roi_begin = roi.ToDoubles()[i];
      mapping.roi_end = roi.ToDoubles()[axes.size() + i];
    }
    filters[axis] = ResizeFilter(attributes, mapping, input[axis], output[axis]);
  }
  return filters;
}

}  // namespace frit
