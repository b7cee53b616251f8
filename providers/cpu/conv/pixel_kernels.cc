#include "providers/cpu/conv/pixel_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/pixel_kernels.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Sets each vector of the target to function(at, that of the source).
template <class Function>
HWY_INLINE HWY_FLATTEN void MapPixels(const PixelRun& run, const Function& function) {
  auto [source, source_stride, target, target_stride, pixels, channels] = run;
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

void CopyPixels(const PixelRun& run) {
  MapPixels(run, [](auto /*at*/, Floats x) HWY_ATTR { return x; });
}

void ScalePixels(const PixelRun& run, const float* factors, const float* shifts) {
  if (shifts == nullptr) return MapPixels(run, [=](auto at, Floats x) HWY_ATTR { return hn::Mul(x, at.Load(factors)); });
  MapPixels(run, [=](auto at, Floats x) HWY_ATTR { return hn::MulAdd(x, at.Load(factors), at.Load(shifts)); });
}

void PReluPixels(const PixelRun& run, const float* slopes) {
  MapPixels(run, [=](auto at, Floats x)
                     HWY_ATTR { return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, at.Load(slopes)), x); });
}

void SumPixels(const PixelRun& run) {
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

void MultiplyPixels(const PixelRun& run, const PanelWeights& weights, const Epilogue& finish, Span<const float> ahead) {
  Tile tile;
  tile.columns = run.channels;
  tile.depth = weights.depth;
  tile.panel = weights.panel;
  tile.panel_stride = PanelWidth(run.channels);
  tile.addend = weights.bias;
  tile.result = run.target;
  tile.result_stride = run.target_stride;
  tile.finish = &finish;
  tile.prefetch = ahead.data();
  tile.prefetch_bytes = ahead.size() * sizeof(float);
  MultiplyRows(run.pixels, run.source, run.source_stride, tile);
}

PixelKernels DescribePixelKernels() {
  return {kLanes, kTileColumns, CopyPixels, ScalePixels, PReluPixels, SumPixels, FinishRow, PackPanel, MultiplyPixels};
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
