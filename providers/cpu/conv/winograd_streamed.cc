// Winograd's method for a wide layer, whose filters' points would not stay in any cache.
//
// The threads first transform some tiles between them. A task then takes one bundle of filters through the channels, a
// slice at a time: it makes one row of the slice's points, and multiplies by those while they are in the second-level
// cache. So memory delivers only the taps, a quarter of the points of F(4x4, 3x3).

#include <algorithm>

#include "providers/cpu/conv/winograd.h"
#include "providers/cpu/conv/winograd_strips.h"

namespace frit::cpu {
namespace {

// The tiles of a pass have their points in memory together. Each of its blocks transforms the filters anew.
struct TileCut {
  int64_t passes, blocks;  // The latter in each pass.
};

TileCut CutTiles(int64_t tiles, int64_t tile_floats, int64_t bundles, int threads) {
  // Transforming a filter takes about as long as multiplying it by this many tiles.
  constexpr int64_t kTransformTiles = 8;
  const int64_t pass_floats = std::max<int64_t>(threads, 6) << 20;  // About what the last-level cache holds.
  const int64_t passes = CeilDiv(tiles, std::max(pass_floats / tile_floats, 6 * kTransformTiles));
  const int64_t pass_tiles = CeilDiv(tiles, passes), fewest = CeilDiv(pass_tiles, kMostStreamedTiles);
  const auto time = [&](int64_t blocks) {
    return CeilDiv(blocks * bundles, threads) * (CeilDiv(pass_tiles, blocks) + kTransformTiles);
  };
  int64_t best = fewest;
  for (int64_t blocks = fewest + 1; blocks < fewest + threads && blocks <= tiles / passes; ++blocks) {
    if (time(blocks) < time(best)) best = blocks;
  }
  return {passes, best};
}

// A slice is deep enough to repay loading and storing a tile's sums, and its taps and a row of its points fit the
// second-level cache, which is larger beside wider vectors. Results depend on this.
int64_t CountSlices(int64_t channels, int64_t chunks, int64_t lanes) {
  const int64_t depth = 8 * std::max<int64_t>(lanes, 8);
  return std::min(CeilDiv(channels * chunks, depth), channels / lanes);
}

class StreamedWinograd {
 public:
  StreamedWinograd(const ConvProblem& problem, const WinogradTiling& tiling, const FilterPoints& filters,
                   PrepareContext& context)
      : tiling_(tiling),
        filters_(filters),
        kernels_(PanelKernels()),
        channels_(problem.channels),
        columns_(problem.filters),
        tiles_(problem.batch * tiling.count()),
        bundles_(CeilDiv(columns_, kBundleColumns)),
        slices_(CountSlices(channels_, tiling.chunks(), kernels_.lanes)),
        widest_slice_(std::max(Slice(0).size(), Slice(slices_ - 1).size())),
        cut_(CutTiles(tiles_, tiling.points() * tiling.chunks() * channels_, bundles_, context.threads())),
        strips_(problem, tiling, widest_slice_, context),
        point_stride_(Staggered(CeilDiv(tiles_, cut_.passes) * tiling.chunks() * widest_slice_)),
        product_stride_(Staggered(CeilDiv(tiles_, cut_.passes * cut_.blocks) * kBundleColumns)),
        filter_stride_(Staggered(tiling.chunks() * widest_slice_ * kBundleColumns)),
        // With one more point, for the last to prefetch.
        pixel_points_(context.ReserveScratch((slices_ * tiling.points() + 1) * point_stride_ * sizeof(float))),
        products_(context, tiling.points() * product_stride_),
        filter_row_(context, tiling.width.scheme->filter_points * filter_stride_) {}

  bool operator()(const ConvOperands& operands, const RunContext& run) const {
    strips_.StartRun(run);
    for (int64_t index = 0; index < cut_.passes; ++index) {
      const Part pass(tiles_, cut_.passes, index);
      const int64_t strips = CeilDiv(pass.size, strips_.strip_tiles());
      run.pool().ForEach(strips * slices_, [&](int64_t task, int worker) {
        const Part strip(pass.size, strips, task / slices_);
        strips_.TransformPixels(operands.image, Within(pass, strip), Slice(task % slices_),
                                PixelPoints(run, task % slices_).From(strip.first), run, worker);
      });
      run.pool().ForEach(bundles_ * cut_.blocks, [&](int64_t task, int worker) {
        const Part block(pass.size, cut_.blocks, task % cut_.blocks);
        const int64_t first = task / cut_.blocks * kBundleColumns;
        const Interval bundle = {first, std::min(first + kBundleColumns, columns_)};
        const PointMatrices products = {products_.Get(run, worker), product_stride_,
                                        RoundUp(bundle.size(), kernels_.lanes)};
        for (int64_t slice = 0; slice < slices_; ++slice) {
          AddProducts({operands.packed, bundle, slice, block.size, PixelPoints(run, slice).From(block.first)},
                      filter_row_.Get(run, worker), products);
        }
        strips_.FinishTiles(operands, Within(pass, block), bundle, products, run, worker);
      });
    }
    return strips_.WereAllFinite(run);
  }

 private:
  // One slice of the channels, for a bundle of filters and a block of tiles.
  struct Factors {
    const float* taps;
    Interval bundle;
    int64_t slice, tiles;
    PointMatrices pixels;
  };

  static Part Within(const Part& pass, Part tiles) {
    tiles.first += pass.first;
    return tiles;
  }

  // Whole vectors of channels. The last slice also has those that are left over.
  Interval Slice(int64_t index) const {
    const int64_t lanes = kernels_.lanes;
    const Part vectors(channels_ / lanes, slices_, index);
    return {vectors.first * lanes, index + 1 < slices_ ? (vectors.first + vectors.size) * lanes : channels_};
  }

  PointMatrices PixelPoints(const RunContext& run, int64_t slice) const {
    return {run.scratch<float>(pixel_points_) + slice * tiling_.points() * point_stride_, point_stride_,
            tiling_.chunks() * Slice(slice).size()};
  }

  // `filter_row` is room for one row of the filters' points, each of which is the bundle's panels.
  void AddProducts(const Factors& factors, float* filter_row, const PointMatrices& products) const {
    const auto& [taps, bundle, slice, tiles, pixels] = factors;
    const WinogradScheme &down = *tiling_.height.scheme, &across = *tiling_.width.scheme;
    const int64_t depth = pixels.tile_stride, panel = kernels_.tile_columns;
    const int64_t fetchers = TapFetchers(tiles);
    Tile tile{.depth = depth, .addend_stride = products.tile_stride, .result_stride = products.tile_stride};
    for (int64_t y = 0, point = 0; y < down.points; ++y) {
      for (int64_t column = 0; column < bundle.size() && y < down.filter_points; column += panel) {
        filters_.TransformRow(taps, bundle.first + column, Slice(slice), y, filter_row + column * depth,
                              filter_stride_);
      }
      for (int64_t x = 0; x < across.points; ++x, ++point) {
        for (int64_t column = 0; column < bundle.size(); column += panel) {
          tile.columns = tile.panel_stride = kernels_.PanelWidth(bundle.size() - column);
          tile.panel = filter_row + std::min(x, across.filter_points - 1) * filter_stride_ + column * depth;
          tile.result = products.of(point) + column;
          if (slice > 0) tile.addend = tile.result;
          const Span<const float> ahead =
              point < fetchers ? NextTaps(factors, column, fetchers, point) : NextPixels(factors, column, point);
          tile.prefetch = ahead.data();
          tile.prefetch_bytes = static_cast<int64_t>(ahead.size() * sizeof(float));
          kernels_.multiply(tiles, pixels.of(point), depth, tile);
        }
      }
    }
  }

  // A product can prefetch one array. This many points fetch the next slice's taps, and the others the next point's
  // pixels, in proportion to their sizes.
  int64_t TapFetchers(int64_t tiles) const {
    const int64_t taps = filters_.tap_count(), points = tiling_.points(), weights = taps * kBundleColumns;
    return points * weights / (weights + points * tiling_.chunks() * tiles) / taps * taps;
  }

  Span<const float> NextTaps(const Factors& factors, int64_t column, int64_t fetchers, int64_t point) const {
    const int64_t slice = (factors.slice + 1) % slices_, parts = fetchers / filters_.tap_count();
    column += slice > 0 ? factors.bundle.first : factors.bundle.end;
    if (column >= columns_) return {};
    const Span<const float> tap = filters_.Taps(factors.taps, column, Slice(slice), point / parts);
    const Part part(std::ssize(tap), parts, point % parts);
    return tap.subspan(part.first, part.size);
  }

  Span<const float> NextPixels(const Factors& factors, int64_t column, int64_t point) const {
    const int64_t panel = kernels_.tile_columns;
    const Part part(factors.tiles * factors.pixels.tile_stride, CeilDiv(factors.bundle.size(), panel), column / panel);
    return {factors.pixels.of(point + 1) + part.first, static_cast<size_t>(part.size)};
  }

  WinogradTiling tiling_;
  FilterPoints filters_;
  const FloatMicrokernels& kernels_;
  int64_t channels_, columns_, tiles_, bundles_;
  int64_t slices_, widest_slice_;
  TileCut cut_;
  WinogradStrips strips_;
  int64_t point_stride_, product_stride_, filter_stride_;
  size_t pixel_points_;  // Shared by the threads: [slice, point, tile, chunk, channel].
  WorkerScratch<float> products_, filter_row_;
};

}  // namespace

WinogradStep StreamedStep(const ConvProblem& problem, const WinogradTiling& tiling, const FilterPoints& filters,
                          PrepareContext& context) {
  return StreamedWinograd(problem, tiling, filters, context);
}

}  // namespace frit::cpu
