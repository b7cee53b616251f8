#pragma once

#include <array>
#include <cstdint>

#include "src/base/shape.h"
#include "src/provider/activation.h"

namespace frit::cpu {

// The results that share each load of a weight. As many sums in flight keep the multipliers busy.
inline constexpr int64_t kDepthwisePixels = 8;

// One row of a depthwise convolution's results, for one panel of channels.
struct DepthwiseRow {
  // Neighbouring taps of the window, as offsets to the first pixel under them and to their weights.
  struct Line {
    int64_t pixels, weights;
  };
  // Memory to bring into the cache, `count` steps for each kDepthwisePixels results. It may run past its array's end.
  struct Stream {
    uintptr_t address = 0;
    int64_t step = 0, count = 0;
  };

  Span<const Line> lines;
  // They lie one panel apart, padding included, and go on to the end of a whole kDepthwisePixels results.
  const float* pixels;
  const float* weights;  // [vector, tap, lane]
  const float* bias;
  int64_t vectors, vector_weights;
  Activation activation;  // One that RowApplies.
  float* target;          // Takes whole vectors.
  int64_t target_stride, count;
  std::array<Stream, 3> ahead;
};

// The others cost enough to repay a pass of their own.
constexpr bool RowApplies(Activation::Kind kind) {
  using enum Activation::Kind;
  return kind == kNone || kind == kRelu || kind == kClip || kind == kHardSwish;
}

using DepthwiseRowKernel = void (*)(const DepthwiseRow&);

// For lines of this many taps, or null. Lines of one tap have kernels for strides of one and two.
DepthwiseRowKernel FindDepthwiseRowKernel(int64_t taps, int64_t stride);

}  // namespace frit::cpu
