#pragma once

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "src/base/status.h"

namespace frit {

using absl::Span;

// Concrete extents. Also serves for strides, axes and other short integer lists.
using Shape = absl::InlinedVector<int64_t, 6>;

inline int64_t ElementCount(Span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// The size of a dense tensor. Fails on over 64 axes, a negative extent or a size that no machine can address.
StatusOr<size_t> CheckedByteSize(Span<const int64_t> shape, size_t element_size);

// Row-major strides, in elements.
Shape Strides(Span<const int64_t> shape);

// Strides that read a dense tensor of `shape` as if broadcast to `rank` axes: zero where it repeats.
Shape BroadcastStrides(Span<const int64_t> shape, size_t rank);

// Maps an axis in [-rank, rank) to [0, rank).
StatusOr<int> NormalizeAxis(int64_t axis, size_t rank);

// "[2, 3]"
std::string ToString(Span<const int64_t> shape);

// For b > 0. Either may be as large as int64_t allows, as a stride or a block size from a model can be.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a > 0 ? (a - 1) / b + 1 : (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

}  // namespace frit
