#pragma once

#include <algorithm>

#include "providers/cpu/quantized/block_matrix.h"

// Four-bit weights times activations that are quantised to int8, a group at a time.
namespace frit::cpu {

// A stretch of one row. It lies within one block, and is short enough for its sums to fit 16 bits.
struct ByteGroup {
  static constexpr int64_t kMinSize = 16, kMaxSize = 32;
  static constexpr int64_t kLevelsPerWord = 8;
  static constexpr float kZeroPoint = 8;  // Of weights that have none of their own.
  static int64_t Size(const ops::BlockFormat& format) { return std::min(kMaxSize, format.block_size); }

  // Of each eight, the even depths and then the odd ones, as a word of weights splits into low and high nibbles.
  int8_t levels[kMaxSize];
  float scale;
  // What kZeroPoint adds to a product: -kZeroPoint * scale * the sum of the levels.
  float offset;
};

// Rows of activations, which count as zero past their depth, and their groups: [groups, rows].
struct ByteRows {
  const float* x;
  int64_t rows, depth, group_size;
  ByteGroup* groups;
};

// Fills the groups [begin, end) of each row.
void QuantizeGroups(const ByteRows& rows, int64_t begin, int64_t end);

// The entry in the table of microkernels.
struct Int4Microkernels {
  int64_t panel_columns, tile_rows;
  // Adds to `sums`, which is [panels, rows, panel_columns]. The panels have one format and depth. The bits of a sum
  // depend on no other row or panel.
  void (*multiply)(Span<const BlockPanel> panels, const ByteGroup* groups, int64_t rows, float* sums);
};

}  // namespace frit::cpu
