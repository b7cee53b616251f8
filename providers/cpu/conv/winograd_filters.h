#pragma once

#include <algorithm>
#include <array>

#include "providers/cpu/conv/interval.h"
#include "providers/cpu/conv/winograd_tiling.h"
#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/microkernels/table.h"

namespace frit::cpu {

// Those for whose panels filters are packed.
inline const FloatMicrokernels& PanelKernels() { return *CurrentMicrokernels().float32; }

// Turns the implicit product's panels, each [tap, channel, filter], into panels of [point, chunk, channel, filter].
class FilterPoints {
 public:
  // `filters` and `channels` are per group.
  FilterPoints(const WinogradTiling& tiling, int64_t groups, int64_t filters, int64_t channels);

  // The panels hold the points of this scheme along both axes, in place of taps.
  void StartFrom(const WinogradScheme& scheme) { rows_ = columns_ = {scheme.points, scheme.points}; }

  // All of them, in parts that are independent of each other.
  int64_t size() const { return groups_ * width_ * channels_ * tiling_.chunks() * tiling_.filter_points(); }
  int64_t parts() const { return groups_ * panels_ * tiling_.chunks() * stretches_; }
  int64_t part_cost() const;
  void Transform(const float* taps, int64_t part, float* points) const;

  // The rest serves one group, for some channels of the panel that starts at `column`.
  int64_t tap_count() const { return tiling_.depth.kernel * rows_.in_filter * columns_.in_filter; }
  Span<const float> Taps(const float* taps, int64_t column, const Interval& channels, int64_t tap) const;
  // Makes one row of their points, each [chunk, channel, filter], and `stride` apart.
  void TransformRow(const float* taps, int64_t column, const Interval& channels, int64_t row, float* points,
                    int64_t stride) const;

 private:
  static constexpr int64_t kMostSchemePoints = 8;
  using Weights = std::array<float, 16>;  // One for each tap, and zeros up to a vector.

  struct TapCount {
    int64_t in_filter, in_chunk;
  };

  int64_t PanelWidth(int64_t column) const { return std::min(panel_width_, width_ - column); }

  WinogradTiling tiling_;
  int64_t groups_, channels_;
  int64_t width_, panel_width_, panels_;  // Of a group, with its filters padded to whole vectors.
  int64_t stretches_;                     // Into which a tap of a panel is cut.
  TapCount rows_, columns_;
  std::array<Weights, kMostSchemePoints> row_weights_ = {};  // Of the rows of taps, in each row of points.
};

}  // namespace frit::cpu
