#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "providers/cpu/product/epilogue.h"
#include "providers/cpu/product/matrix_view.h"
#include "src/base/shape.h"

// The table's entries for products that sum in float32.
//
// The right operand is packed in panels, each as wide as a tile: [depth, width], where the last one's width is padded
// with zeros to whole vectors. Whatever its elements, a panel is addressed in 32-bit words. Two 16-bit elements share a
// word with their neighbour in the row or, if they are *paired*, with their neighbour in depth. The left operand is
// float32, or paired too.
namespace frit::cpu {

// A panel is read in blocks of this depth, so that one block and the next stay in the second-level cache.
inline constexpr int64_t kBlockDepth = 768;

// result[r, c] = scale * (sum over k of left[r, k] * panel[k, c]) + addend[r, c], for one panel or a wide tile.
struct Tile {
  // The same product, from this row on.
  Tile From(int64_t row) const {
    Tile lower = *this;
    if (addend != nullptr) lower.addend += row * addend_stride;
    lower.result += row * result_stride;
    lower.finish_offset += row * result_stride;
    return lower;
  }

  int64_t columns = 0;
  // The sum runs over `segments` stretches of `depth` words of the left operand, such as the taps of a convolution.
  int64_t depth = 0;
  int64_t segments = 1;
  const float* panel = nullptr;  // [segments * depth, columns], readable up to a whole vector in each row.
  int64_t panel_stride = 0;
  int64_t next_panel = 0;  // From one panel of a wide tile to the next.
  float scale = 1;
  // Null, a bias (with a stride of zero), or a matrix, which may be the result itself.
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  float* result = nullptr;
  int64_t result_stride = 0;
  // If set, its activation and residual follow. `finish_offset` leads from the residual to this tile's part of it.
  const Epilogue* finish = nullptr;
  int64_t finish_offset = 0;
  // Memory to bring into the second-level cache meanwhile.
  const void* prefetch = nullptr;
  int64_t prefetch_bytes = 0;
  // For 16-bit panels that are not paired: room for this one in float32.
  float* scratch = nullptr;
};

struct FloatMicrokernels {
  // The width of a packed panel that has `columns` columns left.
  constexpr int64_t PanelWidth(int64_t columns) const { return std::min(tile_columns, RoundUp(columns, lanes)); }
  constexpr int64_t WidePanels(int64_t rows) const { return rows <= 2 ? gemv_panels[rows - 1] : 1; }

  int64_t lanes, tile_rows, tile_columns;
  // One or two rows have too few sums to keep the multipliers busy, so their tile may span this many whole panels.
  std::array<int64_t, 2> gemv_panels;
  // One of these is 2 for 16-bit elements.
  int64_t columns_per_word = 1, depth_per_word = 1;
  // A tile is fastest if its depth is a multiple of this.
  int64_t depth_step = 1;
  // Whether a tile outruns the memory that delivers its panel, however many rows it has.
  bool waits_for_weights = false;

  // Copies `depth` rows from `first_row`, and up to tile_columns columns from `first_column`, into a panel. Paired
  // rows past the source's end are zero. A panel of unpaired 16-bit elements also takes float32 that it `holds`.
  void (*pack)(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel);
  // Runs tiles down the rows of a matrix, and applies the epilogue. The tile has one segment.
  void (*multiply)(int64_t rows, const float* left, int64_t left_stride, const Tile& tile);
  // For unpaired 16-bit elements: whether they can stand for each of these float32, bit for bit.
  bool (*holds)(const void* floats, int64_t count) = nullptr;
};

}  // namespace frit::cpu
