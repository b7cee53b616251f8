// A worker takes a block of tiles through all three stages, while it stays in cache.

#include "providers/cpu/conv/winograd.h"

#include <algorithm>

#include "providers/cpu/conv/blocks.h"
#include "providers/cpu/conv/lookahead.h"
#include "providers/cpu/conv/winograd_strips.h"

namespace frit::cpu {
namespace {

class Winograd {
 public:
  Winograd(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context)
      : problem_(problem),
        tiling_(tiling),
        kernels_(PanelKernels()),
        image_pixel_(problem.groups * problem.channels),
        result_pixel_(problem.groups * problem.filters),
        depth_(tiling.chunks() * problem.channels),
        panels_(problem.groups * CeilDiv(problem.filters, kernels_.tile_columns)),
        bundles_(Bundles(context.threads())),
        strips_(problem, tiling, image_pixel_, context),
        schedule_(context, Work(bundles_), tiling.points() * depth_ * result_pixel_),
        row_stride_(Staggered(problem.groups * depth_)),
        point_stride_(Staggered(schedule_.largest_block() * row_stride_)),
        product_stride_(Staggered(schedule_.largest_block() * kBundleColumns)),
        points_(context, tiling.points() * point_stride_),
        products_(context, tiling.points() * product_stride_) {}

  bool operator()(const ConvOperands& operands, const RunContext& run) const {
    strips_.StartRun(run);
    schedule_.Run(
        run,
        [&](const Part& block, int worker) {
          strips_.TransformPixels(operands.image, block, {0, image_pixel_},
                                  {points_.Get(run, worker), point_stride_, row_stride_}, run, worker);
        },
        [&](const Part& block, int64_t bundle, int worker) { ComputeBundle(operands, run, block, bundle, worker); });
    return strips_.WereAllFinite(run);
  }

 private:
  using Arrays = absl::InlinedVector<Span<const float>, 3>;

  // A block fits the second-level cache, unless the filters are so large that they must serve more tiles on each pass.
  BlockWork Work(int64_t bundles) const {
    constexpr int64_t kBlockFloats = 56 << 10;
    const int64_t filters = tiling_.filter_points() * depth_ * result_pixel_;
    const int64_t least = filters <= 32 << 10 ? 2 : filters <= 384 << 10 ? 4 : 10;
    const int64_t tile = tiling_.points() * (problem_.groups * depth_ + std::min(result_pixel_, kBundleColumns));
    // Transforming a tile's pixels takes about as long as multiplying them by this many filters.
    constexpr double kTransformColumns = 6;
    return {.positions = problem_.batch * tiling_.count(),
            .largest_block =
                std::clamp<int64_t>(kBlockFloats / (tile * kernels_.tile_rows), least, 16) * kernels_.tile_rows,
            .panels = bundles,
            .ready_cost = kTransformColumns * problem_.groups / (CeilDiv(panels_, bundles) * kernels_.tile_columns)};
  }

  // Bundles get narrower where the threads would otherwise have to share out too few tiles.
  int64_t Bundles(int threads) const {
    const auto time = [&](int64_t bundles) {
      return CutBlocks(Work(bundles), threads).time * CeilDiv(panels_, bundles);
    };
    int64_t best = CeilDiv(panels_, kBundleColumns / kernels_.tile_columns);
    for (int64_t panels = kBundleColumns / kernels_.tile_columns - 1; panels > 0; --panels) {
      if (time(CeilDiv(panels_, panels)) < 0.93 * time(best)) best = CeilDiv(panels_, panels);
    }
    return best;
  }

  void ComputeBundle(const ConvOperands& operands, const RunContext& run, const Part& block, int64_t bundle,
                     int worker) const {
    const Part panels(panels_, bundles_, bundle);
    const Interval filters = {PanelColumn(panels.first), PanelColumn(panels.first + panels.size)};
    const PointMatrices products = {products_.Get(run, worker), product_stride_,
                                    RoundUp(filters.size(), kernels_.lanes)};
    Multiply(operands.packed, block.size, panels, products.tile_stride, points_.Get(run, worker), products.data,
             Ahead(operands, block, bundle));
    strips_.FinishTiles(operands, block, filters, products, run, worker);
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
                                  : static_cast<double>(width.Span(strips_.strip_tiles())) * width.window.dilation;
    const double writes = has_rows ? height.scheme->results * height.classes * width.window.output
                                   : width.scheme->results * width.classes * strips_.strip_tiles();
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
    const int64_t per_group = CeilDiv(problem_.filters, kernels_.tile_columns);
    return panel / per_group * problem_.filters + panel % per_group * kernels_.tile_columns;
  }

  // The panels take turns at each point, whose pixels so stay in the nearest cache.
  void Multiply(const float* filters, int64_t rows, const Part& panels, int64_t width, const float* points,
                float* products, Arrays ahead) const {
    struct Panel {
      const float* weights;
      int64_t width, channel, column;
    };
    absl::InlinedVector<Panel, 8> bundle(panels.size);
    for (int64_t p = 0; p < panels.size; ++p) {
      const int64_t column = PanelColumn(panels.first + p);
      bundle[p] = {filters + column * tiling_.filter_points() * depth_,
                   kernels_.PanelWidth(problem_.filters - column % problem_.filters),
                   column / problem_.filters * depth_, column - PanelColumn(panels.first)};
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
          kernels_.multiply(rows, points + bundle[p].channel, row_stride_, tile);
        }
      }
    }
  }

  ConvProblem problem_;
  WinogradTiling tiling_;
  const FloatMicrokernels& kernels_;
  int64_t image_pixel_, result_pixel_;
  int64_t depth_, panels_;  // Of the product at one point.
  int64_t bundles_;
  WinogradStrips strips_;
  BlockSchedule schedule_;
  int64_t row_stride_, point_stride_, product_stride_;
  WorkerScratch<float> points_, products_;
};

}  // namespace

WinogradStep TiledStep(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context) {
  return Winograd(problem, tiling, context);
}

}  // namespace frit::cpu
