#pragma once

#include <array>
#include <vector>

#include "providers/cpu/conv/patches.h"
#include "src/provider/kernel.h"

// A task of the planar kernel computes a piece of one plane's positions, for some filters of one group. It first copies
// the pixels that the piece reads into sheets, with the padding written out and the strides taken apart. Every tap then
// reads neighbouring positions from neighbouring floats, at an offset of its own, even across the rows of the piece.
namespace frit::cpu {

// At position p, a tap reads pixel p * stride + offset, and phase f gives result origin + p * phases.size() + f.
struct PlanarAxis {
  struct Tap {
    int64_t index, offset;
    int64_t sheet = 0, shift = 0;  // Where the first position of a piece finds its pixel.
  };
  // Every stride-th pixel from `offset` on: one for each position of the piece, and `halo` more.
  struct Sheet {
    int64_t offset, halo;
  };

  PlanarAxis() = default;
  PlanarAxis(const WindowAxis& window, bool transposed);

  // Taps share a sheet where they read the same pixels at most `widest_gap` positions apart.
  void GroupTaps(int64_t widest_gap);
  int64_t piece() const { return CeilDiv(positions, pieces); }
  int64_t extent() const { return piece() + halo; }

  int64_t input = 1, output = 1, kernel = 1, positions = 1, stride = 1, origin = 0;
  std::vector<std::vector<Tap>> phases;
  int64_t pieces = 1;
  std::vector<Sheet> sheets;
  int64_t halo = 0;  // The widest.
};

// One product of a sum: where its pixel is among the sheets, and its weight in a filter.
struct PlanarTerm {
  int64_t pixel, weight;
};

struct PlanarPlan {
  // `tile` is the most floats that are computed at once.
  PlanarPlan(const PrepareContext& context, int64_t tile);

  int64_t tasks() const { return batch * groups * axes[0].pieces * axes[1].pieces * axes[2].pieces * filter_shares; }

  int64_t batch, groups, channels, filters;  // The last two are per group.
  int64_t filter_stride, channel_stride;     // Of the weights.
  std::array<PlanarAxis, kConvAxes> axes;
  int64_t filter_shares;
  int64_t chunk;  // The channels that are copied at once.
  // Copies are [channel, sheet along each axis, row, column], and sums have the same rows.
  int64_t sheet_size, channel_size, sums_size;
  // By phase, for a whole chunk, channel by channel.
  std::vector<std::vector<PlanarTerm>> terms;
  int64_t task_cost;
};

}  // namespace frit::cpu
