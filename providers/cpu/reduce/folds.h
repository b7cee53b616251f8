#pragma once

#include <cstdint>

#include "src/base/data_type.h"

// The inner loops of reductions. Integers wrap around, and NaN wins over every number.
namespace frit::cpu {

enum class Fold : uint8_t { kSum, kSumOfSquares, kSumOfMagnitudes, kProduct, kMax, kMin };

// What joins the partial results of `fold`.
constexpr Fold Joining(Fold fold) { return fold < Fold::kProduct ? Fold::kSum : fold; }

struct FoldKernels {
  // Each of `rows` dense rows of `size` elements, which fill kWidestVector at least.
  void (*rows)(const void* x, int64_t rows, int64_t size, void* result);
  // Each of `columns` columns, at most a strip, of `rows` rows that are `stride` apart. There may be no rows.
  void (*columns)(const void* x, int64_t rows, int64_t stride, int64_t columns, void* result);
};

// For float32, float64, int32, int64 and uint64. Extremes are also for int8, uint8 and bool, and the sums of squares
// and magnitudes only for floats.
FoldKernels FindFoldKernels(Fold fold, DataType type);

// Divides sums of 32-bit floats or of any 64-bit type, in place.
void DivideSums(DataType type, void* sums, int64_t count, int64_t divisor);

// These write where each line first holds its element of `wanted`, or last if `backwards`. A NaN matches any NaN, and
// the line must hold a match. Their sizes are as above, with fewer than 2^31 rows in a column.
struct SearchKernels {
  void (*rows)(const void* x, int64_t rows, int64_t size, const void* wanted, bool backwards, int64_t* found);
  void (*columns)(const void* x, int64_t rows, int64_t stride, int64_t columns, const void* wanted, bool backwards,
                  int64_t* found);
};

// For types of 4 and 8 bytes.
SearchKernels FindSearchKernels(DataType type);

}  // namespace frit::cpu
