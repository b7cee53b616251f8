#include "src/quantize/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "src/base/convert.h"

namespace frit::quantize {
namespace {

// The nearest whole number to a small x. Unlike nearbyint, it vectorises on every processor.
float Nearest(float x) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (x + kNoFraction) - kNoFraction;
}

float Level(float x, float lowest, float highest) {
  const float nearest = Nearest(x);
  const float raised = nearest < lowest ? lowest : nearest;
  return raised > highest ? highest : raised;
}

struct Grid {
  float scale, zero_point;
};

// A block's extremes make a poor grid for so few levels. This tries grids that clip a little or leave a little room,
// fits each one's scale by least squares, and keeps the one with the least error.
class GridSearch {
 public:
  GridSearch(Span<const float> x, Span<const float> importance, const BlockRounding& format)
      : x_(x), importance_(importance), top_(static_cast<float>((1 << format.bits) - 1)) {
    const float middle = (top_ + 1) / 2;
    const float low = std::min(std::ranges::min(x), 0.0F), high = std::max(std::ranges::max(x), 0.0F);
    best_ = {0, middle};
    if (high - low < kLeastRange) return;
    constexpr float kSlack[] = {0, -0.8F, -0.4F, 0.4F, 0.8F, 1.3F, 2};  // In levels.
    for (const float slack : Span<const float>(kSlack).first(format.bits < 8 ? std::size(kSlack) : 1)) {
      if (format.symmetric) {
        // There is one level more below the middle than above it, so a scale may be negative.
        const float extreme = -low > high ? low : high;
        Try({-extreme / (middle + slack / 2), middle});
        Try({extreme / (middle - 1 + slack / 2), middle});
      } else {
        const float scale = (high - low) / (top_ + slack);
        const float centred = std::clamp(std::floor((top_ - (high + low) / scale) / 2), 0.0F, top_ - 1);
        Try({scale, centred});
        Try({scale, centred + 1});
      }
    }
  }

  Grid best() const { return best_; }

 private:
  static constexpr size_t kLanes = 8;
  static constexpr float kLeastRange = 1e-30F;

  void Try(Grid grid) {
    const float inverse = 1 / grid.scale, lowest = -grid.zero_point, highest = top_ - grid.zero_point;
    std::array<float, kLanes> products{}, squares{};
    for (size_t first = 0; first < x_.size(); first += kLanes) {
      const float *x = x_.data() + first, *importance = importance_.data() + first;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const float level = Level(x[lane] * inverse, lowest, highest);
        products[lane] += importance[lane] * level * x[lane];
        squares[lane] += importance[lane] * level * level;
      }
    }
    const double product = std::reduce(products.begin(), products.end());
    const double square = std::reduce(squares.begin(), squares.end());
    // The fitted scale takes this much off the error of rounding everything to zero.
    const double gain = square > 0 ? product * product / square : 0;
    if (gain <= best_gain_) return;
    best_gain_ = gain;
    best_ = {static_cast<float>(product / square), grid.zero_point};
  }

  Span<const float> x_, importance_;
  float top_;
  Grid best_{};
  double best_gain_ = 0;
};

// A convolution's neighbouring inputs are alike, so the errors of their weights add up. This rounds the few weights
// that lie nearest to halfway the other way, until the errors cancel.
void CancelErrors(Span<const float> x, float scale, float top, int zero_point, uint8_t* levels,
                  std::vector<std::pair<float, size_t>>& candidates) {
  const auto level = [&](size_t i) { return static_cast<float>(static_cast<int8_t>(levels[i] - zero_point)); };
  float total = 0;
  for (size_t i = 0; i < x.size(); ++i) total += x[i] / scale - level(i);
  const float direction = total > 0 ? 1 : -1;
  candidates.clear();
  for (size_t i = 0; i < x.size() && std::abs(total) > 0.5F; ++i) {
    const float error = (x[i] / scale - level(i)) * direction;
    if (error > 0 && level(i) * direction < top) candidates.emplace_back(-error, i);
  }
  const auto last = candidates.begin() + std::min<int64_t>(std::lround(std::abs(total)), std::ssize(candidates));
  std::ranges::nth_element(candidates, last);
  for (auto each = candidates.begin(); each != last; ++each) levels[each->second] += static_cast<int>(direction);
}

// The first field is in the low bits of a byte.
void SetField(uint8_t* bytes, int64_t index, int64_t bits, float level) {
  bytes[index * bits / 8] |= static_cast<uint8_t>(static_cast<int>(level) << index * bits % 8);
}

StatusOr<Tensor> Zeros(const Shape& shape) {
  FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(kUint8, shape));
  std::fill_n(tensor.mutable_data<uint8_t>(), tensor.count(), 0);
  return tensor;
}

}  // namespace

StatusOr<Rounded> RoundChannels(const Tensor& weight, int axis, Span<const float> least_scales,
                                const ChannelRounding& format) {
  const int64_t channels = weight.shape()[axis];
  const int64_t outer = axis == 0 ? 1 : weight.shape()[0], inner = weight.count() / outer / channels;
  const auto for_each = [&](const auto& visit) {
    for (int64_t row = 0, index = 0; row < outer; ++row) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t i = 0; i < inner; ++i) visit(channel, index++);
      }
    }
  };
  const float* x = weight.data<float>();
  const auto top = static_cast<float>((1 << (format.bits - 1)) - 1);
  std::vector<float> scales(channels);
  std::ranges::copy(least_scales, scales.begin());
  for_each([&](int64_t channel, int64_t i) { scales[channel] = std::max(scales[channel], std::abs(x[i]) / top); });
  if (!format.per_channel) std::ranges::fill(scales, std::ranges::max(scales));
  std::ranges::replace_if(scales, [](float scale) { return scale < std::numeric_limits<float>::min(); }, 1.0F);

  const DataType dtype = format.is_signed ? kInt8 : kUint8;
  const int zero_point = format.is_signed ? 0 : 128;
  Rounded rounded = {.scales = Tensor::Vector<float>(scales)};
  FRIT_ASSIGN(rounded.levels, Tensor::Allocate(dtype, weight.shape()));
  FRIT_ASSIGN(rounded.zero_points, Tensor::Allocate(dtype, {channels}));
  std::fill_n(rounded.zero_points.mutable_data<uint8_t>(), channels, zero_point);
  auto* levels = rounded.levels.mutable_data<uint8_t>();
  for_each([&](int64_t channel, int64_t i) {
    levels[i] = static_cast<uint8_t>(static_cast<int>(Level(x[i] / scales[channel], -top, top)) + zero_point);
  });
  if (weight.rank() > 2) {
    const int64_t taps = inner / weight.shape()[1], run = taps > 1 ? taps : inner;
    std::vector<std::pair<float, size_t>> candidates;
    for (int64_t first = 0, count = weight.count(); first < count; first += run)
      CancelErrors(Span<const float>(x + first, run), scales[first / inner], top, zero_point, levels + first,
                   candidates);
  }
  return rounded;
}

StatusOr<Rounded> RoundBlocks(const Tensor& weight, int axis, Span<const float> importance, const BlockRounding& format,
                              ThreadPool& pool) {
  const int64_t channels = weight.shape()[axis], depth = weight.shape()[1 - axis];
  const int64_t channel_stride = axis == 0 ? depth : 1, depth_stride = axis == 0 ? 1 : channels;
  const int64_t size = format.block_size, blocks = CeilDiv(depth, size);
  const int64_t block_bytes = size * format.bits / 8, zero_point_bytes = CeilDiv(blocks * format.bits, 8);
  Rounded rounded;
  FRIT_ASSIGN(rounded.levels, Zeros({channels, blocks, block_bytes}));
  FRIT_ASSIGN(rounded.scales, Tensor::Allocate(format.scale_dtype, {channels, blocks}));
  FRIT_ASSIGN(rounded.zero_points, Zeros({channels, zero_point_bytes}));
  std::vector<float> padded_importance(blocks * size, 1);
  std::ranges::copy(importance, padded_importance.begin());
  std::vector<float> rows(pool.threads() * blocks * size);
  const auto top = static_cast<float>((1 << format.bits) - 1);

  pool.ForRanges(channels, depth * 64, [&](int64_t begin, int64_t end, int worker) {
    float* row = &rows[worker * blocks * size];
    for (int64_t channel = begin; channel < end; ++channel) {
      const float* source = weight.data<float>() + channel * channel_stride;
      for (int64_t i = 0; i < depth; ++i) row[i] = source[i * depth_stride];
      for (int64_t block = 0; block < blocks; ++block) {
        const Span<const float> x(row + block * size, size);
        Grid grid = GridSearch(x, {&padded_importance[block * size], x.size()}, format).best();
        // The levels are chosen for the scale as it is stored.
        const int64_t index = channel * blocks + block;
        void* scale = rounded.scales.mutable_data<std::byte>() + index * ElementSize(format.scale_dtype);
        ConvertElements(kFloat32, &grid.scale, format.scale_dtype, scale, 1);
        ConvertElements(format.scale_dtype, scale, kFloat32, &grid.scale, 1);
        const float inverse = grid.scale != 0 ? 1 / grid.scale : 0;
        uint8_t* levels = rounded.levels.mutable_data<uint8_t>() + index * block_bytes;
        for (int64_t i = 0; i < size; ++i)
          SetField(levels, i, format.bits, Level(x[i] * inverse + grid.zero_point, 0, top));
        SetField(rounded.zero_points.mutable_data<uint8_t>() + channel * zero_point_bytes, block, format.bits,
                 grid.zero_point);
      }
    }
  });
  if (format.symmetric) rounded.zero_points = Tensor();
  return rounded;
}

}  // namespace frit::quantize
