#include "providers/cpu/product/product.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/product/product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Smaller products do not repay a parallel loop.
constexpr double kMinParallelMultiplications = 1 << 17;

// One task: some rows of one panel, or of one wide tile, of one product.
struct Task {
  int64_t product, first_row, rows, column, columns;
};

enum class Multiplier : uint8_t { kTiles, kPackedTiles, kMatrixUnit };

// Tasks go through the panels of one block of rows before the next block, so the rows stay in cache while the
// weights stream past. Where that gives the threads uneven shares, each is cut further into pieces of rows.
class Schedule {
 public:
  Schedule(int64_t products, int64_t rows, int64_t depth, int64_t columns, int threads, Multiplier multiplier)
      : rows_(rows),
        columns_(columns),
        span_(multiplier == Multiplier::kPackedTiles ? WideTilePanels(rows) : 1),
        wide_tiles_(columns / (span_ * kTileColumns)),
        blocks_(CeilDiv(rows, depth > 4 * kBlockDepth ? kBlockRows / 2 : kBlockRows)),
        panels_(CeilDiv(columns, kTileColumns) - wide_tiles_ * (span_ - 1)) {
    // With rows of its own, a thread finds them in its cache from one product to the next. But it reads all the
    // weights then, which the matrix unit would wait for.
    if (products == 1 && rows >= kBlockRows / 3 * threads && multiplier != Multiplier::kMatrixUnit)
      blocks_ = RoundUp(blocks_, threads);
    const int64_t whole = products * blocks_ * panels_;
    parallel_ = threads > 1 &&
                static_cast<double>(products * rows * RoundUp(columns, kLanes)) * depth >= kMinParallelMultiplications;
    const int64_t most_pieces = parallel_ ? rows / blocks_ / (2 * kTileRows) : 1;
    const auto rounds = [&](int64_t pieces) { return static_cast<double>(CeilDiv(whole * pieces, threads)) / pieces; };
    for (int64_t pieces = 2; pieces <= most_pieces; ++pieces) {
      if (rounds(pieces) < 0.95 * rounds(pieces_)) pieces_ = pieces;
    }
    tasks_ = whole * pieces_;
  }

  int64_t tasks() const { return tasks_; }

  Task operator[](int64_t index) const {
    const int64_t block = index / pieces_ / panels_;
    const Part rows(rows_, blocks_ * pieces_, block % blocks_ * pieces_ + index % pieces_);
    const int64_t panel = index / pieces_ % panels_;
    const int64_t column = (panel + std::min(panel, wide_tiles_) * (span_ - 1)) * kTileColumns;
    return {block / blocks_, rows.first, rows.size, column,
            std::min((panel < wide_tiles_ ? span_ : 1) * kTileColumns, columns_ - column)};
  }

  void Run(ThreadPool& pool, absl::FunctionRef<void(int64_t index, int worker)> body) const {
    if (parallel_) return pool.ForEach(tasks_, body);
    for (int64_t index = 0; index < tasks_; ++index) body(index, 0);
  }

 private:
  int64_t rows_, columns_;
  int64_t span_, wide_tiles_;  // The first tasks of a block take `span_` panels each.
  int64_t blocks_, panels_, pieces_ = 1, tasks_;
  bool parallel_;
};

// Runs a task in blocks of depth. `supply(k, tile)` points the tile at the panel from row k on.
template <class Supply>
void RunTask(const Product& product, int64_t depth, const Task& task, const Supply& supply) {
  const Epilogue& epilogue = product.epilogue;
  const int64_t offset = task.first_row * product.result_stride + task.column;
  Tile tile{.columns = task.columns,
            .scale = epilogue.scale,
            .addend = epilogue.bias != nullptr ? epilogue.bias + task.column : nullptr,
            .result = product.result + offset,
            .result_stride = product.result_stride,
            .finish_offset = offset};
  tile.panel_stride = PanelWidth(tile.columns);
  const int64_t blocks = std::max<int64_t>(1, CeilDiv(depth, kBlockDepth));
  const int64_t block_depth = RoundUp(CeilDiv(depth, blocks), kMatrixUnitStep);
  for (int64_t k = 0; tile.finish == nullptr; k += block_depth) {
    tile.depth = std::min(block_depth, depth - k);
    if (k + tile.depth == depth) tile.finish = &epilogue;
    supply(k, tile);
    const float* left = product.left + task.first_row * product.left_stride + k;
    if (tile.paired) {
      MultiplyPairedRows(task.rows, left, product.left_stride, tile);
    } else {
      MultiplyRows(task.rows, left, product.left_stride, tile);
    }
    tile.addend = tile.result;
    tile.addend_stride = tile.result_stride;
  }
}

int64_t BlockElements(int64_t depth) { return std::min(depth, kBlockDepth) * kTileColumns; }

}  // namespace

int64_t PaddedColumns(int64_t columns) { return RoundUp(columns, kLanes); }

void PackPanels(const MatrixView& source, float* panels) {
  // In blocks, so that each page of a row-major source is visited once rather than once per panel.
  const int64_t step = source.transposed ? source.depth : 32;
  for (int64_t k = 0; k < source.depth; k += step) {
    for (int64_t column = 0; column < source.columns; column += kTileColumns) {
      float* target = panels + column * source.depth + k * PanelWidth(source.columns - column);
      PackPanel(source, k, std::min(step, source.depth - k), column, target);
    }
  }
}

void ReadPackedColumn(const PackedMatrix& matrix, int64_t column, float* target) {
  const int64_t first = column - column % kTileColumns;
  const int64_t width = PanelWidth(matrix.columns() - first);
  for (int64_t k = 0; k < matrix.depth(); ++k) target[k] = matrix.panel(first)[k * width + column - first];
}

void MultiplyPacked(const Product& product, const PackedMatrix& right, ThreadPool& pool) {
  if (product.rows == 0 || right.columns() == 0) return;
  const bool on_matrix_unit = right.paired() && HasMatrixUnit();
  const Schedule schedule(1, product.rows, right.depth(), right.columns(), pool.threads(),
                          on_matrix_unit ? Multiplier::kMatrixUnit : Multiplier::kPackedTiles);
  schedule.Run(pool, [&](int64_t index, int /*worker*/) HWY_ATTR {
    const Task task = schedule[index];
    RunTask(product, right.depth(), task, [&](int64_t k, Tile& tile) HWY_ATTR {
      tile.panel = right.panel(task.column) + k * tile.panel_stride;
      tile.paired = right.paired();
      tile.next_panel = right.depth() * kTileColumns;
      // A thread usually takes the next task too.
      const bool last = k + tile.depth == right.depth();
      tile.prefetch = last ? right.panel(schedule[index + 1].column) : tile.panel + tile.depth * tile.panel_stride;
      tile.prefetch_bytes = tile.depth * tile.panel_stride * sizeof(float);
    });
  });
}

size_t ScratchBytes(int64_t depth, int threads) { return BlockElements(depth) * threads * sizeof(float); }

void MultiplyViews(int64_t count, ProductDescriber describe, float* scratch, ThreadPool& pool) {
  if (count == 0) return;
  Product first;
  MatrixView shape;
  describe(0, first, shape);
  if (first.rows == 0 || shape.columns == 0) return;
  const Schedule schedule(count, first.rows, shape.depth, shape.columns, pool.threads(), Multiplier::kTiles);
  schedule.Run(pool, [&](int64_t index, int worker) HWY_ATTR {
    const Task task = schedule[index];
    Product product;
    MatrixView right;
    describe(task.product, product, right);
    RunTask(product, right.depth, task, [&](int64_t k, Tile& tile) HWY_ATTR {
      // A panel that few tiles read is not worth copying.
      if (task.rows <= 2 * kTileRows && !right.transposed && tile.columns % kLanes == 0) {
        tile.panel = static_cast<const float*>(right.data) + k * right.stride + task.column;
        tile.panel_stride = right.stride;
      } else {
        float* panel = scratch + worker * BlockElements(right.depth);
        PackPanel(right, k, tile.depth, task.column, panel);
        tile.panel = panel;
      }
    });
  });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(HasBFloat16Dot);
HWY_EXPORT(PaddedColumns);
HWY_EXPORT(PackPanels);
HWY_EXPORT(ReadPackedColumn);
HWY_EXPORT(MultiplyPacked);
HWY_EXPORT(ScratchBytes);
HWY_EXPORT(MultiplyViews);

StatusOr<PackedMatrix> PackedMatrix::Pack(const MatrixView& source) {
  PackedMatrix packed;
  packed.depth_ = source.depth;
  packed.columns_ = source.columns;
  packed.bytes_ = source.depth * HWY_DYNAMIC_DISPATCH(PaddedColumns)(source.columns) * sizeof(float);
  FRIT_ASSIGN(packed.panels_, AllocateHost(packed.bytes_));
  HWY_DYNAMIC_DISPATCH(PackPanels)(source, static_cast<float*>(packed.panels_.get()));
  return packed;
}

StatusOr<PackedMatrix> PackedMatrix::PackPairs(const MatrixView& source) {
  MatrixView pairs = {source.data, source.depth / 2, source.columns, source.stride / 2, source.transposed};
  Buffer interleaved;
  if (!source.transposed) {
    FRIT_ASSIGN(interleaved, AllocateHost(pairs.depth * pairs.columns * sizeof(float)));
    auto* target = static_cast<uint16_t*>(interleaved.get());
    for (int64_t k = 0; k < source.depth; ++k) {
      const auto* row = static_cast<const std::byte*>(source.data) + k * source.stride * sizeof(uint16_t);
      for (int64_t c = 0; c < source.columns; ++c) {
        std::memcpy(target + (k / 2 * source.columns + c) * 2 + k % 2, row + c * sizeof(uint16_t), sizeof(uint16_t));
      }
    }
    pairs.data = target;
    pairs.stride = pairs.columns;
  }
  FRIT_ASSIGN(PackedMatrix packed, Pack(pairs));
  packed.paired_ = true;
  return packed;
}

bool PackedMatrix::CanPair() { return HWY_DYNAMIC_DISPATCH(HasBFloat16Dot)(); }

void PackedMatrix::ReadColumn(int64_t column, float* target) const {
  HWY_DYNAMIC_DISPATCH(ReadPackedColumn)(*this, column, target);
}

void Multiply(const Product& product, const PackedMatrix& right, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(MultiplyPacked)(product, right, pool);
}

void MultiplyEach(int64_t count, ProductDescriber describe, float* scratch, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(MultiplyViews)(count, describe, scratch, pool);
}

size_t ProductScratchBytes(int64_t depth, int threads) { return HWY_DYNAMIC_DISPATCH(ScratchBytes)(depth, threads); }

}  // namespace frit::cpu
#endif
