#pragma once

#include <cstdint>

#include "src/base/shape.h"
#include "src/provider/activation.h"

namespace frit::cpu {

// The results that share each load of a weight. As many sums in flight keep the multipliers busy.
inline constexpr int64_t kDepthwisePixels = 8;

// A few rows of a depthwise convolution's results, for one panel of channels.
struct DepthwiseRows {
  // Neighbouring taps of the window, as offsets to the first pixel under them and to their weights.
  struct Line {
    int64_t pixels, weights;
  };
  // Memory to bring into the cache: `count` lines of it for each kDepthwisePixels results, from an address that moves
  // on by `row_bytes` with each row. It may run past its array's end.
  struct Stream {
    uintptr_t address = 0;
    int64_t row_bytes = 0, count = 0;
  };
  static constexpr int64_t kCacheLine = 64;

  int64_t rows, width;
  const Line* lines;  // Row after row.
  const int64_t* line_counts;
  // They lie one panel apart, padding included, and go on to the end of a whole kDepthwisePixels results.
  const float* pixels;
  const float* weights;  // [vector, tap, lane]
  const float* bias;
  int64_t vectors, vector_weights;
  Activation activation;  // Ignored unless it IsCheap.
  float* target;          // Takes whole vectors.
  int64_t target_stride, target_row;
  Span<const Stream> ahead;
};

using DepthwiseRowKernel = void (*)(const DepthwiseRows&);

// For lines of this many taps, or null. Lines of one tap have kernels for strides of one and two.
DepthwiseRowKernel FindDepthwiseRowKernel(int64_t taps, int64_t stride);

}  // namespace frit::cpu
