#pragma once

#include <limits>

#include "src/ops/transformer/lowering.h"

// Indices for Gather.
namespace frit::contrib {

// Negative ids are errors in this domain. Moved far out of range, they do not count from the end of a table.
inline Value* WithoutWrapping(Builder& b, Value* ids) {
  return b.Op("Where",
              {b.Op("Less", {ids, b.Scalar(0, ids)}), b.Scalar(std::numeric_limits<int32_t>::min(), ids), ids});
}

// int64 [count, size]: the positions in each of `count` windows that start `step` apart. `count` and `size` are
// vectors of one element.
inline Value* WindowIndices(Builder& b, Value* count, Value* size, int64_t step) {
  Value* starts = b.Op("Mul", {ops::Positions(b, count), b.Int(step)});
  return b.Op("Add", {b.Unsqueeze(starts, {1}), ops::Positions(b, size)});
}

}  // namespace frit::contrib
