#include "providers/cpu/conv/winograd_strips.h"

#include <algorithm>
#include <limits>

#include "providers/cpu/conv/blocks.h"
#include "providers/cpu/conv/winograd_filters.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/winograd_strips.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

bool Deliver(const float* sums, const float* bias, const WinogradStrips::ResultRun& run, const ConvOperands& operands) {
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

WinogradStrips::Deliver DeliverFunction() { return Deliver; }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(DeliverFunction);

WinogradStrips::WinogradStrips(const ConvProblem& problem, const WinogradTiling& tiling, int64_t most_channels,
                               PrepareContext& context)
    : problem_(problem),
      tiling_(tiling),
      deliver_(HWY_DYNAMIC_DISPATCH(DeliverFunction)()),
      image_pixel_(problem.groups * problem.channels),
      result_pixel_(problem.groups * problem.filters),
      strip_tiles_(StripTiles(most_channels)),
      strip_stride_(Staggered(tiling.width.Span(strip_tiles_) * most_channels)),
      line_stride_(Staggered(strip_tiles_ * std::min(RoundUp(result_pixel_, PanelKernels().lanes), kBundleColumns))),
      halfway_(context, std::max(tiling.height.scheme->points * strip_stride_,
                                 tiling.height.scheme->results * tiling.width.scheme->points * line_stride_)),
      sums_(context, tiling.width.scheme->results * line_stride_),
      finite_(context, 1) {
  const WindowAxis& width = tiling.width.window;
  if (!tiling.height.scheme->is_direct())
    zeros_.resize(std::min(tiling.width.Span(strip_tiles_) * width.dilation, width.input) * image_pixel_);
}

int64_t WinogradStrips::StripTiles(int64_t channels) const {
  constexpr int64_t kStripFloats = 5 << 10;
  const int64_t tile =
      tiling_.height.scheme->points * tiling_.width.hop() * std::max(channels, std::min(result_pixel_, kBundleColumns));
  const int64_t tiles = std::min(kStripFloats / tile, 32 / tiling_.width.classes);
  return std::min(std::max<int64_t>(tiles, 4), tiling_.width.tiles);
}

void WinogradStrips::StartRun(const RunContext& run) const {
  for (int worker = 0; worker < run.pool().threads(); ++worker) *finite_.Get(run, worker) = true;
}

bool WinogradStrips::WereAllFinite(const RunContext& run) const {
  bool finite = true;
  for (int worker = 0; worker < run.pool().threads(); ++worker) finite &= *finite_.Get(run, worker);
  return finite;
}

// The classes take turns, as they lie among each other.
void WinogradStrips::ForEachStrip(const Part& tiles, absl::FunctionRef<void(const Strip&, int64_t)> visit) const {
  const auto& [depth, height, width] = tiling_;
  for (int64_t done = 0; done < tiles.size;) {
    const int64_t line = (tiles.first + done) / width.count();
    const int64_t along = (tiles.first + done) % width.count();
    const int64_t first = along / (strip_tiles_ * width.classes) * strip_tiles_;
    const int64_t length = std::min(strip_tiles_, width.tiles - first);
    const int64_t within = along - first * width.classes;
    const int64_t plane = line / height.count();
    const int64_t down = line % height.count();
    const Strip strip = {.item = plane / depth.output,
                         .z = plane % depth.output,
                         .row_class = down % height.classes,
                         .row = down / height.classes,
                         .column_class = within / length,
                         .column = first + within % length,
                         .tiles = std::min(length - within % length, tiles.size - done)};
    visit(strip, done);
    done += strip.tiles;
  }
}

void WinogradStrips::TransformPixels(const float* image, const Part& tiles, const Interval& channels,
                                     const PointMatrices& points, const RunContext& run, int worker) const {
  ForEachStrip(tiles, [&](const Strip& strip, int64_t before) {
    TransformStrip(image + channels.first, channels.size(), strip, halfway_.Get(run, worker), points.From(before));
  });
}

void WinogradStrips::TransformStrip(const float* image, int64_t channels, const Strip& strip, float* halfway,
                                    PointMatrices points) const {
  const auto& [depth, height, width] = tiling_;
  const int64_t span = width.Span(strip.tiles);
  const int64_t x = width.FirstPixel(strip.column_class, strip.column);
  const Interval columns = Inside(x, width.window.dilation, span, width.window.input);
  const int64_t image_step = width.window.dilation * image_pixel_;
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
        down.sources[i] = inside ? image + ((row * width.window.input + x) * image_pixel_ + columns.first * image_step)
                                 : zeros_.data();
        any |= inside;
      }
      if (height.scheme->is_direct() && any && columns.size() == span) {
        TransformRow(down.sources[0], image_step, channels, strip.tiles, points);
      } else {
        TransformColumns(down, any ? columns : Interval{0, 0}, span, channels, halfway);
        for (int64_t i = 0; i < height.scheme->points; ++i) {
          TransformRow(halfway + i * strip_stride_, channels, channels, strip.tiles,
                       {points.of(i * width.scheme->points), points.point_stride, points.tile_stride});
        }
      }
      points.data += std::ssize(width.chunks) * channels;
    }
  }
}

// Of `span` columns, those outside `columns` are padding.
void WinogradStrips::TransformColumns(Sweep& down, const Interval& columns, int64_t span, int64_t channels,
                                      float* halfway) const {
  down.target = halfway + columns.first * channels;
  down.target_stride = strip_stride_;
  down.source_step = tiling_.width.window.dilation * image_pixel_;
  down.target_step = channels;
  down.repeats = down.source_step == channels ? 1 : columns.size();
  down.count = down.source_step == channels ? columns.size() * channels : channels;
  if (columns.size() > 0) tiling_.height.scheme->transform_pixels(down);
  for (int64_t i = 0; i < tiling_.height.scheme->points && columns.size() < span; ++i) {
    float* row = halfway + i * strip_stride_;
    std::fill(row, row + columns.first * channels, 0.0F);
    std::fill(row + columns.end * channels, row + span * channels, 0.0F);
  }
}

void WinogradStrips::TransformRow(const float* pixels, int64_t pixel_step, int64_t channels, int64_t tiles,
                                  const PointMatrices& points) const {
  const TileAxis& width = tiling_.width;
  Sweep across;
  across.target = points.data;
  across.target_stride = points.point_stride;
  across.count = channels;
  across.repeats = tiles;
  across.source_step = width.hop() * pixel_step;
  across.target_step = points.tile_stride;
  for (const int64_t chunk : width.chunks) {
    for (int64_t i = 0; i < width.scheme->pixels(); ++i)
      across.sources[i] = pixels + (chunk + i * width.tap_step) * pixel_step;
    width.scheme->transform_pixels(across);
    across.target += channels;
  }
}

void WinogradStrips::FinishTiles(const ConvOperands& operands, const Part& tiles, const Interval& filters,
                                 const PointMatrices& products, const RunContext& run, int worker) const {
  alignas(kAlignment) float bias[kBundleColumns] = {};
  if (operands.epilogue.bias != nullptr) std::copy_n(operands.epilogue.bias + filters.first, filters.size(), bias);
  ForEachStrip(tiles, [&](const Strip& strip, int64_t before) {
    const bool finite = FinishStrip(operands, strip, filters, bias, products.From(before), halfway_.Get(run, worker),
                                    sums_.Get(run, worker));
    if (!finite) *finite_.Get(run, worker) = false;
  });
}

bool WinogradStrips::FinishStrip(const ConvOperands& operands, const Strip& strip, const Interval& filters,
                                 const float* bias, const PointMatrices& products, float* halfway, float* sums) const {
  const auto& [depth, height, width] = tiling_;
  const int64_t columns = products.tile_stride;
  const float* line = products.data;
  int64_t stride = products.point_stride;
  if (!height.scheme->is_direct()) {
    Sweep down;
    for (int64_t i = 0; i < height.scheme->points; ++i) down.sources[i] = products.of(i * width.scheme->points);
    line = down.target = halfway;
    stride = down.target_step = line_stride_;
    down.target_stride = width.scheme->points * stride;
    down.count = strip.tiles * columns;
    down.repeats = width.scheme->points;
    down.source_step = products.point_stride;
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
    for (int64_t j = 0; j < width.scheme->points; ++j, line += stride) across.sources[j] = line;
    if (!width.scheme->is_direct()) width.scheme->transform_products(across);
    run.offset = PixelAt(problem_, {strip.item, {strip.z, y, x}}) * result_pixel_ + filters.first;
    finite &= deliver_(width.scheme->is_direct() ? across.sources[0] : sums, bias, run, operands);
  }
  return finite;
}

}  // namespace frit::cpu
#endif
