#include "providers/cpu/conv/depthwise_row.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/depthwise_row.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/conv/cheap_activation-inl.h"
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using Sums = Floats[kDepthwisePixels];

// Keeps the line's weights in registers, and loads each pixel once for all the windows that cover it. Seven taps so
// take 16 registers. As pixels lie a constant apart, no instruction goes on addresses.
template <int Taps, int Stride>
HWY_INLINE void AddLine(const float* pixels, const float* line_weights, Sums& sums) {
  Floats weights[Taps];
#pragma GCC unroll 8
  for (int tap = 0; tap < Taps; ++tap) weights[tap] = hn::LoadU(kFloats, line_weights + tap * kLanes);
#pragma GCC unroll 32
  for (int i = 0; i < (kDepthwisePixels - 1) * Stride + Taps; ++i) {
    Floats pixel = hn::LoadU(kFloats, pixels + i * kTileColumns);
#if HWY_ARCH_X86
    // Or GCC loads it again for each product.
    if constexpr (Taps > 1) asm("" : "+v"(pixel.raw));
#endif
#pragma GCC unroll 8
    for (int r = 0; r < kDepthwisePixels; ++r) {
      if (const int tap = i - r * Stride; tap >= 0 && tap < Taps) sums[r] = hn::MulAdd(pixel, weights[tap], sums[r]);
    }
  }
}

HWY_INLINE void Prefetch(const DepthwiseRows::Stream& stream, int64_t row, int64_t turn) {
  uintptr_t address = stream.address + row * stream.row_bytes + turn * stream.count * DepthwiseRows::kCacheLine;
  for (int64_t i = 0; i < stream.count; ++i, address += DepthwiseRows::kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

HWY_INLINE void Store(const Sums& sums, int64_t count, float* target, int64_t stride) {
  if (count >= kDepthwisePixels - 1) {
#pragma GCC unroll 8
    for (int r = 0; r < kDepthwisePixels - 1; ++r, target += stride) hn::StoreU(sums[r], kFloats, target);
    if (count >= kDepthwisePixels) hn::StoreU(sums[kDepthwisePixels - 1], kFloats, target);
    return;
  }
#pragma GCC unroll 8
  for (int r = 0; r < kDepthwisePixels - 2; ++r, target += stride) {
    if (r < count) hn::StoreU(sums[r], kFloats, target);
  }
}

template <int Taps, int Stride>
void ConvolveRows(const DepthwiseRows& rows) {
  const DepthwiseRows::Line* lines = rows.lines;
  for (int64_t row = 0; row < rows.rows; lines += rows.line_counts[row++]) {
    const DepthwiseRows::Line* end = lines + rows.line_counts[row];
    for (int64_t first = 0; first < rows.width; first += kDepthwisePixels) {
      for (const DepthwiseRows::Stream& stream : rows.ahead) Prefetch(stream, row, first / kDepthwisePixels);
      const float* pixels = rows.pixels + first * Stride * kTileColumns;
      const float* weights = rows.weights;
      float* target = rows.target + row * rows.target_row + first * rows.target_stride;
      for (int64_t lane = 0; lane < rows.vectors * kLanes; lane += kLanes, weights += rows.vector_weights) {
        Sums sums;
#pragma GCC unroll 8
        for (Floats& sum : sums) sum = hn::LoadU(kFloats, rows.bias + lane);
        for (const DepthwiseRows::Line* line = lines; line != end; ++line) {
          AddLine<Taps, Stride>(pixels + lane + line->pixels, weights + line->weights, sums);
        }
        ActivateCheaply(rows.activation, sums);
        Store(sums, rows.width - first, target + lane, rows.target_stride);
      }
    }
  }
}

DepthwiseRowKernel FindRowKernel(int64_t taps, int64_t stride) {
  if (stride > 2) return nullptr;
  if (taps == 1) return stride == 1 ? ConvolveRows<1, 1> : ConvolveRows<1, 2>;
  if (taps == 3) return stride == 1 ? ConvolveRows<3, 1> : ConvolveRows<3, 2>;
  if (taps == 5) return stride == 1 ? ConvolveRows<5, 1> : ConvolveRows<5, 2>;
  return taps == 7 && stride == 1 ? ConvolveRows<7, 1> : nullptr;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(FindRowKernel);

DepthwiseRowKernel FindDepthwiseRowKernel(int64_t taps, int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(FindRowKernel)(taps, stride);
}

}  // namespace frit::cpu
#endif
