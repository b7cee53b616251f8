#pragma once

#include <cstdint>

// The vector loops that rank float32 values, in the order of SortKey.
namespace frit::cpu {

inline constexpr int64_t kScanBlock = 32;

// A block of values, with a bit for each that may beat a bar.
struct Contenders {
  int64_t first;
  uint32_t mask = ~uint32_t{0};
};

// The first whole block from `first` on that has any; or else the rest, unexamined.
Contenders FindContenders(const float* x, int64_t first, int64_t extent, float bar, bool largest);

// Ranks kLinesAbreast lines at once, one in each lane, by finding the best value k times. `tile` holds float32 values
// as [extent][kLinesAbreast], and is overwritten. `best` receives their positions as [k][kLinesAbreast].
inline constexpr int64_t kLinesAbreast = 16;
void RankAbreast(int32_t* tile, int64_t extent, int64_t k, bool largest, int32_t* best);

}  // namespace frit::cpu
