#pragma once

#include <cstdint>

#include "providers/cpu/vision/tap_fold.h"

// Pools rows of single float32 elements without transposing them, for the two kinds of window that allow it.
namespace frit::cpu {

struct RowPool {
  int64_t rows;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t positions;
  const float* scales;  // Of each position's sum.
};

// A window that advances by one or two: neighbouring positions fill a vector. Each row of `source` starts with the first
// window and has values in [begin, end). The rest, up to kSlideSlack past the last window, is overwritten with padding.
inline constexpr int64_t kSlideSlack = 48;
void SlideWindow(Combine combine, const WindowAxis& window, const RowPool& pool, float* source, int64_t begin,
                 int64_t end);

// Long windows without dilation: one's own taps fill vectors. `source` is where position `first` of a row lies.
void ReduceWindows(Combine combine, const AxisFilter::Taps* windows, const RowPool& pool, const float* source,
                   int64_t first);

}  // namespace frit::cpu
