#pragma once

#include <cstdint>

#include "providers/cpu/product/product.h"
#include "src/base/shape.h"

// Vector loops over a few pixels of a channels-last image. The code that schedules them knows no instruction set, and
// is compiled once.
namespace frit::cpu {

// The same channels of evenly spaced pixels, in one row or in evenly spaced rows.
struct PixelRun {
  // The target, as the source too.
  PixelRun InPlace() const {
    return {target, target_stride, target, target_stride, pixels, channels, rows, target_row, target_row};
  }
  PixelRun Row(int64_t row) const {
    return {source + row * source_row, source_stride, target + row * target_row, target_stride, pixels, channels};
  }

  const float* source;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t pixels, channels;
  int64_t rows = 1, source_row = 0, target_row = 0;
};

// One panel of a pointwise convolution's weights.
struct PanelWeights {
  const float* bias;  // Whole vectors, like each row of the panel.
  const float* panel;
  int64_t depth;
};

// Whether the activation is applied in registers. The others cost enough to repay a pass of their own.
constexpr bool IsCheap(const Activation& activation) {
  using enum Activation::Kind;
  const Activation::Kind kind = activation.kind;
  return kind == kNone || kind == kRelu || kind == kClip || kind == kHardSwish;
}

struct PixelKernels {
  int64_t lanes;
  int64_t panel;  // The channels in a panel.
  int64_t wide;   // The product of a lone pixel may span this many whole panels.

  // The source and the target lie apart.
  void (*copy)(const PixelRun& run);
  // These may work in place, and the first two take an operand per channel. `shifts` may be null.
  void (*scale)(const PixelRun& run, const float* factors, const float* shifts);
  void (*prelu)(const PixelRun& run, const float* slopes);
  void (*activate)(const PixelRun& run, const Activation& activation);
  // Each row into one pixel.
  void (*sum)(const PixelRun& run);
  // As FinishRow and PackPanel in product/tile-inl.h.
  void (*finish)(const Epilogue& epilogue, int64_t offset, float* row, int64_t count);
  void (*pack)(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel);
  // The run's channels are those of the target, and a residual has one row. `ahead` is brought into the cache
  // meanwhile.
  void (*multiply)(const PixelRun& run, const PanelWeights& weights, const Epilogue& finish, Span<const float> ahead);
};

PixelKernels CurrentPixelKernels();

}  // namespace frit::cpu
