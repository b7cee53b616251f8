#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

// A row of a few elements would leave most of a vector empty, and cost more to fold across its lanes than to load. So a
// batch of such rows is turned into columns, within the first-level cache, and each lane then has a row to itself.
namespace frit::cpu {

inline constexpr int64_t kBatchBytes = 8192;

// How many rows of `size` elements fit a batch. It is a whole number of vectors.
constexpr int64_t BatchRows(int64_t size, int64_t width) {
  return std::min<int64_t>(kBatchBytes / size, 2048) / 64 * 64 / width;
}

// target[column * target_stride + row] = source[row * source_stride + column], for elements of 1, 4 or 8 bytes.
void TransposeBatch(const void* source, int64_t source_stride, int64_t rows, int64_t columns, int64_t width,
                    void* target, int64_t target_stride);

}  // namespace frit::cpu
