#pragma once

#include <cstdint>

#include "src/base/data_type.h"

namespace frit::cpu {

// A right operand where it lies. It may be unaligned, as weights in a model file are.
struct MatrixView {
  const void* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t stride = 0;       // Elements from one stored row to the next.
  bool transposed = false;  // Stored as [columns, depth].
  DataType dtype = kFloat32;
};

}  // namespace frit::cpu
