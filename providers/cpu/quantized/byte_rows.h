#pragma once

#include <algorithm>

#include "providers/cpu/quantized/block_panel.h"

// Four-bit weights times activations that are quantised to int8, a group at a time.
namespace frit::cpu {

// A group lies within one block, and is short enough for its sums to fit 16 bits.
struct ByteGroup {
  static constexpr int64_t kMaxSize = 32;
  static constexpr int64_t kLevelsPerWord = 8;
  static int64_t Size(const ops::BlockFormat& format) { return std::min(kMaxSize, format.block_size); }

  // Of each eight, the even depths and then the odd ones, as a word of weights splits into low and high nibbles.
  int8_t levels[kMaxSize];
  float scale;
  float level_sum;
};

// Fills the groups of a row that is padded with zeros to whole blocks.
void QuantizeRow(const float* x, int64_t depth, const ops::BlockFormat& format, ByteGroup* groups);

// The entry in the table of microkernels.
struct Int4Microkernels {
  void (*multiply)(const BlockPanel& panel, const ByteGroup* groups, int64_t rows, const BlockResult& result);
};

}  // namespace frit::cpu
