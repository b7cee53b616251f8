#include <algorithm>

#include "providers/cpu/conv/blocks.h"
#include "providers/cpu/conv/lookahead.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/implicit_product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

int64_t PackedSize(const FilterView& view) {
  return RoundUp(view.groups * std::ssize(view.taps) * view.channels * RoundUp(view.filters, kLanes),
                 kAlignment / sizeof(float));
}

// The filters of a Conv are each [channel, tap], so a panel is their transposition with the rows in another order.
void PackWholeFilters(const FilterView& view, int64_t group, int64_t first, float* panel) {
  constexpr int64_t kRows = 64;
  const int64_t taps = std::ssize(view.taps);
  const int64_t width = PanelWidth(view.filters - first);
  const MatrixView filters = {
      .data = static_cast<const std::byte*>(view.data) + group * view.group_stride * sizeof(float),
      .depth = view.filter_stride,
      .columns = view.filters,
      .stride = view.filter_stride,
      .transposed = true};
  if (taps == 1) return PackPanel(filters, 0, filters.depth, first, panel);
  alignas(kAlignment) float rows[kRows * kTileColumns];
  for (int64_t k = 0, channel = 0, tap = 0; k < filters.depth; ++k) {
    if (k % kRows == 0) PackPanel(filters, k, std::min(kRows, filters.depth - k), first, rows);
    float* target = panel + (tap * view.channels + channel) * width;
    for (int64_t c = 0; c < width; c += kLanes)
      hn::StoreU(hn::Load(kFloats, rows + k % kRows * width + c), kFloats, target + c);
    if (++tap == taps) tap = 0, ++channel;
  }
}

void PackSomeTaps(const FilterView& view, int64_t group, int64_t first, float* panel) {
  const int64_t width = PanelWidth(view.filters - first);
  const int64_t columns = std::min(width, view.filters - first);
  int64_t offsets[kTileColumns];
  for (int64_t c = 0; c < columns; ++c) offsets[c] = group * view.group_stride + view.FilterOffset(first + c);
  for (int64_t channel = 0; channel < view.channels; ++channel) {
    for (int64_t tap = 0; tap < std::ssize(view.taps); ++tap) {
      const auto* source =
          static_cast<const std::byte*>(view.data) + (channel * view.channel_stride + view.taps[tap]) * sizeof(float);
      float* row = panel + (tap * view.channels + channel) * width;
      hn::StoreU(Splat(0), kFloats, row + width - kLanes);
      for (int64_t c = 0; c < columns; ++c) std::memcpy(row + c, source + offsets[c] * sizeof(float), sizeof(float));
    }
  }
}

// Each group is a matrix of [tap, channel] by filter, in panels.
void Pack(const FilterView& view, float* packed) {
  const int64_t taps = std::ssize(view.taps);
  const bool is_whole = view.run == 1 && view.channel_stride == taps && view.filter_stride == view.channels * taps &&
                        std::ranges::is_sorted(view.taps);
  for (int64_t group = 0; group < view.groups; ++group) {
    for (int64_t first = 0; first < view.filters; first += kTileColumns) {
      (is_whole ? PackWholeFilters : PackSomeTaps)(view, group, first, packed);
      packed += taps * view.channels * PanelWidth(view.filters - first);
    }
  }
}

// Whether each patch is just the pixel at its own position, so that the image is the left matrix as it stands.
bool IsPointwise(const ConvWindow& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.output == axis.input;
  });
}

// This many weights stay in the second-level cache from one block to the next, so that pixels are fetched ahead
// instead.
constexpr int64_t kResidentWeights = 32 << 10;
// Larger results are unlikely to lie in any cache.
constexpr int64_t kNearResults = 128 << 10;

// A block's sums go straight into the result if they are whole vectors of consecutive pixels. Others are staged in the
// worker's scratch memory, as whole vectors all the same, and copied from there.
class ImplicitProduct {
 public:
  ImplicitProduct(const ConvProblem& problem, PrepareContext& context)
      : problem_(problem),
        pointwise_(IsPointwise(problem.window)),
        skips_padding_(ShareOfTapsToMultiply(problem) < 1),
        patches_(problem.window, problem.batch, problem.groups * problem.channels,
                 problem.groups == 1 && problem.channels < 32 && problem.window[2].dilation == 1 &&
                     problem.window[2].kernel > 0),
        segment_depth_(patches_.taps_per_segment() * problem.channels),
        depth_(patches_.segments() * segment_depth_),
        schedule_(context, patches_.count(), kBlockRows, problem.groups * CeilDiv(problem.filters, kTileColumns),
                  problem.groups * RoundUp(problem.filters, kLanes) * depth_),
        tables_(context, kBlockRows * patches_.segments()),
        borders_(context, kBlockRows * patches_.border_size()),
        staged_(context, FillsResult(problem) && problem.filters % kLanes == 0 && !skips_padding_
                             ? 0
                             : kBlockRows * kTileColumns) {}

  void operator()(const ConvOperands& operands, const RunContext& run) const {
    schedule_.Run(
        run,
        [&](const Part& block, int worker) {
          Locate(operands.image, block, tables_.Get(run, worker), borders_.Get(run, worker));
        },
        [&](const Part& block, int64_t panel, int worker) {
          if (skips_padding_) {
            MultiplyTapByTap(operands, block, panel, tables_.Get(run, worker), staged_.Get(run, worker));
          } else {
            MultiplyPanel(operands, block, panel, tables_.Get(run, worker), staged_.Get(run, worker));
          }
        });
  }

 private:
  void Locate(const float* image, const Part& block, const float** table, float* border) const {
    Patches::Cursor cursor = patches_.Seek(block.first);
    if (skips_padding_) return patches_.Locate(image, cursor, block.size, table, kBlockRows, border);
    // A pointwise convolution steps on from its first tile.
    const int64_t tiles = CeilDiv(block.size, kTileRows);
    const int64_t entries = patches_.segments() * kTileRows;
    const int64_t step = problem_.window[2].stride * problem_.groups * problem_.channels;
    for (int64_t t = 0; t < (pointwise_ ? 1 : tiles);) {
      const int64_t rows = Part(block.size, tiles, t).size;
      const int64_t as_high = (t < block.size % tiles ? block.size % tiles : tiles) - t;
      const int64_t alike = pointwise_ ? 1 : std::clamp<int64_t>(InsideRun(cursor) / rows, 1, as_high);
      patches_.Locate(image, cursor, rows, table, kTileRows, border);
      t += alike;
      if (alike == 1) {
        table += entries;
        continue;
      }
      // Away from the borders, a tile's pixels are a fixed way from those of the tile before.
      for (int64_t i = 0; i < entries && rows < kTileRows; i += kTileRows)
        std::fill(table + i + rows, table + i + kTileRows, table[i]);
      for (int64_t tile = 1; tile < alike; ++tile, table += entries) {
        for (int64_t i = 0; i < entries; i += kTileRows) {
#pragma GCC unroll 8
          for (int64_t r = 0; r < kTileRows; ++r) table[entries + i + r] = table[i + r] + rows * step;
        }
      }
      table += entries;
      cursor.index[2] += (alike - 1) * rows - 1;
      patches_.Advance(cursor);
    }
  }

  // The positions of a row, from the cursor on, whose windows hold no padding.
  int64_t InsideRun(const Patches::Cursor& cursor) const {
    for (size_t i = 0; i < kConvAxes; ++i) {
      const WindowAxis& axis = problem_.window[i];
      if (const int64_t start = axis.start(cursor.index[i]); start < 0 || start + axis.reach() > axis.input) return 0;
    }
    const WindowAxis& width = problem_.window[2];
    return std::min(width.output - cursor.index[2],
                    (width.input - width.reach() - width.start(cursor.index[2])) / width.stride + 1);
  }

  void MultiplyPanel(const ConvOperands& operands, const Part& block, int64_t panel, const float* const* table,
                     float* staged) const {
    const int64_t panels = CeilDiv(problem_.filters, kTileColumns);  // Of each group.
    const int64_t group = panel / panels;
    const int64_t first_filter = panel % panels * kTileColumns;
    const int64_t pixel = problem_.groups * problem_.filters;
    const int64_t column = group * problem_.filters + first_filter;
    const int64_t columns = std::min(kTileColumns, problem_.filters - first_filter);
    const bool in_place = FillsResult(problem_) && columns % kLanes == 0;
    // A residual is laid out like the result, so staged sums meet it only there.
    const bool tiles_finish = in_place || operands.epilogue.residual == nullptr;
    alignas(kAlignment) float bias[kTileColumns] = {};
    if (operands.epilogue.bias != nullptr) std::copy_n(operands.epilogue.bias + column, columns, bias);
    float* sums = in_place ? operands.result + block.first * pixel + column : staged;
    Tile tile{.columns = PanelWidth(columns),
              .panel = operands.packed + (group * RoundUp(problem_.filters, kLanes) + first_filter) * depth_,
              .panel_stride = PanelWidth(columns),
              .addend = bias,
              .result = sums,
              .result_stride = in_place ? pixel : kTileColumns,
              .finish_offset = block.first * pixel + column};

    // A block of depth is some whole segments, or a slice of one long segment.
    const int64_t slices = std::max<int64_t>(CeilDiv(segment_depth_, kBlockDepth), 1);
    const int64_t runs =
        std::clamp<int64_t>(CeilDiv(depth_, kBlockDepth), 1, std::max<int64_t>(patches_.segments(), 1));
    const int64_t passes = runs * slices;
    const bool weights_stay = pixel * depth_ <= kResidentWeights;
    for (int64_t pass = 0; pass < passes; ++pass) {
      const Part segments(patches_.segments(), runs, pass / slices);
      const Part slice(segment_depth_, slices, pass % slices);
      tile.segments = segments.size;
      tile.depth = slice.size;
      const float* next = tile.panel + segments.size * slice.size * tile.panel_stride;
      const Span<const float> ahead =
          weights_stay ? Ahead(operands, block, panel * passes + pass, problem_.groups * panels * passes)
                       : Span<const float>(next, next - tile.panel);
      tile.prefetch = ahead.data();
      tile.prefetch_bytes = ahead.size() * sizeof(float);
      if (tiles_finish && pass + 1 == passes) tile.finish = &operands.epilogue;
      MultiplyRows(block.size,
                   {.table = table + segments.first * kTileRows,
                    .table_stride = pointwise_ ? 0 : patches_.segments() * kTileRows,
                    .offset = group * problem_.channels + slice.first,
                    .row_stride = pointwise_ ? problem_.groups * problem_.channels : 0},
                   tile);
      tile.addend = sums;
      tile.addend_stride = tile.result_stride;
      tile.panel = next;
    }
    if (!in_place) Scatter(operands, block, staged, column, columns, !tiles_finish);
  }

  // Where many taps lie in the padding, as under a large dilation, each tap is added to the runs of positions at which
  // it does not. The table is [tap, position].
  void MultiplyTapByTap(const ConvOperands& operands, const Part& block, int64_t panel, const float* const* table,
                        float* staged) const {
    const int64_t panels = CeilDiv(problem_.filters, kTileColumns);
    const int64_t group = panel / panels;
    const int64_t first_filter = panel % panels * kTileColumns;
    const int64_t column = group * problem_.filters + first_filter;
    const int64_t columns = std::min(kTileColumns, problem_.filters - first_filter);
    std::fill_n(staged, block.size * kTileColumns, 0.0F);
    for (int64_t row = 0; row < block.size && operands.epilogue.bias != nullptr; ++row)
      std::copy_n(operands.epilogue.bias + column, columns, staged + row * kTileColumns);

    Tile tile{.columns = PanelWidth(columns),
              .panel = operands.packed + (group * RoundUp(problem_.filters, kLanes) + first_filter) * depth_,
              .panel_stride = PanelWidth(columns),
              .addend_stride = kTileColumns,
              .result_stride = kTileColumns};
    tile.depth = segment_depth_;
    const auto is_padding = [&](const float* pixel) { return pixel == patches_.padding(); };
    for (int64_t tap = 0; tap < patches_.segments(); ++tap, table += kBlockRows) {
      const float* const* end = table + block.size;
      tile.prefetch = tile.panel + tile.depth * tile.panel_stride;
      tile.prefetch_bytes = tile.depth * tile.panel_stride * static_cast<int64_t>(sizeof(float));
      for (const float* const* run = table; (run = std::find_if_not(run, end, is_padding)) != end;) {
        const int64_t rows = std::find_if(run, end, is_padding) - run;
        const int64_t tiles = CeilDiv(rows, kTileRows);
        tile.addend = tile.result = staged + (run - table) * kTileColumns;
        const float* by_tile[kBlockRows];
        for (int64_t t = 0; t < tiles; ++t) {
          const Part part(rows, tiles, t);
          std::copy_n(run + part.first, part.size, by_tile + t * kTileRows);
        }
        MultiplyRows(rows, {.table = by_tile, .table_stride = kTileRows, .offset = group * problem_.channels}, tile);
        run += rows;
        tile.prefetch_bytes = 0;
      }
      tile.panel += tile.depth * tile.panel_stride;
    }
    Scatter(operands, block, staged, column, columns, true);
  }

  // What one of a block's `shares` products fetches for the next block. They take turns at the pixels and the results.
  Span<const float> Ahead(const ConvOperands& operands, const Part& block, int64_t share, int64_t shares) const {
    const auto& [depth, height, width] = problem_.window;
    const int64_t row = width.input * problem_.groups * problem_.channels;
    const int64_t results = patches_.count() * problem_.groups * problem_.filters;
    const Lookahead arrays[] = {{operands.image, problem_.batch * depth.input * height.input * row,
                                 height.kernel > 1 ? static_cast<double>(height.reach() - height.pad_begin) * row : 0},
                                {operands.result, results, 0},
                                {operands.epilogue.residual, results, 0}};
    const bool are_far = FillsResult(problem_) && results > kNearResults;
    const int64_t count = std::min<int64_t>(!are_far ? 1 : operands.epilogue.residual == nullptr ? 2 : 3, shares);
    return arrays[share % count].After(block, patches_.count(), share / count, CeilDiv(shares - share % count, count));
  }

  void Scatter(const ConvOperands& operands, const Part& block, const float* staged, int64_t column, int64_t columns,
               bool finishes) const {
    const int64_t pixel = problem_.groups * problem_.filters;
    Patches::Cursor cursor = patches_.Seek(block.first);
    for (int64_t left = block.size; left > 0; patches_.Advance(cursor)) {
      // Along a row of the result, pixels are evenly spaced.
      const int64_t count = std::min(left, problem_.window[2].output - cursor.index[2]);
      int64_t offset = PixelAt(problem_, cursor) * pixel + column;
      for (int64_t i = 0; i < count; ++i, staged += kTileColumns, offset += problem_.placement[2].step * pixel) {
        int64_t c = 0;
        for (; c + kLanes <= columns; c += kLanes)
          hn::StoreU(hn::Load(kFloats, staged + c), kFloats, operands.result + offset + c);
        if (c < columns) std::copy(staged + c, staged + columns, operands.result + offset + c);
        // The next panel's part of the pixel.
        if (column + columns < pixel) __builtin_prefetch(operands.result + offset + columns);
        if (finishes) FinishRow(operands.epilogue, offset, operands.result + offset, columns);
      }
      left -= count;
      cursor.index[2] += count - 1;
    }
  }

  ConvProblem problem_;
  bool pointwise_, skips_padding_;
  Patches patches_;
  int64_t segment_depth_, depth_;
  BlockSchedule schedule_;
  WorkerScratch<const float*> tables_;
  WorkerScratch<float> borders_, staged_;
};

ConvMethod DescribeImplicitProduct() {
  return {PackedSize, Pack, [](const ConvProblem& problem, PrepareContext& context) -> ConvStep {
            return ImplicitProduct(problem, context);
          }};
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(DescribeImplicitProduct);

ConvMethod ImplicitProductMethod() { return HWY_DYNAMIC_DISPATCH(DescribeImplicitProduct)(); }

}  // namespace frit::cpu
#endif
