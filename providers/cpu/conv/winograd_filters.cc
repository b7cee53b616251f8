#include "providers/cpu/conv/winograd_filters.h"

#include <algorithm>

namespace frit::cpu {
namespace {

// Whole vectors, and few enough that what lies between the two passes stays in the first-level cache.
constexpr int64_t kStretch = 256;

}  // namespace

FilterPoints::FilterPoints(const WinogradTiling& tiling, int64_t groups, int64_t filters, int64_t channels)
    : tiling_(tiling),
      groups_(groups),
      channels_(channels),
      width_(RoundUp(filters, PanelKernels().lanes)),
      panel_width_(std::min(PanelKernels().tile_columns, width_)),
      panels_(CeilDiv(width_, panel_width_)),
      stretches_(CeilDiv(channels * panel_width_, kStretch)),
      rows_{tiling.height.window.kernel, tiling.height.scheme->taps},
      columns_{tiling.width.window.kernel, tiling.width.scheme->taps} {
  // The transform is linear, so that of unit vectors is its matrix.
  std::array<Weights, kMostSchemeTaps> units = {};
  Sweep sweep = {
      .target = row_weights_[0].data(), .target_stride = std::ssize(units[0]), .count = std::ssize(units[0])};
  for (int64_t i = 0; i < kMostSchemeTaps; ++i) {
    units[i][i] = 1;
    sweep.sources[i] = units[i].data();
  }
  tiling.height.scheme->transform_filter(sweep);
}

int64_t FilterPoints::part_cost() const { return 2 * sizeof(float) * kStretch * tiling_.filter_points(); }

void FilterPoints::Transform(const float* taps, int64_t part, float* points) const {
  // A short last chunk is filled up with zeros.
  static constexpr float kZeros[kStretch] = {};
  const auto& [depth, height, width] = tiling_;
  const int64_t chunks = tiling_.chunks();
  const int64_t chunk = part / stretches_ % chunks;
  const int64_t panel = part / stretches_ / chunks;
  const int64_t column = panel % panels_ * panel_width_;
  const int64_t tap_size = channels_ * PanelWidth(column);
  const int64_t start = part % stretches_ * kStretch;
  if (start >= tap_size) return;

  const int64_t before = (panel / panels_ * width_ + column) * channels_;
  const int64_t z = chunk / std::ssize(width.chunks) / std::ssize(height.chunks);
  const int64_t top = height.chunks[chunk / std::ssize(width.chunks) % std::ssize(height.chunks)];
  const int64_t left = width.chunks[chunk % std::ssize(width.chunks)];
  taps += (before * depth.kernel + z * tap_size) * rows_.in_filter * columns_.in_filter + start;
  points += before * chunks * tiling_.filter_points() + chunk * tap_size + start;

  alignas(kAlignment) float halfway[kMostSchemePoints * kMostSchemeTaps * kStretch];
  Sweep sweep;
  sweep.count = std::min(kStretch, tap_size - start);
  sweep.target_stride = columns_.in_chunk * kStretch;
  for (int64_t j = 0; j < columns_.in_chunk; ++j) {
    for (int64_t i = 0; i < rows_.in_chunk; ++i) {
      const int64_t y = top + i * height.tap_step;
      const int64_t x = left + j * width.tap_step;
      sweep.sources[i] =
          y < rows_.in_filter && x < columns_.in_filter ? taps + (y * columns_.in_filter + x) * tap_size : kZeros;
    }
    sweep.target = halfway + j * kStretch;
    height.scheme->transform_filter(sweep);
  }
  for (int64_t j = 0; j < columns_.in_chunk; ++j) sweep.sources[j] = halfway + j * kStretch;
  sweep.repeats = height.scheme->filter_points;
  sweep.source_step = columns_.in_chunk * kStretch;
  sweep.target = points;
  sweep.target_stride = chunks * tap_size;
  sweep.target_step = width.scheme->filter_points * sweep.target_stride;
  width.scheme->transform_filter(sweep);
}

Span<const float> FilterPoints::Taps(const float* taps, int64_t column, const Interval& channels, int64_t tap) const {
  const int64_t width = PanelWidth(column);
  return {taps + column * channels_ * tap_count() + (tap * channels_ + channels.first) * width,
          static_cast<size_t>(channels.size() * width)};
}

void FilterPoints::TransformRow(const float* taps, int64_t column, const Interval& channels, int64_t row, float* points,
                                int64_t stride) const {
  const auto& [depth, height, width] = tiling_;
  RowSweep sweep;
  sweep.column_step = width.tap_step * channels_ * PanelWidth(column);
  sweep.target = points;
  sweep.target_stride = stride;
  sweep.count = channels.size() * PanelWidth(column);
  for (int64_t z = 0; z < depth.kernel; ++z) {
    for (const int64_t top : height.chunks) {
      for (const int64_t left : width.chunks) {
        sweep.rows = 0;
        for (int64_t i = 0, y = top; i < rows_.in_chunk && y < rows_.in_filter; ++i, y += height.tap_step) {
          if (row_weights_[row][i] == 0) continue;
          const int64_t tap = (z * rows_.in_filter + y) * columns_.in_filter + left;
          sweep.terms[sweep.rows++] = {Taps(taps, column, channels, tap).data(), row_weights_[row][i]};
        }
        sweep.columns = CeilDiv(columns_.in_filter - left, width.tap_step);
        width.scheme->transform_filter_row(sweep);
        sweep.target += sweep.count;
      }
    }
  }
}

}  // namespace frit::cpu
