#include "providers/cpu/conv/depthwise_row.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/depthwise_row.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/math-inl.h"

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

HWY_INLINE void Activate(const Activation& activation, Sums& sums) {
  if (activation.kind == Activation::Kind::kRelu) {
#pragma GCC unroll 8
    for (Floats& sum : sums) sum = AtLeast(sum, 0);
  } else if (activation.kind == Activation::Kind::kClip) {
#pragma GCC unroll 8
    for (Floats& sum : sums) sum = AtMost(AtLeast(sum, activation.alpha), activation.beta);
  } else if (activation.kind == Activation::Kind::kHardSwish) {
#pragma GCC unroll 8
    for (Floats& sum : sums) {
      sum = hn::Mul(sum, AtMost(AtLeast(hn::MulAdd(sum, Splat(activation.alpha), Splat(activation.beta)), 0), 1));
    }
  }
}

HWY_INLINE void Prefetch(const DepthwiseRow::Stream& stream, int64_t turn) {
  uintptr_t address = stream.address + turn * stream.count * stream.step;
  for (int64_t i = 0; i < stream.count; ++i, address += stream.step) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

template <int Taps, int Stride>
void ConvolveRow(const DepthwiseRow& row) {
  const int64_t stride = row.target_stride;
  for (int64_t first = 0; first < row.count; first += kDepthwisePixels) {
    for (const DepthwiseRow::Stream& stream : row.ahead) Prefetch(stream, first / kDepthwisePixels);
    const int64_t count = row.count - first;
    for (int64_t vector = 0; vector < row.vectors; ++vector) {
      const float* pixels = row.pixels + first * Stride * kTileColumns + vector * kLanes;
      const float* weights = row.weights + vector * row.vector_weights;
      Sums sums;
#pragma GCC unroll 8
      for (Floats& sum : sums) sum = hn::LoadU(kFloats, row.bias + vector * kLanes);
      for (const DepthwiseRow::Line& line : row.lines) {
        AddLine<Taps, Stride>(pixels + line.pixels, weights + line.weights, sums);
      }
      Activate(row.activation, sums);
      float* target = row.target + first * stride + vector * kLanes;
#pragma GCC unroll 8
      for (int r = 0; r < kDepthwisePixels; ++r) {
        if (r < count) hn::StoreU(sums[r], kFloats, target + r * stride);
      }
    }
  }
}

DepthwiseRowKernel FindRowKernel(int64_t taps, int64_t stride) {
  if (stride > 2) return nullptr;
  if (taps == 1) return stride == 1 ? ConvolveRow<1, 1> : ConvolveRow<1, 2>;
  if (taps == 3) return stride == 1 ? ConvolveRow<3, 1> : ConvolveRow<3, 2>;
  if (taps == 5) return stride == 1 ? ConvolveRow<5, 1> : ConvolveRow<5, 2>;
  return taps == 7 && stride == 1 ? ConvolveRow<7, 1> : nullptr;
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
