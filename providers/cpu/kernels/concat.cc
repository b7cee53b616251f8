#include "providers/cpu/kernels/concat.h"

#include <algorithm>
#include <array>

#include "providers/cpu/kernels/block_copy.h"

namespace frit::cpu {
namespace {

constexpr int64_t kTileBytes = 16 << 10;

// Seen as a matrix with a row for each position before the axis, the whole tensor has a band of columns for each part.
// One parallel loop walks its tiles and serves all the parts of each, so that narrow parts meet in the cache.
class Bands {
 public:
  struct Band {
    size_t operand;
    int64_t begin, end;  // In bytes, within a row.
  };

  // `bands` are in order, and not empty.
  Bands(const TensorSpec& whole, int axis, std::vector<Band> bands)
      : bands_(std::move(bands)),
        width_(static_cast<int64_t>(ElementSize(whole.dtype))),
        rows_(ElementCount(Span<const int64_t>(whole.shape).first(axis))),
        row_bytes_(whole.count() / rows_ * width_),
        tiles_across_(CeilDiv(row_bytes_, kTileBytes)),
        tile_bytes_(RoundUp(CeilDiv(row_bytes_, tiles_across_), kAlignment * width_)),
        tile_rows_(std::max<int64_t>(kTileBytes / row_bytes_, 1)),
        copy_(whole.dtype == kString ? CopyStrings : RowCopy()) {
    const int64_t count = std::ssize(bands_);
    const auto is_even_share = [&](const Band& band) { return (band.end - band.begin) * count == row_bytes_; };
    if (std::ranges::all_of(bands_, is_even_share)) zipper_ = ChooseZipper(row_bytes_ / count, count);
  }

  template <bool kJoins>
  void Run(const RunContext& run) const {
    const int64_t tiles = CeilDiv(rows_, tile_rows_) * tiles_across_;
    const int64_t cost = std::min(tile_rows_, rows_) * std::min(tile_bytes_, row_bytes_);
    run.pool().ForRanges(tiles, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t row = tile / tiles_across_ * tile_rows_;
        const int64_t rows = std::min(tile_rows_, rows_ - row);
        if (zipper_.zip != nullptr) {
          ZipTile<kJoins>(run, row, rows);
        } else {
          CopyTile<kJoins>(run, row, rows, tile % tiles_across_ * tile_bytes_);
        }
      }
    });
  }

 private:
  template <bool kJoins>
  void ZipTile(const RunContext& run, int64_t row, int64_t rows) const {
    const int64_t at = row * bands_[0].end;
    if constexpr (kJoins) {
      std::array<const std::byte*, kMostPlanes> planes;
      for (size_t i = 0; i < bands_.size(); ++i) planes[i] = run.input<std::byte>(bands_[i].operand) + at;
      zipper_.zip(planes.data(), run.output<std::byte>(0) + row * row_bytes_, rows);
    } else {
      std::array<std::byte*, kMostPlanes> planes;
      for (size_t i = 0; i < bands_.size(); ++i) planes[i] = run.output<std::byte>(bands_[i].operand) + at;
      zipper_.unzip(run.input<std::byte>(0) + row * row_bytes_, planes.data(), rows);
    }
  }

  template <bool kJoins>
  void CopyTile(const RunContext& run, int64_t row, int64_t rows, int64_t left) const {
    const int64_t right = left + tile_bytes_;
    for (auto band = std::ranges::upper_bound(bands_, left, {}, &Band::end);
         band != bands_.end() && band->begin < right; ++band) {
      const int64_t first = std::max(left, band->begin);
      const CopyAxis columns = {(std::min(right, band->end) - first) / width_, width_, width_};
      const int64_t band_bytes = band->end - band->begin;
      const int64_t in_part = row * band_bytes + first - band->begin;
      const int64_t in_whole = row * row_bytes_ + first;
      if constexpr (kJoins) {
        copy_(run.input<std::byte>(band->operand) + in_part, run.output<std::byte>(0) + in_whole,
              {rows, band_bytes, row_bytes_}, columns);
      } else {
        copy_(run.input<std::byte>(0) + in_whole, run.output<std::byte>(band->operand) + in_part,
              {rows, row_bytes_, band_bytes}, columns);
      }
    }
  }

  std::vector<Band> bands_;
  int64_t width_, rows_, row_bytes_;
  int64_t tiles_across_, tile_bytes_, tile_rows_;
  BlockCopy copy_;
  Zipper zipper_;  // Set where the parts are the planes of small pixels.
};

// Of one step along the axis.
int64_t StepBytes(const TensorSpec& whole, int axis) {
  return Strides(whole.shape)[axis] * static_cast<int64_t>(ElementSize(whole.dtype));
}

}  // namespace

StatusOr<Step> PrepareConcat(PrepareContext& context) {
  const TensorSpec& whole = context.output(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), whole.rank()));
  const int64_t step = StepBytes(whole, axis);
  std::vector<Bands::Band> bands;
  int64_t begin = 0;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (context.input(i).count() == 0) continue;
    bands.push_back({i, begin, begin + context.input(i).shape[axis] * step});
    begin = bands.back().end;
  }
  return [parts = Bands(whole, axis, std::move(bands))](const RunContext& run) {
    parts.Run<true>(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareSplit(PrepareContext& context) {
  const TensorSpec& whole = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), whole.rank()));
  const int64_t step = StepBytes(whole, axis);
  const auto count = static_cast<int64_t>(context.output_count());
  const Shape listed = context.ints(1);
  std::vector<Bands::Band> bands;
  int64_t begin = 0;
  for (size_t i = 0; i < context.output_count(); ++i) {
    if (context.has_output(i) && context.output(i).count() > 0) {
      bands.push_back({i, begin, begin + context.output(i).shape[axis] * step});
    }
    begin += (listed.empty() ? CeilDiv(whole.shape[axis], count) : listed[i]) * step;
  }
  return [parts = Bands(whole, axis, std::move(bands))](const RunContext& run) {
    parts.Run<false>(run);
    return OkStatus();
  };
}

}  // namespace frit::cpu
