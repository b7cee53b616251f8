#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

// Products on Intel's matrix unit, AMX. It multiplies groups of 32 bits, in the order that the vector instructions for
// dot products want too, so both read the same panels.
namespace frit::cpu {

// A product's groups must be a multiple of this, and its panel is read in whole steps of as many columns.
inline constexpr int64_t kMatrixUnitStep = 16;
inline constexpr int64_t kMatrixUnitColumns = 4 * kMatrixUnitStep;

// The first call asks Linux to let the process use it.
bool CanUseMatrixUnit();

struct GroupProduct {
  enum class Groups : uint8_t {
    kBFloat16,  // Two on each side, summed in float32. Subnormal numbers count as zero.
    kBytes,     // Four unsigned on the left and four signed on the right, summed in int32.
  };

  Groups kind;
  int64_t rows, groups;
  int64_t columns;  // At most kMatrixUnitColumns.
  const void* left;
  int64_t left_stride;  // In groups, as is the panel's.
  const void* panel;
  int64_t panel_stride;
  // Memory to bring into the second-level cache meanwhile.
  const void* prefetch;
  int64_t prefetch_bytes;
};

// Receives each row once. `sums` is aligned, and laid out as [rows, kMatrixUnitColumns].
using SumsReceiver = absl::FunctionRef<void(int64_t first_row, int64_t rows, const void* sums)>;

void MultiplyOnMatrixUnit(const GroupProduct& product, SumsReceiver receive);

}  // namespace frit::cpu
