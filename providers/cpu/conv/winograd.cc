#include "providers/cpu/conv/winograd.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "providers/cpu/conv/blocks.h"
#include "providers/cpu/conv/interval.h"
#include "providers/cpu/conv/lookahead.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/winograd.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/math-inl.h"

// A worker takes a block of tiles through three stages, while it stays in cache:
//
//   pixels -> [point, tile, chunk and channel] -> a matrix product for each point -> [point, tile, filter] -> results
//
// Both transforms go down the columns first and then along the rows, for a strip of neighbouring tiles at a time. So
// the columns that tiles share are transformed once, and what lies between the two passes fits the first-level cache.
HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineFloats = kAlignment / sizeof(float);
// The most filters that go through the last two stages together.
constexpr int64_t kBundleColumns = std::max<int64_t>(64, kTileColumns);

// An odd number of cache lines, which keeps arrays that lie so far apart out of each other's sets.
int64_t Staggered(int64_t floats) { return (CeilDiv(floats, kLineFloats) | 1) * kLineFloats; }

// Neighbouring tiles of one class.
struct Strip {
  int64_t item, z, row_class, row, column_class, column, tiles;
};

// Results of one row, from `offset` on and `step` apart.
struct ResultRun {
  int64_t offset, step, pixels, columns;
};

// Adds the bias to dense sums and stores them, with the epilogue. Returns whether they were all finite.
bool Deliver(const float* sums, const float* bias, const ResultRun& run, const ConvOperands& operands) {
  const Epilogue& epilogue = operands.epilogue;
  // The commonest epilogues cost less than another pass would.
  const bool rectifies = epilogue.activation.kind == Activation::Kind::kRelu;
  const bool finishes = epilogue.activation.kind == Activation::Kind::kNone ||
                        (rectifies && (epilogue.residual == nullptr || epilogue.residual_first));
  const float lowest = finishes && rectifies ? 0 : -std::numeric_limits<float>::infinity();
  const auto [offset, step, pixels, columns] = run;
  const float* residual = finishes && epilogue.residual != nullptr ? epilogue.residual + offset : nullptr;
  float* result = operands.result + offset;
  const int64_t width = RoundUp(columns, kLanes);
  Floats poison = Splat(0);
  for (int64_t pixel = 0; pixel < pixels; ++pixel, sums += width) {
    ForEachVector(columns, [&](auto at) HWY_ATTR {
      const Floats sum = hn::Load(kFloats, sums + at.index);
      poison = hn::Or(poison, hn::Sub(sum, sum));
      Floats value = hn::Add(sum, hn::Load(kFloats, bias + at.index));
      if (residual != nullptr) value = hn::Add(value, at.Load(residual + pixel * step));
      at.Store(AtLeast(value, lowest), result + pixel * step);
    });
  }
  const int64_t together = step == columns ? pixels : 1;
  for (int64_t pixel = 0; pixel < pixels && !finishes; pixel += together) {
    FinishRow(epilogue, offset + pixel * step, result + pixel * step, together * columns);
  }
  return hn::AllFalse(kFloats, hn::IsNaN(poison));
}

class Winograd {
 public:
  Winograd(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context)
      : problem_(problem),
        tiling_(tiling),
        image_pixel_(problem.groups * problem.channels),
        result_pixel_(problem.groups * problem.filters),
        depth_(tiling.chunks() * problem.channels),
        panels_(problem.groups * CeilDiv(problem.filters, kTileColumns)),
        strip_tiles_(StripTiles()),
        bundles_(Bundles(context.threads())),
        schedule_(context, Work(bundles_), tiling.points() * depth_ * result_pixel_),
        row_stride_(Staggered(problem.groups * depth_)),
        point_stride_(Staggered(schedule_.largest_block() * row_stride_)),
        product_stride_(Staggered(schedule_.largest_block() * kBundleColumns)),
        points_(context, tiling.points() * point_stride_),
        products_(context, tiling.points() * product_stride_),
        halfway_(context, std::max(tiling.height.scheme->points * StripStride(),
                                   tiling.height.scheme->results * tiling.width.scheme->points * LineStride())),
        sums_(context, tiling.width.scheme->results * LineStride()),
        finite_(context, 1) {
    const WindowAxis& width = tiling.width.window;
    if (!tiling.height.scheme->is_direct())
      zeros_.resize(std::min(tiling.width.Span(strip_tiles_) * width.dilation, width.input) * image_pixel_);
  }

  bool operator()(const ConvOperands& operands, const RunContext& run) const {
    for (int worker = 0; worker < run.pool().threads(); ++worker) *finite_.Get(run, worker) = true;
    schedule_.Run(
        run,
        [&](const Part& block, int worker) {
          ForEachStrip(block, [&](const Strip& strip, int64_t row) {
            TransformStrip(operands.image, strip, halfway_.Get(run, worker),
                           points_.Get(run, worker) + row * row_stride_);
          });
        },
        [&](const Part& block, int64_t bundle, int worker) { ComputeBundle(operands, run, block, bundle, worker); });
    bool finite = true;
    for (int worker = 0; worker < run.pool().threads(); ++worker) finite &= *finite_.Get(run, worker);
    return finite;
  }

 private:
  using Arrays = absl::InlinedVector<Span<const float>, 3>;

  int64_t StripTiles() const {
    constexpr int64_t kStripFloats = 5 << 10;
    const int64_t tile = tiling_.height.scheme->points * tiling_.width.hop() *
                         std::max(image_pixel_, std::min(result_pixel_, kBundleColumns));
    const int64_t tiles = std::min(kStripFloats / tile, 32 / tiling_.width.classes);
    return std::min(std::max<int64_t>(tiles, 4), tiling_.width.tiles);
  }
  int64_t StripStride() const { return Staggered(tiling_.width.Span(strip_tiles_) * image_pixel_); }
  int64_t LineStride() const {
    return Staggered(strip_tiles_ * std::min(RoundUp(result_pixel_, kLanes), kBundleColumns));
  }

  // A block fits the second-level cache, unless the filters are so large that they must serve more tiles on each pass.
  BlockWork Work(int64_t bundles) const {
    constexpr int64_t kBlockFloats = 56 << 10;
    const int64_t filters = tiling_.filter_points() * depth_ * result_pixel_;
    const int64_t least = filters <= 32 << 10 ? 2 : filters <= 384 << 10 ? 4 : 10;
    const int64_t tile = tiling_.points() * (problem_.groups * depth_ + std::min(result_pixel_, kBundleColumns));
    // Transforming a tile's pixels takes about as long as multiplying them by this many filters.
    constexpr double kTransformColumns = 6;
    return {.positions = problem_.batch * tiling_.count(),
            .largest_block = std::clamp<int64_t>(kBlockFloats / (tile * kTileRows), least, 16) * kTileRows,
            .panels = bundles,
            .ready_cost = kTransformColumns * problem_.groups / (CeilDiv(panels_, bundles) * kTileColumns)};
  }

  // Bundles get narrower where the threads would otherwise have to share out too few tiles.
  int64_t Bundles(int threads) const {
    const auto time = [&](int64_t bundles) {
      return CutBlocks(Work(bundles), threads).time * CeilDiv(panels_, bundles);
    };
    int64_t best = CeilDiv(panels_, kBundleColumns / kTileColumns);
    for (int64_t panels = kBundleColumns / kTileColumns - 1; panels > 0; --panels) {
      if (time(CeilDiv(panels_, panels)) < 0.93 * time(best)) best = CeilDiv(panels_, panels);
    }
    return best;
  }

  // Calls visit(strip, the block's tiles before it). The classes take turns, as they lie among each other.
  void ForEachStrip(const Part& block, absl::FunctionRef<void(const Strip&, int64_t)> visit) const {
    const auto& [depth, height, width] = tiling_;
    for (int64_t done = 0; done < block.size;) {
      const int64_t line = (block.first + done) / width.count();
      const int64_t along = (block.first + done) % width.count();
      const int64_t first = along / (strip_tiles_ * width.classes) * strip_tiles_;
      const int64_t tiles = std::min(strip_tiles_, width.tiles - first);
      const int64_t within = along - first * width.classes;
      const int64_t plane = line / height.count();
      const int64_t down = line % height.count();
      const Strip strip = {.item = plane / depth.output,
                           .z = plane % depth.output,
                           .row_class = down % height.classes,
                           .row = down / height.classes,
                           .column_class = within / tiles,
                           .column = first + within % tiles,
                           .tiles = std::min(tiles - within % tiles, block.size - done)};
      visit(strip, done);
      done += strip.tiles;
    }
  }

  void TransformStrip(const float* image, const Strip& strip, float* halfway, float* points) const {
    const auto& [depth, height, width] = tiling_;
    const int64_t channels = image_pixel_;
    const int64_t span = width.Span(strip.tiles);
    const int64_t x = width.FirstPixel(strip.column_class, strip.column);
    const Interval columns = Inside(x, width.window.dilation, span, width.window.input);
    const int64_t image_step = width.window.dilation * image_pixel_;
    const int64_t stride = StripStride();
    for (int64_t tap = 0; tap < depth.kernel; ++tap) {
      const int64_t z = depth.start(strip.z) + tap * depth.dilation;
      for (const int64_t chunk : height.chunks) {
        Sweep down;
        bool any = false;
        for (int64_t i = 0; i < height.scheme->pixels(); ++i) {
          const int64_t y =
              height.FirstPixel(strip.row_class, strip.row) + (chunk + i * height.tap_step) * height.window.dilation;
          const bool inside = z >= 0 && z < depth.input && y >= 0 && y < height.window.input && columns.size() > 0;
          const int64_t row = (strip.item * depth.input + z) * height.window.input + y;
          down.sources[i] = inside
                                ? image + ((row * width.window.input + x) * image_pixel_ + columns.first * image_step)
                                : zeros_.data();
          any |= inside;
        }
        if (height.scheme->is_direct() && any && columns.size() == span) {
          TransformRow(down.sources[0], image_step, strip.tiles, points);
        } else {
          TransformColumns(down, any ? columns : Interval{0, 0}, span, halfway);
          for (int64_t i = 0; i < height.scheme->points; ++i)
            TransformRow(halfway + i * stride, channels, strip.tiles,
                         points + i * width.scheme->points * point_stride_);
        }
        points += std::ssize(width.chunks) * channels;
      }
    }
  }

  // Of `span` columns, those outside `columns` are padding.
  void TransformColumns(Sweep& down, const Interval& columns, int64_t span, float* halfway) const {
    const int64_t channels = image_pixel_;
    down.target = halfway + columns.first * channels;
    down.target_stride = StripStride();
    down.source_step = tiling_.width.window.dilation * image_pixel_;
    down.target_step = channels;
    down.repeats = down.source_step == channels ? 1 : columns.size();
    down.count = down.source_step == channels ? columns.size() * channels : channels;
    if (columns.size() > 0) tiling_.height.scheme->transform_pixels(down);
    for (int64_t i = 0; i < tiling_.height.scheme->points && columns.size() < span; ++i) {
      float* row = halfway + i * down.target_stride;
      std::fill(row, row + columns.first * channels, 0.0F);
      std::fill(row + columns.end * channels, row + span * channels, 0.0F);
    }
  }

  void TransformRow(const float* pixels, int64_t pixel_step, int64_t tiles, float* points) const {
    const TileAxis& width = tiling_.width;
    Sweep across;
    across.target = points;
    across.target_stride = point_stride_;
    across.count = image_pixel_;
    across.repeats = tiles;
    across.source_step = width.hop() * pixel_step;
    across.target_step = row_stride_;
    for (const int64_t chunk : width.chunks) {
      for (int64_t i = 0; i < width.scheme->pixels(); ++i)
        across.sources[i] = pixels + (chunk + i * width.tap_step) * pixel_step;
      width.scheme->transform_pixels(across);
      across.target += across.count;
    }
  }

  void ComputeBundle(const ConvOperands& operands, const RunContext& run, const Part& block, int64_t bundle,
                     int worker) const {
    const Part panels(panels_, bundles_, bundle);
    const int64_t first = PanelColumn(panels.first);
    const int64_t columns = PanelColumn(panels.first + panels.size) - first;
    const int64_t width = RoundUp(columns, kLanes);
    float* products = products_.Get(run, worker);
    Multiply(operands.packed, block.size, panels, width, points_.Get(run, worker), products,
             Ahead(operands, block, bundle));
    alignas(kAlignment) float bias[kBundleColumns] = {};
    if (operands.epilogue.bias != nullptr) std::copy_n(operands.epilogue.bias + first, columns, bias);
    ForEachStrip(block, [&](const Strip& strip, int64_t row) {
      const bool finite = FinishStrip(operands, strip, {first, first + columns}, bias, products + row * width,
                                      halfway_.Get(run, worker), sums_.Get(run, worker));
      if (!finite) *finite_.Get(run, worker) = false;
    });
  }

  // What a bundle's products fetch for the next block; nothing if they had better fetch their own weights.
  Arrays Ahead(const ConvOperands& operands, const Part& block, int64_t bundle) const {
    const auto& [depth, height, width] = tiling_;
    const int64_t pixels = problem_.batch * depth.input * height.window.input * width.window.input * image_pixel_;
    const int64_t results = problem_.batch * depth.output * height.window.output * width.window.output * result_pixel_;
    if (pixels + results < std::max<int64_t>(tiling_.filter_points() * depth_ * result_pixel_, 128 << 10)) return {};
    // In pixels: a row of tiles, or a strip of each class.
    const bool has_rows = height.window.input > 1;
    const double reads = has_rows ? static_cast<double>(height.Span(1)) * height.window.dilation * width.window.input
                                  : static_cast<double>(width.Span(strip_tiles_)) * width.window.dilation;
    const double writes = has_rows ? height.scheme->results * height.classes * width.window.output
                                   : width.scheme->results * width.classes * strip_tiles_;
    Arrays ahead;
    for (const Lookahead& array : {Lookahead{operands.image, pixels, reads * image_pixel_},
                                   {operands.result, results, writes * result_pixel_},
                                   {operands.epilogue.residual, results, writes * result_pixel_}}) {
      if (array.data != nullptr && (ahead.empty() || FillsResult(problem_)))
        ahead.push_back(array.After(block, problem_.batch * tiling_.count(), bundle, bundles_));
    }
    return ahead;
  }

  int64_t PanelColumn(int64_t panel) const {
    const int64_t per_group = CeilDiv(problem_.filters, kTileColumns);
    return panel / per_group * problem_.filters + panel % per_group * kTileColumns;
  }

  // The panels take turns at each point, whose pixels so stay in the nearest cache.
  void Multiply(const float* filters, int64_t rows, const Part& panels, int64_t width, const float* points,
                float* products, Arrays ahead) const {
    struct Panel {
      const float* weights;
      int64_t width, channel, column;
    } bundle[kBundleColumns / kTileColumns];
    for (int64_t p = 0; p < panels.size; ++p) {
      const int64_t column = PanelColumn(panels.first + p);
      bundle[p] = {filters + column * tiling_.filter_points() * depth_,
                   PanelWidth(problem_.filters - column % problem_.filters), column / problem_.filters * depth_,
                   column - PanelColumn(panels.first)};
    }
    const WinogradScheme& down = *tiling_.height.scheme;
    const WinogradScheme& across = *tiling_.width.scheme;
    const auto weights = [&](const Panel& panel, int64_t y, int64_t x) {
      const int64_t point =
          std::min(y, down.filter_points - 1) * across.filter_points + std::min(x, across.filter_points - 1);
      return panel.weights + point * depth_ * panel.width;
    };
    int64_t share = 0;
    for (const Span<const float>& array : ahead) share += std::ssize(array);
    share = CeilDiv(share, std::max<int64_t>(tiling_.points() * panels.size - std::ssize(ahead) + 1, 1));
    Tile tile{.depth = depth_, .result_stride = width};
    for (int64_t y = 0; y < down.points; ++y) {
      for (int64_t x = 0; x < across.points; ++x, points += point_stride_, products += product_stride_) {
        for (int64_t p = 0; p < panels.size; ++p) {
          tile.columns = tile.panel_stride = bundle[p].width;
          tile.panel = weights(bundle[p], y, x);
          tile.result = products + bundle[p].column;
          Span<const float> next = {p + 1 < panels.size     ? weights(bundle[p + 1], y, x)
                                    : x + 1 < across.points ? weights(bundle[0], y, x + 1)
                                                            : weights(bundle[0], y + 1, 0),
                                    static_cast<size_t>(depth_ * tile.columns)};
          if (!ahead.empty()) {
            next = ahead.back().subspan(0, share);
            ahead.back().remove_prefix(next.size());
            if (ahead.back().empty()) ahead.pop_back();
          }
          tile.prefetch = next.data();
          tile.prefetch_bytes = static_cast<int64_t>(next.size() * sizeof(float));
          MultiplyRows(rows, points + bundle[p].channel, row_stride_, tile);
        }
      }
    }
  }

  bool FinishStrip(const ConvOperands& operands, const Strip& strip, const Interval& filters, const float* bias,
                   const float* products, float* halfway, float* sums) const {
    const auto& [depth, height, width] = tiling_;
    const int64_t columns = RoundUp(filters.size(), kLanes);
    int64_t stride = product_stride_;
    if (!height.scheme->is_direct()) {
      Sweep down;
      for (int64_t i = 0; i < height.scheme->points; ++i)
        down.sources[i] = products + i * width.scheme->points * product_stride_;
      products = down.target = halfway;
      stride = down.target_step = LineStride();
      down.target_stride = width.scheme->points * stride;
      down.count = strip.tiles * columns;
      down.repeats = width.scheme->points;
      down.source_step = product_stride_;
      height.scheme->transform_products(down);
    }
    Sweep across;
    across.target = sums;
    across.target_stride = across.count = across.source_step = columns;
    across.repeats = strip.tiles;
    across.target_step = width.scheme->results * columns;

    const int64_t x = width.FirstResult(strip.column_class, strip.column);
    int64_t y = height.FirstResult(strip.row_class, strip.row);
    ResultRun run = {
        .step = width.window.dilation * problem_.placement[2].step * result_pixel_,
        .pixels = Inside(x, width.window.dilation, strip.tiles * width.scheme->results, width.window.output).end,
        .columns = filters.size()};
    bool finite = true;
    for (int64_t i = 0; i < height.scheme->results && y < height.window.output && run.pixels > 0;
         ++i, y += height.window.dilation) {
      for (int64_t j = 0; j < width.scheme->points; ++j, products += stride) across.sources[j] = products;
      if (!width.scheme->is_direct()) width.scheme->transform_products(across);
      run.offset = PixelAt(problem_, {strip.item, {strip.z, y, x}}) * result_pixel_ + filters.first;
      finite &= Deliver(width.scheme->is_direct() ? across.sources[0] : sums, bias, run, operands);
    }
    return finite;
  }

  ConvProblem problem_;
  WinogradTiling tiling_;
  int64_t image_pixel_, result_pixel_;
  int64_t depth_, panels_;  // Of the product at one point.
  int64_t strip_tiles_, bundles_;
  BlockSchedule schedule_;
  int64_t row_stride_, point_stride_, product_stride_;
  WorkerScratch<float> points_, products_, halfway_, sums_;
  WorkerScratch<bool> finite_;
  std::vector<float> zeros_;  // A row of padding.
};

WinogradStep PrepareWinograd(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context) {
  return Winograd(problem, tiling, context);
}

PanelShape DescribePanels() { return {kLanes, kTileColumns}; }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(PrepareWinograd);
HWY_EXPORT(DescribePanels);

WinogradStep TiledStep(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context) {
  return HWY_DYNAMIC_DISPATCH(PrepareWinograd)(problem, tiling, context);
}

PanelShape PackedPanels() { return HWY_DYNAMIC_DISPATCH(DescribePanels)(); }

}  // namespace frit::cpu
#endif
