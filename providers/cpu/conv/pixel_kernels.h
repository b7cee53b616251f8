#pragma once

#include <cstdint>

#include "providers/cpu/product/product.h"
#include "src/base/shape.h"

// Vector loops over a few pixels of a channels-last image. The code that schedules them knows no instruction set, and
// is compiled once.
namespace frit::cpu {

// The same channels of evenly spaced pixels.
struct PixelRun {
  static PixelRun InPlace(float* values, int64_t stride, int64_t pixels, int64_t channels) {
    return {values, stride, values, stride, pixels, channels};
  }

  const float* source;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t pixels, channels;
};

// One panel of a pointwise convolution's weights.
struct PanelWeights {
  const float* bias;  // Whole vectors, like each row of the panel.
  const float* panel;
  int64_t depth;
};

struct PixelKernels {
  int64_t lanes;
  int64_t panel;  // The channels in a panel.

  // The source and the target lie apart.
  void (*copy)(const PixelRun& run);
  // These take an operand per channel, and may work in place. `shifts` may be null.
  void (*scale)(const PixelRun& run, const float* factors, const float* shifts);
  void (*prelu)(const PixelRun& run, const float* slopes);
  // Into one pixel.
  void (*sum)(const PixelRun& run);
  // As FinishRow and PackPanel in product/tile-inl.h.
  void (*finish)(const Epilogue& epilogue, int64_t offset, float* row, int64_t count);
  void (*pack)(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel);
  // The run's channels are those of the target. `ahead` is brought into the cache meanwhile.
  void (*multiply)(const PixelRun& run, const PanelWeights& weights, const Epilogue& finish, Span<const float> ahead);
};

PixelKernels CurrentPixelKernels();

}  // namespace frit::cpu
