#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "providers/cpu/quantized/integer_panels.h"

// The product of 8-bit matrices.
namespace frit::cpu {

// A multiple of the rows of every tile.
inline constexpr int64_t kIntegerTileRows = 12;

// What is left to take from the products of one row.
struct Correction {
  int32_t sum;
  int32_t zero_point;
};

// Rows whose levels are held to kLeftCap, and the groups that this changed. After a Relu they are few, and multiplying
// their excess apart costs less than the spills that it saves.
struct CappedRows {
  static constexpr int64_t kMostRows = 1 << 7, kMostGroups = 1 << 24;
  // Whole vectors may read or write this many groups past the end of each array.
  static constexpr int64_t kSlack = 16;

  int32_t* groups;
  // The place of each changed group, as group * kMostRows + row. If they are many after all, every group's excess.
  int32_t* changed;
  int64_t changed_count;
  bool is_dense;
};

// Fills `capped`, both of whose arrays have room for [rows, groups].
void CapRows(const void* left, int64_t rows, int64_t groups, CappedRows& capped);

// result[r, c] = (sum over k of left[r, k] * panel[k, c]) - sum * zero_points[c] - zero_point * (sum of column c), with
// the correction of row r.
struct IntegerProduct {
  int64_t rows;
  int64_t columns;   // At most a panel's.
  const void* left;  // [rows, groups], unless its rows and segments have starts.
  IntegerPanel panel;
  int32_t zero_point;  // Of the first row.
  // May be null if all rows have that zero point, and no column has one.
  const Correction* corrections;
  const int32_t* zero_points;  // One for each of a whole panel's columns.
  const CappedRows* capped;    // Only if the format caps the left operand.
  int32_t* result;             // Each row has room for a whole panel's columns.
  int64_t result_stride;
  // Whether the panels were read so lately that prefetching a whole panel ahead would only crowd the first-level cache.
  bool is_cached = false;
  // Patches are read where they lie: segment s of row r begins row_starts[r] + segment_starts[s] bytes into `left`.
  // Both are null if the format needs_dense_rows().
  const int64_t* row_starts = nullptr;
  const int64_t* segment_starts = nullptr;
};

// Some rows of a product, each with room for a whole panel's columns.
struct IntegerSums {
  int64_t first_row, rows;
  const int32_t* sums;
  int64_t stride;
};
using IntegerSumsReceiver = absl::FunctionRef<void(const IntegerSums&)>;

void MultiplyIntegers(const IntegerProduct& product);
// Hands on each row while it is in the first-level cache. The result is only scratch memory, and the zero point is 0.
void MultiplyIntegers(const IntegerProduct& product, IntegerSumsReceiver receive);

// The sum of the levels in each row of the left operand.
void SumRows(const IntegerProduct& product, int32_t* sums);

// Writes levels as UnsignedLevel, in one byte each or in two.
void MakeUnsigned(const uint8_t* levels, int64_t count, DataType dtype, bool widens, uint8_t* target);

// Writes one row of levels as groups. `zero_point` is an UnsignedLevel. The sum is that of the levels less their zero
// point.
Correction GroupRow(const PanelFormat& format, const uint8_t* row, DataType dtype, int zero_point, int32_t* groups);

}  // namespace frit::cpu
