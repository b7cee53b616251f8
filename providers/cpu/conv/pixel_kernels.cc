#include "providers/cpu/conv/pixel_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/pixel_kernels.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/activate-inl.h"
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Sets each vector of the target to function(at, that of the source).
template <class Function>
HWY_INLINE HWY_FLATTEN void MapRow(const PixelRun& run, const Function& function) {
  const float* source = run.source;
  float* target = run.target;
  const int64_t source_stride = run.source_stride, target_stride = run.target_stride, channels = run.channels;
  int64_t pixels = run.pixels;
  if (channels == kTileColumns) {
    for (; pixels > 0; --pixels, source += source_stride, target += target_stride) {
#pragma GCC unroll 4
      for (WholeVector at{0}; at.index < kTileColumns; at.index += kLanes) {
        at.Store(function(at, at.Load(source)), target);
      }
    }
    return;
  }
  // Storing part of a vector is slow, so the last one overlaps its neighbour. It is read first, for work in place.
  for (; pixels > 0 && channels >= kLanes; --pixels, source += source_stride, target += target_stride) {
    const WholeVector last{channels - kLanes};
    const Floats end = function(last, last.Load(source));
#pragma GCC unroll 2
    for (WholeVector at{0}; at.index < last.index; at.index += kLanes) at.Store(function(at, at.Load(source)), target);
    last.Store(end, target);
  }
  for (const PartialVector at{0, channels}; pixels > 0; --pixels, source += source_stride, target += target_stride) {
    at.Store(function(at, at.Load(source)), target);
  }
}

template <class Function>
HWY_INLINE void MapPixels(const PixelRun& run, const Function& function) {
  for (int64_t row = 0; row < run.rows; ++row) MapRow(run.Row(row), function);
}

void CopyPixels(const PixelRun& run) {
  MapPixels(run, [](auto /*at*/, Floats x) HWY_ATTR { return x; });
}

void ScalePixels(const PixelRun& run, const float* factors, const float* shifts) {
  if (shifts == nullptr)
    return MapPixels(run, [=](auto at, Floats x) HWY_ATTR { return hn::Mul(x, at.Load(factors)); });
  MapPixels(run, [=](auto at, Floats x) HWY_ATTR { return hn::MulAdd(x, at.Load(factors), at.Load(shifts)); });
}

void PReluPixels(const PixelRun& run, const float* slopes) {
  MapPixels(run, [=](auto at, Floats x)
                     HWY_ATTR { return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, at.Load(slopes)), x); });
}

HWY_INLINE void SumRow(const PixelRun& run) {
  const int64_t stride = run.source_stride;
  ForEachVector(run.channels, [&](auto at) HWY_ATTR {
    Floats sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
    int64_t pixel = 0;
    for (; pixel + 4 <= run.pixels; pixel += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) sums[i] = hn::Add(sums[i], at.Load(run.source + (pixel + i) * stride));
    }
    for (; pixel < run.pixels; ++pixel) sums[0] = hn::Add(sums[0], at.Load(run.source + pixel * stride));
    at.Store(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), run.target);
  });
}

void SumPixels(const PixelRun& run) {
  for (int64_t row = 0; row < run.rows; ++row) SumRow(run.Row(row));
}

void ActivatePixels(const PixelRun& run, const Activation& activation) {
  if (activation.kind == Activation::Kind::kNone && run.source == run.target) return;
  for (int64_t index = 0; index < run.rows; ++index) {
    const PixelRun row = run.Row(index);
    Activate(activation, {row.source, row.source_stride, row.target, row.target_stride, row.pixels, row.channels});
  }
}

void MultiplyPixels(const PixelRun& run, const PanelWeights& weights, const Epilogue& finish, Span<const float> ahead) {
  Tile tile;
  tile.columns = run.channels;
  tile.depth = weights.depth;
  tile.panel = weights.panel;
  tile.panel_stride = PanelWidth(run.channels);
  tile.next_panel = weights.depth * kTileColumns;
  tile.addend = weights.bias;
  tile.result_stride = run.target_stride;
  tile.finish = &finish;
  const int64_t share = std::ssize(ahead) / run.rows;
  tile.prefetch_bytes = share * sizeof(float);
  for (int64_t row = 0; row < run.rows; ++row) {
    tile.result = run.Row(row).target;
    tile.prefetch = ahead.data() + row * share;
    MultiplyRows(run.pixels, run.Row(row).source, run.source_stride, tile);
  }
}

PixelKernels DescribePixelKernels() {
  return {kLanes,         kTileColumns, WideTilePanels(1), CopyPixels, ScalePixels,   PReluPixels,
          ActivatePixels, SumPixels,    FinishRow,         PackPanel,  MultiplyPixels};
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(DescribePixelKernels);

PixelKernels CurrentPixelKernels() { return HWY_DYNAMIC_DISPATCH(DescribePixelKernels)(); }

}  // namespace frit::cpu
#endif
