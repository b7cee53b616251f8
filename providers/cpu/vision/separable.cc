#include "providers/cpu/vision/separable.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/vision/row_pool.h"

namespace frit::cpu {
namespace {

// A tile stays in the first-level cache. A large tensor's are larger, as memory is faster in long runs.
constexpr int64_t kTileElements = 4096;
constexpr int64_t kLargeTileElements = 16384;
constexpr int64_t kLineElements = 16;
// The input rows of a band, where there is no transposition to fill.
constexpr int64_t kBandRows = 8;

bool HasGaps(const AxisFilter& filter) { return std::ranges::count(filter.taps, 0, &AxisFilter::Taps::count) > 0; }

int64_t EndOf(const AxisFilter::Taps& taps, int64_t step) { return taps.first + (taps.count - 1) * step + 1; }

}  // namespace

SeparableFilter::SeparableFilter(PrepareContext& context, DataType dtype, std::vector<AxisFilter> filters,
                                 Combine combine, double fill, const WindowAxis* window)
    : filters_(std::move(filters)),
      down_weights_(filters_.down.weights.begin(), filters_.down.weights.end()),
      along_weights_(filters_.along.weights.begin(), filters_.along.weights.end()),
      combine_(combine),
      fill_(kIntegerTypes.contains(dtype) && std::isnan(fill) ? 0 : fill),
      has_gaps_(HasGaps(filters_.down) || std::ranges::any_of(filters_.outer, HasGaps)),
      stored_width_(static_cast<int64_t>(ElementSize(dtype))),
      width_(dtype == kFloat64 ? 8 : 4),
      stored_(ChooseTapFolder(dtype, combine)),
      computed_(ChooseTapFolder(dtype == kFloat64 ? kFloat64 : kFloat32, combine)),
      transpose_(width_),
      along_(ChooseAlong(window)) {
  if (along_ == Along::kSlid) window_ = *window;
  if (along_ == Along::kSlid || along_ == Along::kReduced) {
    for (const AxisFilter::Taps& taps : filters_.along.taps) along_scales_.push_back(static_cast<float>(taps.scale));
  }
  PlanRows();
  PlanStretches();
  tiles_ = WorkerScratch<std::byte>(context, 2 * tile_rows_ * pitch_ * width_);
  layers_ = WorkerScratch<TapFold::Layer>(context, filters_.MostLayers());
}

SeparableFilter::Along SeparableFilter::ChooseAlong(const WindowAxis* window) const {
  const int64_t lanes = computed_.lanes;
  // These add in one run of float32, whose length is therefore bounded.
  if (window != nullptr && width_ == sizeof(float) && !HasGaps(filters_.along)) {
    const int64_t taps = MostTaps(filters_.along);
    const bool overlaps_little = window->stride >= 8 || window->output == 1;
    if (window->dilation == 1 && overlaps_little && taps >= 3 * lanes && taps <= 512 * lanes) return Along::kReduced;
    const bool wastes_little = window->stride == 1 || (window->stride == 2 && window->kernel <= 8);
    if (wastes_little && window->output >= lanes && window->reach() <= 256) return Along::kSlid;
  }
  return filters_.pixel < lanes && filters_.rows > 1 ? Along::kTransposed : Along::kFolded;
}

void SeparableFilter::PlanRows() {
  const AxisFilter &down = filters_.down, &along = filters_.along;
  const int64_t pixel = filters_.pixel, lanes = computed_.lanes;
  if (along_ == Along::kTransposed) {
    // Several vectors of channels repay the look at a position's taps.
    tile_rows_ = RoundUp(CeilDiv(along.input * pixel <= 64 ? 64 : 32, pixel), lanes);
  } else if (along_ != Along::kFolded) {
    tile_rows_ = CeilDiv(kTileElements, along.input + kSlideSlack);
  }
  tile_rows_ = std::min(tile_rows_, filters_.rows);

  const bool combines_last = down.output / 3 >= CeilDiv(down.input, 2) && !has_gaps_ && !HasGaps(along) &&
                             (along_ == Along::kFolded || (along_ == Along::kTransposed && down.input >= lanes));
  if (combines_last) {
    const int64_t room = std::max(tile_rows_, kBandRows);
    bands_ = Cut(down, [&](const Stretch& band, const AxisFilter::Taps& taps) {
      const int64_t read = std::max(band.source_end, EndOf(taps, down.step)) - std::min(band.source_begin, taps.first);
      // Where few inputs make many rows, shorter bands cost little and give more threads work.
      return read > room || (along_ == Along::kFolded && band.end - band.begin >= 16 * read);
    });
    tile_rows_ = 1;
    for (const Stretch& band : bands_) tile_rows_ = std::max(tile_rows_, band.source_end - band.source_begin);
    reader_ = {.input = down.input, .output = down.input, .weights = {1}};
    for (int64_t row = 0; row < down.input; ++row) reader_.taps.push_back({row, 1});
  } else {
    reader_ = down;
  }
  // A tile of small planes is then one call.
  const bool mixes_planes = std::ranges::any_of(filters_.outer, [](const AxisFilter& f) { return !f.taps.empty(); });
  for (int64_t row = 0; !mixes_planes && row + 1 < tile_rows_; ++row) {
    reader_.taps.push_back(reader_.taps[row]);
    reader_.taps.back().first += reader_.input;
  }
  reader_weights_.assign(reader_.weights.begin(), reader_.weights.end());
  reads_in_place_ =
      stored_width_ == width_ && along_ != Along::kSlid && !mixes_planes && (combines_last || !filters_.mixes_rows);
}

// A stretch ends once it fills a tile, unless the next would have to read much of its input again.
void SeparableFilter::PlanStretches() {
  const AxisFilter& along = filters_.along;
  const int64_t pixel = filters_.pixel;
  const int64_t row_elements = std::max(along.input, along.output) * pixel;
  const bool is_large = along_ == Along::kTransposed && row_elements >= 64 * kLargeTileElements / filters_.rows;
  const int64_t rows = bands_.empty() ? tile_rows_ : std::max(tile_rows_, kBandRows);
  const int64_t room = std::max<int64_t>((is_large ? kLargeTileElements : kTileElements) / (pixel * rows), 1);
  // Where rows were counted to fill a tile, they stay whole.
  const bool stays_whole = tile_rows_ > 1 && (along_ == Along::kSlid || along_ == Along::kReduced);
  stretches_ = Cut(along, [=](const Stretch& stretch, const AxisFilter::Taps& taps) {
    const int64_t written = stretch.end - stretch.begin, read = stretch.source_end - stretch.source_begin;
    const int64_t shared = taps.count > 0 ? stretch.source_end - taps.first : 0;
    const int64_t length = std::max(written, read);
    return !stays_whole && length >= room && (4 * shared <= length || written >= 16 * room);
  });

  int64_t widest = 0;
  int64_t longest = 0;
  for (const Stretch& stretch : stretches_) {
    widest = std::max(widest, stretch.source_end - stretch.source_begin);
    longest = std::max(longest, stretch.end - stretch.begin);
  }
  const int64_t passes = MostTaps(along) + (bands_.empty() ? 1 : 2 * (bands_[0].end - bands_[0].begin) / tile_rows_);
  const double folded =
      static_cast<double>(widest) * static_cast<double>(filters_.MostLayers() * MostTaps(reader_) + 1) +
      static_cast<double>(longest) * static_cast<double>(passes);
  tile_cost_ = static_cast<int64_t>(std::min(2 * folded * static_cast<double>(pixel * tile_rows_), 1e12));
  if (along_ == Along::kSlid) widest = longest * window_.stride + window_.reach() + kSlideSlack;
  if (along_ == Along::kTransposed || !bands_.empty() || !reads_in_place_) {
    // An odd number of lines spreads a column over all the sets of the cache.
    pitch_ = (CeilDiv(std::max(widest, longest) * pixel, kLineElements) | 1) * kLineElements;
  }
}

std::vector<SeparableFilter::Stretch> SeparableFilter::Cut(
    const AxisFilter& filter, absl::FunctionRef<bool(const Stretch&, const AxisFilter::Taps&)> ends) {
  std::vector<Stretch> stretches;
  for (int64_t position = 0; position < filter.output; ++position) {
    const AxisFilter::Taps& taps = filter.taps[position];
    if (position == 0 || ends(stretches.back(), taps)) stretches.push_back({position, position, filter.input, 0});
    Stretch& open = stretches.back();
    ++open.end;
    if (taps.count == 0) continue;
    open.source_begin = std::min(open.source_begin, taps.first);
    open.source_end = std::max(open.source_end, EndOf(taps, filter.step));
  }
  for (Stretch& stretch : stretches) stretch.source_begin = std::min(stretch.source_begin, stretch.source_end);
  return stretches;
}

void SeparableFilter::Apply(const RunContext& run, const void* input, void* output) const {
  const int64_t across = std::ssize(stretches_);
  const int64_t bands = std::ssize(bands_);
  const int64_t strips = bands > 0 ? filters_.rows / filters_.down.output * bands : CeilDiv(filters_.rows, tile_rows_);
  run.pool().ForRanges(strips * across, tile_cost_, [&](int64_t begin, int64_t end, int worker) {
    std::byte* tiles = tiles_.Get(run, worker);
    const Work work = {static_cast<const std::byte*>(input), static_cast<std::byte*>(output), tiles,
                       tiles + tile_rows_ * pitch_ * width_, layers_.Get(run, worker)};
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t strip = tile / across;
      const Stretch& stretch = stretches_[tile % across];
      if (bands > 0) {
        FilterThenCombine(work, strip / bands, bands_[strip % bands], stretch);
      } else {
        CombineThenFilter(work, strip * tile_rows_, std::min(tile_rows_, filters_.rows - strip * tile_rows_), stretch);
      }
    }
  });
}

void SeparableFilter::CombineThenFilter(const Work& work, int64_t first_row, int64_t rows,
                                        const Stretch& stretch) const {
  const int64_t length = (stretch.end - stretch.begin) * filters_.pixel;
  const int64_t stride = filters_.along.output * filters_.pixel;
  std::byte* output = work.output + (first_row * stride + stretch.begin * filters_.pixel) * stored_width_;
  const bool rounds = stored_width_ != width_;
  const Rows<std::byte> result = {rounds ? work.back : output, rounds ? pitch_ : stride};
  FilterAlong(work, ReadRows(work, first_row, rows, stretch), rows, stretch, result);
  for (int64_t row = 0; row < rows && (rounds || has_gaps_); ++row) {
    std::byte* values = result.data + row * result.stride * width_;
    if (has_gaps_ && !HasInputs(first_row + row)) {
      const TapFold::Layer layer = {0, 1};
      const AxisFilter::Taps none;
      computed_.fold({.layers = {&layer, 1}, .taps = {&none, 1}, .width = length, .target = values, .fill = fill_});
    }
    if (rounds) stored_.round(reinterpret_cast<const float*>(values), length, output + row * stride);
  }
}

void SeparableFilter::FilterThenCombine(const Work& work, int64_t plane, const Stretch& band,
                                        const Stretch& stretch) const {
  const AxisFilter& down = filters_.down;
  const int64_t rows = band.source_end - band.source_begin;
  FilterAlong(work, ReadRows(work, plane * down.input + band.source_begin, rows, stretch), rows, stretch,
              {work.back, pitch_});

  const int64_t length = (stretch.end - stretch.begin) * filters_.pixel;
  const int64_t stride = filters_.along.output * filters_.pixel;
  const bool rounds = stored_width_ != width_;
  const int64_t together = rounds ? 1 : band.end - band.begin;
  const TapFold::Layer layer = {-band.source_begin * pitch_, 1};
  for (int64_t row = band.begin; row < band.end; row += together) {
    std::byte* output =
        work.output + ((plane * down.output + row) * stride + stretch.begin * filters_.pixel) * stored_width_;
    computed_.fold({.source = work.back,
                    .source_stride = pitch_,
                    .layers = {&layer, 1},
                    .taps = Span<const AxisFilter::Taps>(down.taps).subspan(row, together),
                    .step = down.step,
                    .weights = WeightsOf(down, down_weights_),
                    .width = length,
                    .target = rounds ? work.front : output,
                    .target_stride = stride});
    if (rounds) stored_.round(reinterpret_cast<const float*>(work.front), length, output);
  }
}

SeparableFilter::Rows<const std::byte> SeparableFilter::ReadRows(const Work& work, int64_t first_row, int64_t rows,
                                                                 const Stretch& stretch) const {
  const int64_t stride = filters_.along.input * filters_.pixel;
  const int64_t left = stretch.source_begin * filters_.pixel;
  if (reads_in_place_) return {work.input + (first_row * stride + left) * width_, stride};
  int64_t plane = first_row / reader_.output;
  int64_t position = first_row % reader_.output;
  for (int64_t row = 0; row < rows; ++plane, position = 0) {
    size_t count = 0;
    filters_.ForEachLayer(plane,
                          [&](int64_t offset, double weight) { work.layers[count++] = {offset + left, weight}; });
    const auto taps = Span<const AxisFilter::Taps>(reader_.taps).subspan(position, rows - row);
    if (count > 0) {
      stored_.fold({.source = work.input,
                    .source_stride = stride,
                    .layers = {work.layers, count},
                    .taps = taps,
                    .step = reader_.step,
                    .weights = WeightsOf(reader_, reader_weights_),
                    .width = stretch.source_end * filters_.pixel - left,
                    .target = work.front + (row * pitch_ + Margin(stretch)) * width_,
                    .target_stride = pitch_});
    }
    row += std::ssize(taps);
  }
  return {work.front, pitch_};
}

void SeparableFilter::FilterAlong(const Work& work, Rows<const std::byte> source, int64_t rows, const Stretch& stretch,
                                  Rows<std::byte> target) const {
  const AxisFilter& along = filters_.along;
  const int64_t pixel = filters_.pixel;
  const int64_t positions = stretch.end - stretch.begin;
  if (along_ == Along::kSlid || along_ == Along::kReduced) {
    const RowPool pool = {rows,          source.stride, reinterpret_cast<float*>(target.data),
                          target.stride, positions,     &along_scales_[stretch.begin]};
    if (along_ == Along::kReduced) {
      return ReduceWindows(combine_, &along.taps[stretch.begin], pool, reinterpret_cast<const float*>(source.data),
                           stretch.source_begin);
    }
    return SlideWindow(combine_, window_, pool, reinterpret_cast<float*>(work.front), Margin(stretch),
                       Margin(stretch) + stretch.source_end - stretch.source_begin);
  }
  const auto fold = [&](const std::byte* from, int64_t channels, std::byte* to) {
    const TapFold::Layer layer = {-stretch.source_begin * channels, 1};
    computed_.fold({.source = from,
                    .source_stride = channels,
                    .layers = {&layer, 1},
                    .taps = Span<const AxisFilter::Taps>(along.taps).subspan(stretch.begin, positions),
                    .step = along.step,
                    .weights = WeightsOf(along, along_weights_),
                    .width = channels,
                    .target = to,
                    .target_stride = channels,
                    .fill = fill_});
  };
  if (along_ == Along::kFolded || rows == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      fold(source.data + row * source.stride * width_, pixel, target.data + row * target.stride * width_);
    }
    return;
  }
  transpose_(source.data, source.stride, rows, (stretch.source_end - stretch.source_begin) * pixel, work.back, rows);
  fold(work.back, pixel * rows, work.front);
  transpose_(work.front, rows, positions * pixel, rows, target.data, target.stride);
}

int64_t SeparableFilter::Margin(const Stretch& stretch) const {
  return along_ == Along::kSlid ? stretch.source_begin - window_.start(stretch.begin) : 0;
}

bool SeparableFilter::HasInputs(int64_t row) const {
  bool has_layers = false;
  filters_.ForEachLayer(row / filters_.down.output, [&](int64_t /*offset*/, double /*weight*/) { has_layers = true; });
  return has_layers && filters_.down.taps[row % filters_.down.output].count > 0;
}

const void* SeparableFilter::WeightsOf(const AxisFilter& filter, const std::vector<float>& narrow) const {
  return width_ == sizeof(double) ? static_cast<const void*>(filter.weights.data()) : narrow.data();
}

}  // namespace frit::cpu
