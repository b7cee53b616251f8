#pragma once

#include "providers/cpu/conv/winograd.h"

namespace frit::cpu {

// Turns the implicit product's panels, each [tap, channel, filter], into panels of [point, chunk, channel, filter].
// The work is in parts that are independent of each other.
class FilterPoints {
 public:
  // `filters` and `channels` are per group.
  FilterPoints(const WinogradTiling& tiling, int64_t groups, int64_t filters, int64_t channels, PanelShape panels);

  // The panels hold the points of this scheme along both axes, in place of taps.
  void StartFrom(const WinogradScheme& scheme) { rows_ = columns_ = {scheme.points, scheme.points}; }

  int64_t size() const { return groups_ * width_ * channels_ * tiling_.chunks() * tiling_.filter_points(); }
  int64_t parts() const { return groups_ * panels_ * tiling_.chunks() * stretches_; }
  int64_t part_cost() const;
  void Transform(const float* taps, int64_t part, float* points) const;

 private:
  struct Taps {
    int64_t in_filter, in_chunk;
  };

  WinogradTiling tiling_;
  int64_t groups_, channels_;
  int64_t width_, panel_width_, panels_;  // Of a group, with its filters padded to whole vectors.
  int64_t stretches_;                     // Into which a tap of a panel is cut.
  Taps rows_, columns_;
};

}  // namespace frit::cpu
