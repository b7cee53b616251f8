// The register tile under every float32 product: matrices, convolutions and attention. It is compiled once, in
// microkernels/, and each of them brings its own loops.

#if defined(FRIT_PRODUCT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_PRODUCT_TILE_INL_H
#undef FRIT_PRODUCT_TILE_INL_H
#else
#define FRIT_PRODUCT_TILE_INL_H
#endif

#include <algorithm>

#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/product/product.h"
#include "providers/cpu/simd/vector-inl.h"
#include "src/base/part.h"
#include "src/base/shape.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// The sums, one row of the panel and a broadcast must fit in the registers: 32 on AVX-512 and NEON, else 16.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int64_t kTileColumns = kTileVectors * kLanes;
// Enough rows to repay fetching a panel from memory.
inline constexpr int64_t kBlockRows = 32 * kTileRows;

// The width of a packed panel that has `columns` columns left.
constexpr int64_t PanelWidth(int64_t columns) { return std::min(kTileColumns, RoundUp(columns, kLanes)); }

// One or two rows have too few sums to keep the multipliers busy, so their tile may span this many whole panels.
constexpr int64_t WideTilePanels(int64_t rows) { return rows <= 2 ? 8 / (rows * kTileVectors) : 1; }

// Stretch s of row r of tile t starts at table[t * table_stride + s * kTileRows + r], plus `offset`, plus `row_stride`
// for each row of the tiles before.
struct LeftRows {
  const float* const* table = nullptr;
  int64_t table_stride = 0;
  int64_t offset = 0;
  int64_t row_stride = 0;
};

// Spreads the rows evenly over the fewest tiles, as Part does, since a last tile of one or two would not keep the
// multipliers busy. `tile` describes the first.
void MultiplyRows(int64_t rows, const LeftRows& left, const Tile& tile);

// The same for the rows of a matrix, which have one segment.
HWY_INLINE void MultiplyRows(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  const float* starts[kTileRows];
  for (int64_t r = 0; r < std::min(rows, kTileRows); ++r) starts[r] = left + r * left_stride;
  MultiplyRows(rows, {.table = starts, .row_stride = left_stride}, tile);
}

// Applies the epilogue's activation and residual to results that no tile finishes. `offset` leads from the residual to
// their part of it.
void FinishRow(const Epilogue& epilogue, int64_t offset, float* row, int64_t count);

// Copies `depth` rows from `first_row`, and up to kTileColumns columns from `first_column`, into a panel. bfloat16
// is packed in pairs.
void PackPanel(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel);

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
