#pragma once

#include "providers/cpu/quantized/integer_panels.h"

// The exact product of one row of levels and 8-bit weights, for the state of a recurrent layer on x86 without VNNI.
//
// The instruction there multiplies unsigned by signed bytes, and saturates where two neighbouring products add up to
// more than 16 bits. A GEMM can afford to widen large weights, but one row cannot. Here the weights are the unsigned
// operand, and the row is centred on zero. Only two neighbours whose sum is beyond 128 could then saturate, and in a
// state those are few. Their group of four is cut in two, and its *excess* is multiplied apart.
namespace frit::cpu {

bool PrefersRowProduct();

// uint8 [groups, kColumns, 4] for each panel, and then the sum of each of its columns as int32.
struct RowPanels {
  static constexpr int64_t kColumns = 64;

  int64_t groups() const { return CeilDiv(depth, 4); }
  int64_t panel_bytes() const { return (groups() + 1) * 4 * kColumns; }
  int64_t matrix_bytes() const { return CeilDiv(columns, kColumns) * panel_bytes(); }

  // Of matrices that are stored as [depth, columns].
  void Pack(DataType dtype, const uint8_t* source, int64_t matrices, uint8_t* panels) const;

  int64_t depth, columns;
};

// A row as the product reads it. Its three arrays lie in a buffer of Words().
struct SplitRow {
  // Whole vectors are written past the end of each array.
  static int64_t Words(int64_t depth) { return 3 * (CeilDiv(depth, 4) + 16); }
  static SplitRow Of(const uint8_t* levels, int64_t depth, int zero_point, int32_t* buffer);

  const int32_t* groups;
  const int32_t* excesses;
  const int32_t* excess_groups;  // Which group each belongs to.
  int64_t group_count, excess_count;
  int32_t centre;  // What the level 128 stands for.
  int32_t sum;     // Of the levels less their zero point.
};

// Writes the sums of one whole panel. `zero_points` has a SignedLevel for each of its columns.
void MultiplyRow(const SplitRow& row, const uint8_t* panel, const int32_t* zero_points, int32_t* sums);

}  // namespace frit::cpu
