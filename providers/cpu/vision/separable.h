#pragma once

#include <vector>

#include "providers/cpu/kernels/block_copy.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/vision/row_filters.h"
#include "providers/cpu/vision/tap_fold.h"

namespace frit::cpu {

// Pools or resamples along any number of axes, in one pass over tiles of the output. A tile is a stretch of some rows.
// The input rows under each are first combined into one, which is then filtered along its length.
//
// The second step combines whole pixels, so it fills vectors only if they have many channels. Where they have few, a
// tile takes many rows and is transposed for that step: its rows then serve as the channels.
class SeparableFilter {
 public:
  // For float32, float64, int8 and uint8. Bytes are computed in float32, and rounded.
  SeparableFilter(PrepareContext& context, DataType dtype, std::vector<AxisFilter> filters, Combine combine,
                  double fill);

  void Apply(const RunContext& run, const void* input, void* output) const;

 private:
  // Output positions [begin, end) of a row, and the input positions that they read.
  struct Stretch {
    int64_t begin, end, source_begin, source_end;
  };
  struct Tile {
    int64_t first_row, rows;
    Stretch stretch;
  };

  void CutStretches();
  void FilterTile(const Tile& tile, const std::byte* input, std::byte* output, std::byte* buffers,
                  TapFold::Layer* layers) const;
  // Returns a bit for each row that has no inputs.
  uint64_t CombineRows(const Tile& tile, const std::byte* input, std::byte* combined, TapFold::Layer* layers) const;
  void FillRow(std::byte* row, int64_t count) const;
  const void* WeightsOf(const AxisFilter& filter, const std::vector<float>& narrow) const;

  RowFilters filters_;
  std::vector<float> down_weights_, along_weights_;
  double fill_;
  int64_t stored_width_, width_;  // Bytes of an element in the tensors, and in between.
  TapFolder stored_, computed_;
  Transposer transpose_;
  int64_t tile_rows_ = 1;
  std::vector<Stretch> stretches_;
  int64_t pitch_ = 0;  // Elements from row to row in a buffer.
  int64_t tile_cost_ = 0;
  WorkerScratch<std::byte> buffers_;  // Two tiles.
  WorkerScratch<TapFold::Layer> layers_;
};

}  // namespace frit::cpu
