#pragma once

#include <array>
#include <cstdint>

#include "absl/types/span.h"

// Winograd's F(m, r) gives m neighbouring results of a filter of r taps with m + r - 1 multiplications in place of m r.
// Pixels and taps are each transformed into that many points, the points are multiplied in pairs, and the products are
// transformed into results. Two axes nest.
namespace frit::cpu {

inline constexpr int64_t kMostPoints = 11;
inline constexpr int64_t kMostSchemeTaps = 5;

// One pass of a transform over arrays of `count` floats, which is at least a vector. Output i starts at
// target + i * target_stride. The pass repeats, with all its arrays a step further each time.
struct Sweep {
  std::array<const float*, kMostPoints> sources;
  float* target;
  int64_t target_stride, count;
  int64_t repeats = 1, source_step = 0, target_step = 0;
};

// Both passes of a filter's transform at once, for one row of its points. Each input is a weighted sum down a column of
// taps, and `count` is whole vectors.
struct RowSweep {
  struct Term {
    const float* taps;
    float weight;
  };
  std::array<Term, kMostSchemeTaps> terms;
  int64_t rows = 0;              // The terms in use.
  int64_t columns, column_step;  // Any further inputs are zero.
  float* target;
  int64_t target_stride, count;
};

// How one axis is computed.
struct WinogradScheme {
  using Transform = void (*)(const Sweep&);

  int64_t pixels() const { return (results - 1) * stride + taps; }
  bool is_direct() const { return points == 1; }

  int64_t results, taps, stride, points;
  // The points that a filter has. Any further ones share the last of these.
  int64_t filter_points;
  Transform transform_pixels, transform_filter, transform_products;
  void (*transform_filter_row)(const RowSweep&);
};

struct WinogradSchemes {
  // F(2, 3). Its constants are 1 and 1/2, so it rounds no worse than the direct sum, and each result comes from the
  // pixels of its own window alone. Neither holds for larger tiles.
  WinogradScheme small;
  // F(4, 3), for a filter that is given as the four points of `small`.
  WinogradScheme enlarged;
  // Those that round little enough to nest. One is the direct sum, F(1, 1).
  absl::Span<const WinogradScheme> nesting;
  // Those of eight points, for convolutions whose other axis is direct.
  absl::Span<const WinogradScheme> lone;
};

const WinogradSchemes& Schemes();

}  // namespace frit::cpu
