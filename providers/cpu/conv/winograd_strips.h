#pragma once

#include <vector>

#include "providers/cpu/conv/interval.h"
#include "providers/cpu/conv/winograd_tiling.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/base/part.h"

namespace frit::cpu {

// The most filters whose products become results together. Whole panels, on any processor.
inline constexpr int64_t kBundleColumns = 64;

// An odd number of cache lines, which keeps arrays that lie so far apart out of each other's sets.
constexpr int64_t Staggered(int64_t floats) {
  constexpr int64_t kLineFloats = kAlignment / sizeof(float);
  return (CeilDiv(floats, kLineFloats) | 1) * kLineFloats;
}

// A matrix for each point, with a row for each tile.
struct PointMatrices {
  float* of(int64_t point) const { return data + point * point_stride; }
  PointMatrices From(int64_t tile) const { return {data + tile * tile_stride, point_stride, tile_stride}; }

  float* data;
  int64_t point_stride, tile_stride;
};

// The stages of Winograd's method before and after its products.
//
// Both go down the columns first and then along the rows, for a strip of neighbouring tiles at a time. So the columns
// that tiles share are transformed once, and what lies between the two passes fits the first-level cache.
class WinogradStrips {
 public:
  // No call transforms more of a pixel than `most_channels`.
  WinogradStrips(const ConvProblem& problem, const WinogradTiling& tiling, int64_t most_channels,
                 PrepareContext& context);

  int64_t strip_tiles() const { return strip_tiles_; }

  void StartRun(const RunContext& run) const;
  // Each row of `points` becomes [chunk, channel]. `channels` are at least a vector.
  void TransformPixels(const float* image, const Part& tiles, const Interval& channels, const PointMatrices& points,
                       const RunContext& run, int worker) const;
  // The rows of `products` are dense, in whole vectors.
  void FinishTiles(const ConvOperands& operands, const Part& tiles, const Interval& filters,
                   const PointMatrices& products, const RunContext& run, int worker) const;
  bool WereAllFinite(const RunContext& run) const;

  // Results of one row, from `offset` on and `step` apart.
  struct ResultRun {
    int64_t offset, step, pixels, columns;
  };
  // Adds the bias to dense sums and stores them, with the epilogue. Returns whether they were all finite.
  using Deliver = bool (*)(const float* sums, const float* bias, const ResultRun& run, const ConvOperands& operands);

 private:
  // Neighbouring tiles of one class.
  struct Strip {
    int64_t item, z, row_class, row, column_class, column, tiles;
  };

  int64_t StripTiles(int64_t channels) const;
  // Calls visit(strip, the tiles before it).
  void ForEachStrip(const Part& tiles, absl::FunctionRef<void(const Strip&, int64_t)> visit) const;
  void TransformStrip(const float* image, int64_t channels, const Strip& strip, float* halfway,
                      PointMatrices points) const;
  void TransformColumns(Sweep& down, const Interval& columns, int64_t span, int64_t channels, float* halfway) const;
  void TransformRow(const float* pixels, int64_t pixel_step, int64_t channels, int64_t tiles,
                    const PointMatrices& points) const;
  bool FinishStrip(const ConvOperands& operands, const Strip& strip, const Interval& filters, const float* bias,
                   const PointMatrices& products, float* halfway, float* sums) const;

  ConvProblem problem_;
  WinogradTiling tiling_;
  Deliver deliver_;
  int64_t image_pixel_, result_pixel_;
  int64_t strip_tiles_;
  int64_t strip_stride_, line_stride_;  // Between the passes: of a row of pixels, and of the products at one point.
  WorkerScratch<float> halfway_, sums_;
  WorkerScratch<bool> finite_;
  std::vector<float> zeros_;  // A row of padding.
};

}  // namespace frit::cpu
