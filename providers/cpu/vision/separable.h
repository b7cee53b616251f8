#pragma once

#include <vector>

#include "providers/cpu/kernels/block_copy.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/vision/row_filters.h"
#include "providers/cpu/vision/tap_fold.h"

namespace frit::cpu {

// Pools or resamples along any number of axes, in one pass over tiles of the output. A tile is a stretch of some rows,
// and takes two steps: rows are combined with each other, and each is filtered along its length.
//
// Filtering along a row combines whole pixels, so it fills vectors only if they have many channels. Where they have
// few, a tile takes many rows and is transposed for that step: its rows then serve as the channels. As that is the
// dearer step, it comes second, unless the other multiplies the rows. Many pools avoid it (row_pool.h).
class SeparableFilter {
 public:
  // For float32, float64, int8 and uint8. Bytes are computed in float32, and rounded. `window` is the last
  // axis's, if that is pooled.
  SeparableFilter(PrepareContext& context, DataType dtype, std::vector<AxisFilter> filters, Combine combine,
                  double fill, const WindowAxis* window = nullptr);

  void Apply(const RunContext& run, const void* input, void* output) const;

 private:
  // Output positions [begin, end) of an axis, and the input positions that they read.
  struct Stretch {
    int64_t begin, end, source_begin, source_end;
  };
  // How a row is filtered along its length.
  enum class Along : uint8_t { kFolded, kTransposed, kSlid, kReduced };
  template <class Byte>
  struct Rows {
    Byte* data;
    int64_t stride;  // In elements.
  };
  // What one worker has at hand.
  struct Work {
    const std::byte* input;
    std::byte* output;
    std::byte *front, *back;  // A tile each.
    TapFold::Layer* layers;
  };

  // Starts a new stretch wherever `ends(stretch so far, next taps)`.
  static std::vector<Stretch> Cut(const AxisFilter& filter,
                                  absl::FunctionRef<bool(const Stretch&, const AxisFilter::Taps&)> ends);

  Along ChooseAlong(const WindowAxis* window) const;
  void PlanRows();
  void PlanStretches();

  void CombineThenFilter(const Work& work, int64_t first_row, int64_t rows, const Stretch& stretch) const;
  void FilterThenCombine(const Work& work, int64_t plane, const Stretch& band, const Stretch& stretch) const;
  // Applies `reader_` and the outer filters. The result is in the front tile, or in the input.
  Rows<const std::byte> ReadRows(const Work& work, int64_t first_row, int64_t rows, const Stretch& stretch) const;
  // The target may be the back tile.
  void FilterAlong(const Work& work, Rows<const std::byte> source, int64_t rows, const Stretch& stretch,
                   Rows<std::byte> target) const;
  // The padding before a row's values in the front tile.
  int64_t Margin(const Stretch& stretch) const;
  bool HasInputs(int64_t row) const;
  const void* WeightsOf(const AxisFilter& filter, const std::vector<float>& narrow) const;

  RowFilters filters_;
  AxisFilter reader_;  // How the first step goes down a plane. Its taps may run on into the planes that follow.
  std::vector<float> reader_weights_, down_weights_, along_weights_, along_scales_;
  Combine combine_;
  double fill_;
  bool has_gaps_ = false;  // Whether some rows have no inputs.
  bool reads_in_place_ = false;
  int64_t stored_width_, width_;  // Bytes of an element in the tensors, and in between.
  TapFolder stored_, computed_;
  Transposer transpose_;
  Along along_;
  WindowAxis window_;  // If it slides.
  int64_t tile_rows_ = 1;
  std::vector<Stretch> stretches_;
  std::vector<Stretch> bands_;  // Of a plane's rows, if they are combined last.
  int64_t pitch_ = 0;           // Elements from row to row in a tile.
  int64_t tile_cost_ = 0;
  WorkerScratch<std::byte> tiles_;
  WorkerScratch<TapFold::Layer> layers_;
};

}  // namespace frit::cpu
