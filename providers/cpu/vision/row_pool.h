#pragma once

#include <cstdint>
#include <vector>

#include "providers/cpu/vision/tap_fold.h"

// Pools rows of single float32 elements without transposing them.
namespace frit::cpu {

struct RowPool {
  int64_t rows;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t positions;
  const float* scales;  // Of each position's sum.
};

// A window that advances by one or two: neighbouring positions fill a vector. Each row of `source` starts with the
// first window and has values in [begin, end). The rest, up to kSlideSlack past the last window, is overwritten with
// padding.
inline constexpr int64_t kSlideSlack = 48;
void SlideWindow(Combine combine, const WindowAxis& window, const RowPool& pool, float* source, int64_t begin,
                 int64_t end);

// Long windows without dilation: one's own taps fill vectors. `source` is where position `first` of a row lies.
void ReduceWindows(Combine combine, const AxisFilter::Taps* windows, const RowPool& pool, const float* source,
                   int64_t first);

// The windows along a row, none of them empty, by their first and last taps.
struct TapTable {
  std::vector<int32_t> first, last;
  int32_t most_taps, step;
};

// Finds the first maximum, or else the last NaN, of each window over some rows of `x`, and its index there. `rows` are
// their offsets, which rise. There is at least one, and `x` has fewer than 2^31 elements.
void LocateMaxima(const TapTable& windows, const float* x, Span<const int64_t> rows, float* maxima, int64_t* indices);

}  // namespace frit::cpu
