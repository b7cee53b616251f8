#pragma once

#include <algorithm>
#include <cstdint>

#include "src/base/shape.h"
#include "src/base/thread_pool.h"

namespace frit::cpu {

// Bytes in the widest vector of any target. Rows and strips of this size need no partial loads.
inline constexpr int64_t kWidestVector = 64;

// A dense tensor seen as [outer, size, inner], for work along the middle axis. Its lines are rows if `inner` is one,
// and else the columns of `outer` slices.
struct Lines {
  // A strip's running results stay in the first-level cache, and each of its rows is long enough to be prefetched.
  static constexpr int64_t kStripBytes = 4096;

  static Lines Along(const Shape& shape, int axis) {
    const Span<const int64_t> extents = shape;
    return {ElementCount(extents.first(axis)), shape[axis], ElementCount(extents.subspan(axis + 1))};
  }

  // Calls `body(slice, column, columns)` for strips of neighbouring columns, whose elements are `width` bytes and cost
  // `cost` each. How many there are depends on the threads, but a slice is never cut into strips narrower than a
  // vector.
  void ForEachStrip(ThreadPool& pool, int64_t width, int64_t cost,
                    absl::FunctionRef<void(int64_t, int64_t, int64_t)> body) const {
    constexpr int64_t kNarrowest = 4 * kWidestVector;
    const int64_t granule = kWidestVector / width;
    const int64_t threads = pool.threads();
    int64_t strips = CeilDiv(inner * width, kStripBytes - kWidestVector);
    if (outer * strips < 4 * threads) strips = std::max(strips, CeilDiv(RoundUp(outer * strips, threads), outer));
    strips = std::clamp<int64_t>(inner * width / kNarrowest, 1, strips);
    const auto edge = [&](int64_t strip) {
      return strip == strips ? inner : (strip * (inner / strips) + std::min(strip, inner % strips)) & -granule;
    };
    pool.ForRanges(outer * strips, cost * size * (inner / strips) + 64, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        if (strips == 1) {
          body(task, 0, inner);
        } else {
          const int64_t column = edge(task % strips);
          body(task / strips, column, edge(task % strips + 1) - column);
        }
      }
    });
  }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace frit::cpu
