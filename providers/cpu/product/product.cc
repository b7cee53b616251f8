#include "providers/cpu/product/product.h"

#include <algorithm>

#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/product/matrix_unit.h"
#include "providers/cpu/product/schedule.h"

namespace frit::cpu {
namespace {

using Task = ProductSchedule::Task;

// Runs a task in blocks of depth, which counts words. `multiply(k, left, tile)` gives the tile its panel from row k on,
// and runs it.
template <class Multiply>
void RunTask(const Product& product, int64_t depth, const Task& task, const Multiply& multiply) {
  const Epilogue& epilogue = product.epilogue;
  const int64_t offset = task.first_row * product.result_stride + task.column;
  Tile tile{.columns = task.columns,
            .scale = epilogue.scale,
            .addend = epilogue.bias != nullptr ? epilogue.bias + task.column : nullptr,
            .result = product.result + offset,
            .result_stride = product.result_stride,
            .finish_offset = offset};
  const int64_t blocks = std::max<int64_t>(1, CeilDiv(depth, kBlockDepth));
  const int64_t block_depth = RoundUp(CeilDiv(depth, blocks), kMatrixUnitStep);
  for (int64_t k = 0; tile.finish == nullptr; k += block_depth) {
    tile.depth = std::min(block_depth, depth - k);
    if (k + tile.depth == depth) tile.finish = &epilogue;
    multiply(k, product.left + task.first_row * product.left_stride + k, tile);
    tile.addend = tile.result;
    tile.addend_stride = tile.result_stride;
  }
}

int64_t BlockWords(const FloatMicrokernels& kernels, int64_t depth) {
  return std::min(depth, kBlockDepth) * kernels.tile_columns;
}

}  // namespace

void Multiply(const Product& product, const PackedMatrix& right, ThreadPool& pool, float* scratch) {
  if (product.rows == 0 || right.columns() == 0) return;
  const FloatMicrokernels& kernels = right.kernels();
  const int64_t depth = right.depth() / kernels.depth_per_word;
  const ProductSchedule schedule({1, product.rows, depth, right.columns()}, kernels, /*may_span_panels=*/true,
                                 pool.threads());
  const auto panel_of = [&](int64_t column) { return column - column % kernels.tile_columns; };
  schedule.Run(pool, [&](int64_t index, int worker) {
    const Task task = schedule[index];
    const int64_t first = panel_of(task.column);
    const int64_t stride = kernels.PanelWidth(right.columns() - first) / kernels.columns_per_word;
    const float* panel = right.panel(first) + (task.column - first) / kernels.columns_per_word;
    RunTask(product, depth, task, [&](int64_t k, const float* left, Tile& tile) {
      tile.panel = panel + k * stride;
      tile.panel_stride = stride;
      tile.next_panel = depth * stride;
      if (scratch != nullptr) tile.scratch = scratch + worker * BlockWords(kernels, depth);
      // A thread usually takes the next task too.
      const int64_t next = task.column + task.columns < right.columns() ? panel_of(task.column + task.columns) : 0;
      tile.prefetch = k + tile.depth == depth ? right.panel(next) : tile.panel + tile.depth * stride;
      tile.prefetch_bytes = tile.depth * stride * static_cast<int64_t>(sizeof(float));
      kernels.multiply(task.rows, left, product.left_stride, tile);
    });
  });
}

void MultiplyEach(int64_t count, ProductDescriber describe, float* scratch, ThreadPool& pool) {
  if (count == 0) return;
  Product first;
  MatrixView shape;
  describe(0, first, shape);
  if (first.rows == 0 || shape.columns == 0) return;
  const Microkernels& table = CurrentMicrokernels();
  const FloatMicrokernels& kernels = shape.dtype == kBFloat16 ? *table.bfloat16_pairs : *table.float32;
  const int64_t per_word = kernels.depth_per_word, depth = shape.depth / per_word;
  const bool lies_as_panels = !shape.transposed && shape.dtype == kFloat32;
  const ProductSchedule schedule({count, first.rows, depth, shape.columns}, kernels, lies_as_panels, pool.threads());
  schedule.Run(pool, [&](int64_t index, int worker) {
    const Task task = schedule[index];
    Product product;
    MatrixView right;
    describe(task.product, product, right);
    // A panel that few tiles read is not worth copying.
    const bool in_place = lies_as_panels && task.rows <= 2 * kernels.tile_rows && task.columns % kernels.lanes == 0;
    if (task.columns < kernels.tile_columns) right.columns = task.column + task.columns;
    RunTask(product, depth, task, [&](int64_t k, const float* left, Tile& tile) {
      if (in_place) {
        tile.panel = static_cast<const float*>(right.data) + k * right.stride + task.column;
        tile.panel_stride = right.stride;
        tile.next_panel = kernels.tile_columns;
        return kernels.multiply(task.rows, left, product.left_stride, tile);
      }
      float* panel = scratch + worker * BlockWords(kernels, depth);
      kernels.pack(right, k * per_word, tile.depth * per_word, task.column, panel);
      tile.panel = panel;
      tile.panel_stride = kernels.PanelWidth(task.columns);
      kernels.multiply(task.rows, left, product.left_stride, tile);
    });
  });
}

uint64_t ProductScratchBytes(int64_t depth, int threads) {
  return BlockWords(*CurrentMicrokernels().float32, depth) * threads * sizeof(float);
}

}  // namespace frit::cpu
