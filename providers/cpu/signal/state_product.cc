#include "providers/cpu/signal/state_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/signal/state_product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

void PackStatePanels(const MatrixView& matrix, float* panels) {
  for (int64_t column = 0; column < matrix.columns; column += kTileColumns) {
    PackPanel(matrix, 0, matrix.depth, column, panels + column * matrix.depth);
  }
}

void MultiplyState(const recurrent::StateProduct<float>& p, const float* panels, int64_t depth) {
  const int64_t wide = WideTilePanels(p.rows) * kTileColumns;
  Tile tile;
  tile.depth = depth;
  tile.next_panel = depth * kTileColumns;
  tile.result_stride = p.stride;
  p.ForEachPiece(kTileColumns, wide, [&](int64_t first, int64_t count) HWY_ATTR {
    const int64_t step = count == wide ? wide : kTileColumns;
    for (int64_t column = first; column < first + count; column += step) {
      tile.columns = std::min(step, first + count - column);
      tile.panel = panels + column * depth;
      tile.panel_stride = PanelWidth(tile.columns);
      tile.addend = p.bias != nullptr ? p.bias + column : nullptr;
      tile.result = p.sums + column;
      const int64_t next = column + (p.backwards ? -kTileColumns : kTileColumns);
      const bool has_next = next >= 0 && next < p.columns;
      tile.prefetch = panels + (has_next ? next : column) * depth;
      // The processor follows to the end by itself, and three tiles then have the time to prefetch in their fast loop.
      tile.prefetch_bytes = depth * tile.panel_stride * sizeof(float) * 3 / 4;
      MultiplyRows(p.rows, p.state, depth, tile);
    }
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(PackStatePanels);
HWY_EXPORT(MultiplyState);

int64_t recurrent::StatePanelsSize(int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, kAlignment / sizeof(float));
}

void recurrent::PackStatePanels(const MatrixView& matrix, float* panels) {
  HWY_DYNAMIC_DISPATCH(PackStatePanels)(matrix, panels);
}

void recurrent::MultiplyState(const StateProduct<float>& product, const float* panels, int64_t depth) {
  HWY_DYNAMIC_DISPATCH(MultiplyState)(product, panels, depth);
}

}  // namespace frit::cpu
#endif
