#pragma once

#include "src/base/input_file.h"

namespace frit {

// A tensor's raw data of this size or more is left where it lies until it is needed. A smaller one costs nothing to
// copy, and shape rules and passes can then read it without a thought for alignment.
inline constexpr size_t kMinBorrowedBytes = 16 << 10;

// Reads a model file but for such data, in whose place it may leave zeros that take no memory. The result has the
// file's size, and parses as the file does.
StatusOr<Buffer> ReadSkeleton(const InputFile& file);

}  // namespace frit
