#pragma once

#include <cstdint>

#include "providers/cpu/product/part.h"
#include "src/graph/attributes.h"

// From the sums of an integer convolution to its result.
namespace frit::cpu {

// Arrays with an element for each filter have this many more, which whole vectors may read.
inline constexpr int64_t kFilterSlack = 16;

// How a real number, already divided by the result's scale, becomes an element of the result.
struct Rounding {
  // The attributes `min` and `max`, if there, bound the real number. A float32 result is only bounded.
  static Rounding Of(DataType dtype, float scale, const uint8_t* zero_point, const Attributes& attributes);

  float low, high;
  int32_t zero_point;  // An UnsignedLevel.
  uint8_t flip;        // Turns such a level into the result's.
};

// result = Rounding(((sum + addends[f]) * scales[f] + shifts[f]) * reciprocal) for filter f, or just the sum in int32.
struct Requantization {
  DataType dtype;
  const int32_t* addends;
  const float* scales;
  const float* shifts;
  float reciprocal;
  Rounding rounding;
  void* result;  // [positions, filters]
  int64_t filters;
};

// `sums` has a row for each position, which whole vectors may read to its stride.
void Requantize(const Requantization& to, const Part& positions, int64_t first_filter, int64_t filters,
                const int32_t* sums, int64_t stride);

}  // namespace frit::cpu
