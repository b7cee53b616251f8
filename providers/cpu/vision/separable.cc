#include "providers/cpu/vision/separable.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::cpu {
namespace {

// A tile stays in the first-level cache, or nearly.
constexpr int64_t kTileElements = 4096;
constexpr int64_t kLineElements = 16;

}  // namespace

SeparableFilter::SeparableFilter(PrepareContext& context, DataType dtype, std::vector<AxisFilter> filters,
                                 Combine combine, double fill)
    : filters_(std::move(filters)),
      down_weights_(filters_.down.weights.begin(), filters_.down.weights.end()),
      along_weights_(filters_.along.weights.begin(), filters_.along.weights.end()),
      fill_(kIntegerTypes.contains(dtype) && std::isnan(fill) ? 0 : fill),
      stored_width_(static_cast<int64_t>(ElementSize(dtype))),
      width_(dtype == kFloat64 ? 8 : 4),
      stored_(ChooseTapFolder(dtype, combine)),
      computed_(ChooseTapFolder(dtype == kFloat64 ? kFloat64 : kFloat32, combine)),
      transpose_(width_) {
  const int64_t pixel = filters_.pixel;
  const int64_t lanes = computed_.lanes;
  // Four vectors of channels repay the look at a position's taps.
  if (pixel < lanes) tile_rows_ = std::min(filters_.rows, lanes * CeilDiv(4, pixel));
  CutStretches();

  int64_t widest = 0;
  int64_t longest = 0;
  for (const Stretch& stretch : stretches_) {
    widest = std::max(widest, stretch.source_end - stretch.source_begin);
    longest = std::max(longest, stretch.end - stretch.begin);
  }
  const int64_t layers = filters_.MostLayers();
  const double folded = static_cast<double>(widest) * static_cast<double>(layers * MostTaps(filters_.down) + 1) +
                        static_cast<double>(longest) * static_cast<double>(MostTaps(filters_.along) + 1);
  tile_cost_ = static_cast<int64_t>(std::min(2 * folded * static_cast<double>(pixel * tile_rows_), 1e12));
  // An odd number of lines spreads a column over all the sets of the cache.
  const bool needs_buffers = tile_rows_ > 1 || filters_.mixes_rows || stored_width_ != width_;
  if (needs_buffers) pitch_ = (CeilDiv(std::max(widest, longest) * pixel, kLineElements) | 1) * kLineElements;
  buffers_ = WorkerScratch<std::byte>(context, 2 * tile_rows_ * pitch_ * width_);
  layers_ = WorkerScratch<TapFold::Layer>(context, layers);
}

// A stretch ends once it fills a tile, unless the next would have to combine much of its input again.
void SeparableFilter::CutStretches() {
  const AxisFilter& along = filters_.along;
  const int64_t room = std::max<int64_t>(kTileElements / (filters_.pixel * tile_rows_), 1);
  Stretch open = {0, 0, along.input, 0};
  const auto close = [&] {
    open.source_begin = std::min(open.source_begin, open.source_end);
    stretches_.push_back(open);
    open = {open.end, open.end, along.input, 0};
  };
  for (const AxisFilter::Taps& taps : along.taps) {
    const int64_t read = open.source_end - open.source_begin;
    const bool is_full = std::max(open.end - open.begin, read) >= room;
    const int64_t shared = taps.count > 0 ? open.source_end - taps.first : 0;
    if (is_full && (4 * shared <= read || open.end - open.begin >= 16 * room)) close();
    ++open.end;
    if (taps.count == 0) continue;
    open.source_begin = std::min(open.source_begin, taps.first);
    open.source_end = std::max(open.source_end, taps.first + (taps.count - 1) * along.step + 1);
  }
  close();
}

void SeparableFilter::Apply(const RunContext& run, const void* input, void* output) const {
  const int64_t across = std::ssize(stretches_);
  const int64_t tiles = CeilDiv(filters_.rows, tile_rows_) * across;
  run.pool().ForRanges(tiles, tile_cost_, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / across * tile_rows_;
      FilterTile({row, std::min(tile_rows_, filters_.rows - row), stretches_[tile % across]},
                 static_cast<const std::byte*>(input), static_cast<std::byte*>(output), buffers_.Get(run, worker),
                 layers_.Get(run, worker));
    }
  });
}

void SeparableFilter::FilterTile(const Tile& tile, const std::byte* input, std::byte* output, std::byte* buffers,
                                 TapFold::Layer* layers) const {
  const AxisFilter& along = filters_.along;
  const Stretch& stretch = tile.stretch;
  const int64_t pixel = filters_.pixel;
  const bool rounds = stored_width_ != width_;
  std::byte* front = buffers;
  std::byte* back = buffers + tile_rows_ * pitch_ * width_;

  const std::byte* combined = front;
  int64_t combined_stride = pitch_;
  uint64_t empty_rows = 0;
  if (filters_.mixes_rows || rounds) {
    empty_rows = CombineRows(tile, input, front, layers);
  } else {
    combined_stride = along.input * pixel;
    combined = input + (tile.first_row * combined_stride + stretch.source_begin * pixel) * width_;
  }

  const int64_t length = (stretch.end - stretch.begin) * pixel;
  const int64_t output_stride = along.output * pixel;
  output += (tile.first_row * output_stride + stretch.begin * pixel) * stored_width_;
  std::byte* result = rounds ? back : output;
  const int64_t result_stride = rounds ? pitch_ : output_stride;

  const bool transposes = tile.rows > 1;
  const int64_t channels = pixel * tile.rows;
  const TapFold::Layer layer = {-stretch.source_begin * channels, 1};
  if (transposes) {
    transpose_(combined, combined_stride, tile.rows, (stretch.source_end - stretch.source_begin) * pixel, back,
               tile.rows);
  }
  computed_.fold({.source = transposes ? back : combined,
                  .source_stride = channels,
                  .layers = {&layer, 1},
                  .taps = Span<const AxisFilter::Taps>(along.taps).subspan(stretch.begin, stretch.end - stretch.begin),
                  .step = along.step,
                  .weights = WeightsOf(along, along_weights_),
                  .width = channels,
                  .target = transposes ? front : result,
                  .target_stride = channels,
                  .fill = fill_});
  if (transposes) transpose_(front, tile.rows, length, tile.rows, result, result_stride);

  for (; empty_rows != 0; empty_rows &= empty_rows - 1) {
    FillRow(result + std::countr_zero(empty_rows) * result_stride * width_, length);
  }
  for (int64_t row = 0; rounds && row < tile.rows; ++row) {
    stored_.round(reinterpret_cast<const float*>(result) + row * result_stride, length, output + row * output_stride);
  }
}

uint64_t SeparableFilter::CombineRows(const Tile& tile, const std::byte* input, std::byte* combined,
                                      TapFold::Layer* layers) const {
  const AxisFilter& down = filters_.down;
  const int64_t left = tile.stretch.source_begin * filters_.pixel;
  const int64_t width = tile.stretch.source_end * filters_.pixel - left;
  uint64_t empty_rows = 0;
  int64_t plane = tile.first_row / down.output;
  int64_t position = tile.first_row % down.output;
  for (int64_t row = 0; row < tile.rows; ++plane, position = 0) {
    size_t count = 0;
    filters_.ForEachLayer(plane, [&](int64_t offset, double weight) { layers[count++] = {offset + left, weight}; });
    const auto taps = Span<const AxisFilter::Taps>(down.taps).subspan(position, tile.rows - row);
    if (count > 0) {
      stored_.fold({.source = input,
                    .source_stride = filters_.along.input * filters_.pixel,
                    .layers = {layers, count},
                    .taps = taps,
                    .step = down.step,
                    .weights = WeightsOf(down, down_weights_),
                    .width = width,
                    .target = combined + row * pitch_ * width_,
                    .target_stride = pitch_,
                    .fill = fill_});
    }
    for (const AxisFilter::Taps& row_taps : taps) {
      if (count == 0 || row_taps.count == 0) [[unlikely]] empty_rows |= uint64_t{1} << row;
      ++row;
    }
  }
  return empty_rows;
}

void SeparableFilter::FillRow(std::byte* row, int64_t count) const {
  if (width_ == sizeof(double)) {
    std::fill_n(reinterpret_cast<double*>(row), count, fill_);
  } else {
    std::fill_n(reinterpret_cast<float*>(row), count, static_cast<float>(fill_));
  }
}

const void* SeparableFilter::WeightsOf(const AxisFilter& filter, const std::vector<float>& narrow) const {
  return width_ == sizeof(double) ? static_cast<const void*>(filter.weights.data()) : narrow.data();
}

}  // namespace frit::cpu
