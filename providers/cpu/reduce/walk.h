#pragma once

#include <cstddef>
#include <cstdint>

#include "src/base/data_type.h"

// The inner loops of CumSum and CumProd.
namespace frit::cpu {

// A walk along some lines at once, a strip of them at most. Strides count elements, and may be negative.
struct Walk {
  const std::byte* x;
  std::byte* y;  // Null if only the totals are wanted.
  int64_t steps, stride;
  int64_t lines, line_stride;
  bool exclusive = false;
  // The total of each line before and after the walk. Either may be null.
  const std::byte* before = nullptr;
  std::byte* after = nullptr;
};

using WalkFunction = void (*)(const Walk&);

// For types of 4 and 8 bytes. The totals of float32 are doubles, and the others have the elements' type.
WalkFunction FindWalk(DataType type, bool product);

}  // namespace frit::cpu
