// A task multiplies a block of patches by a panel or two of filters. It does so a strip of rows at a time, whose sums
// go through the epilogue while they are in the first-level cache.

#include <algorithm>
#include <cstring>

#include "providers/cpu/quantized/conv_method.h"
#include "providers/cpu/quantized/integer_tile.h"

namespace frit::cpu {
namespace {

constexpr int64_t kStripRows = CappedRows::kMostRows;
// A taller block shares more of its pixels, if it is staged.
constexpr int64_t kBlockRows = 3 * kStripRows;
// A block's dense rows stay in the second-level cache.
constexpr int64_t kDenseBytes = 256 << 10;
// Dense rows are gathered in pieces of this size, and CapRows reads no further past them.
constexpr int64_t kPiece = 32, kDenseSlack = 4 * CappedRows::kSlack;
constexpr int64_t kTasksPerThread = 4;
// In multiplications. The epilogue of a sum takes about as long as kEpilogueCost.
constexpr double kLeastTaskCost = 1 << 17;
constexpr int64_t kEpilogueCost = 16;

struct PackedFilters {
  PackedLevels levels;
  int64_t groups, filters, channels, segments;
};

// How a convolution is shared out.
struct Schedule {
  Schedule(const PackedFilters& weights, int64_t positions, int threads) {
    const PanelFormat& format = weights.levels.format();
    // Reading the weights takes as long as a few more rows would.
    const double cost = static_cast<double>(positions + 4) * static_cast<double>(weights.groups * weights.filters) *
                        static_cast<double>(format.segments * format.depth + kEpilogueCost);
    const auto wanted =
        static_cast<int64_t>(std::clamp<double>(cost / kLeastTaskCost, 1, threads > 1 ? kTasksPerThread * threads : 1));
    is_parallel = wanted > 1;
    rows = format.needs_dense_rows()
               ? std::clamp(kDenseBytes / format.segment_bytes(), 2 * kIntegerTileRows, kStripRows)
               : kBlockRows;
    // Threads that share out the rows keep their pixels from one layer to the next. Those that share out the panels
    // each read only part of the weights. So the larger of the two is cut first.
    const int64_t depth = format.segments * format.depth;
    int64_t blocks = CeilDiv(positions, rows);
    if (is_parallel && positions > weights.filters * depth / (weights.filters + weights.channels)) {
      blocks = std::max(blocks, std::min(RoundUp(blocks, threads), positions / (2 * kIntegerTileRows)));
    }
    // With two panels, no two threads write to one cache line of the result.
    const auto tasks = [&](int64_t width) { return weights.groups * CeilDiv(weights.filters, width); };
    columns = (blocks * tasks(2 * kIntegerPanelColumns) < wanted ? 1 : 2) * kIntegerPanelColumns;
    tasks_per_block = tasks(columns);
    // Two threads come out even with few tasks.
    blocks = std::max(blocks, CeilDiv(std::min(wanted, kTasksPerThread * (threads - 1)), tasks_per_block));
    rows = std::min(rows, std::max(RoundUp(CeilDiv(positions, blocks), 4), kIntegerTileRows));
  }

  bool is_parallel;
  int64_t rows, columns, tasks_per_block;
};

class PatchProductStep {
 public:
  PatchProductStep(const PackedFilters& weights, const BytePatches& patches, PrepareContext& context)
      : weights_(weights),
        format_(weights.levels.format()),
        schedule_(weights, patches.count(), context.threads()),
        level_bytes_(4 / format_.group_size()),
        segment_bytes_(patches.taps() * weights.channels / weights.segments * level_bytes_),
        blocks_(patches,
                {.most_rows = schedule_.rows,
                 .joins_taps = weights.segments < patches.taps(),
                 .widens = format_.dot == Dot::kWords,
                 .slack = format_.needs_dense_rows() ? kDenseSlack : format_.segment_bytes() - segment_bytes_},
                context),
        dense_groups_(format_.needs_dense_rows() ? blocks_.most_rows() * format_.groups() + 2 * CappedRows::kSlack : 0),
        dense_(context, dense_groups_ * (format_.caps_left ? 3 : 1)),
        corrections_(context, weights.levels.has_zero_points() ? blocks_.most_rows() : 0),
        lefts_(context, 1) {}

  void operator()(const IntegerConvOperands& operands, const RunContext& run) const {
    const int threads = schedule_.is_parallel ? run.pool().threads() : 1;
    for (int worker = 0; worker < threads; ++worker) *lefts_.Get(run, worker) = {};
    const int64_t tasks_per_group = schedule_.tasks_per_block / weights_.groups;
    const auto body = [&](int64_t task, int worker) {
      const Left& left = Ready(operands, run, task / schedule_.tasks_per_block,
                               task % schedule_.tasks_per_block / tasks_per_group, worker);
      const int64_t first = task % tasks_per_group * schedule_.columns;
      const int64_t end = std::min(first + schedule_.columns, weights_.filters);
      for (int64_t column = first; column < end; column += kIntegerPanelColumns) Multiply(operands, left, column);
    };
    const int64_t tasks = blocks_.count() * schedule_.tasks_per_block;
    if (schedule_.is_parallel) return run.pool().ForEach(tasks, body);
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
  }

 private:
  // The left operand of one group of one block. A worker keeps it for as long as its tasks share it.
  struct Left {
    int64_t index = -1, group = -1;
    PatchBlock block;
    const uint8_t* levels;
    CappedRows capped;
    const Correction* corrections;
  };

  const Left& Ready(const IntegerConvOperands& operands, const RunContext& run, int64_t index, int64_t group,
                    int worker) const {
    Left& left = *lefts_.Get(run, worker);
    if (left.index == index && left.group == group) return left;
    if (left.index != index) left.block = blocks_.Read(index, operands.image, operands.zero_point, run, worker);
    left.index = index;
    left.group = group;
    left.levels = left.block.levels + group * weights_.channels * level_bytes_;
    int32_t* dense = dense_.Get(run, worker);
    if (format_.needs_dense_rows() && !IsDense(left.block)) {
      Gather(left.block, left.levels, reinterpret_cast<uint8_t*>(dense));
      left.levels = reinterpret_cast<uint8_t*>(dense);
    }
    if (format_.caps_left) {
      left.capped = {dense + dense_groups_, dense + 2 * dense_groups_};
      CapRows(left.levels, left.block.count, format_.groups(), left.capped);
    }
    if (weights_.levels.has_zero_points()) {
      Correction* corrections = corrections_.Get(run, worker);
      int32_t sums[kBlockRows];
      SumRows(ProductOf(left, 0, left.block.count, 0), sums);
      const auto excess = static_cast<uint32_t>(format_.segments * format_.depth * operands.zero_point);
      for (int64_t row = 0; row < left.block.count; ++row) {
        corrections[row] = {static_cast<int32_t>(sums[row] - excess), 0};
      }
      left.corrections = corrections;
    }
    return left;
  }

  bool IsDense(const PatchBlock& block) const {
    // No row is nearer to the next than a segment is long, so that these must all be that near.
    return weights_.segments == 1 && weights_.groups == 1 && segment_bytes_ == format_.segment_bytes() &&
           segment_bytes_ == weights_.channels && block.rows[block.count - 1] == (block.count - 1) * segment_bytes_;
  }

  void Gather(const PatchBlock& block, const uint8_t* levels, uint8_t* rows) const {
    const int64_t bytes = segment_bytes_, segments = weights_.segments, row_bytes = format_.segment_bytes();
    for (int64_t row = 0; row < block.count; ++row, rows += row_bytes) {
      uint8_t* target = rows;
      for (int64_t s = 0; s < segments; ++s, target += bytes) {
        const uint8_t* source = levels + block.rows[row] + block.segments[s];
        if (bytes > 8 * kPiece) {
          std::memcpy(target, source, bytes);
        } else {
          for (int64_t i = 0; i < bytes; i += kPiece) std::memcpy(target + i, source + i, kPiece);
        }
      }
      // What pads a row meets zeros in the panel, but would be capped if it were large.
      std::memset(target, 0, 4 * kLongestRun);
    }
  }

  IntegerProduct ProductOf(const Left& left, int64_t row, int64_t rows, int64_t column) const {
    const int64_t panel = left.group * CeilDiv(weights_.filters, kIntegerPanelColumns) + column / kIntegerPanelColumns;
    const bool is_dense = format_.needs_dense_rows();
    return {.rows = rows,
            .columns = std::min(kIntegerPanelColumns, weights_.filters - column),
            .left = left.levels,
            .panel = weights_.levels.panel(panel),
            .capped = format_.caps_left ? &left.capped : nullptr,
            .result_stride = kIntegerPanelColumns,
            .row_starts = is_dense ? nullptr : left.block.rows + row,
            .segment_starts = is_dense ? nullptr : left.block.segments};
  }

  // A block of dense rows is one strip.
  void Multiply(const IntegerConvOperands& operands, const Left& left, int64_t column) const {
    alignas(kAlignment) int32_t sums[kStripRows * kIntegerPanelColumns];
    const int64_t count = left.block.count;
    const int64_t strip = std::min(RoundUp(CeilDiv(count, CeilDiv(count, kStripRows)), kIntegerTileRows), kStripRows);
    for (int64_t row = 0; row < count; row += strip) {
      IntegerProduct product = ProductOf(left, row, std::min(strip, count - row), column);
      const PanelTail& tail = product.panel.tail();
      product.result = sums;
      if (left.corrections != nullptr && product.panel.has_zero_points()) {
        product.corrections = left.corrections + row;
        product.zero_points = tail.zero_points.data();
      }
      const FilterRange filters = {left.group * weights_.filters + column, product.columns, operands.zero_point,
                                   tail.sums.data()};
      MultiplyIntegers(product, [&](const IntegerSums& block) {
        Requantize(operands.result, left.block.first + row, filters, block);
      });
    }
  }

  const PackedFilters& weights_;
  PanelFormat format_;
  Schedule schedule_;
  int64_t level_bytes_, segment_bytes_;  // In a block, and without padding.
  PatchBlocks blocks_;
  int64_t dense_groups_;
  WorkerScratch<int32_t> dense_;  // The arrays of CappedRows follow, if the format has them.
  WorkerScratch<Correction> corrections_;
  WorkerScratch<Left> lefts_;
};

class PatchProduct final : public IntegerConvMethod {
 public:
  explicit PatchProduct(PackedFilters weights) : weights_(std::move(weights)) {}

  size_t packed_bytes() const override { return weights_.levels.bytes(); }
  IntegerConvStep Prepare(const BytePatches& patches, PrepareContext& context) const override {
    return PatchProductStep(weights_, patches, context);
  }

 private:
  PackedFilters weights_;
};

}  // namespace

StatusOr<std::unique_ptr<IntegerConvMethod>> PackForPatchProduct(const ByteFilters& filters, WeightStore& store) {
  const std::vector<int32_t> zero_points = filters.ZeroPoints();
  LevelMatrices matrices = filters.matrices;
  matrices.zero_points = zero_points;
  // All channels share one scale, so that the fewer they are, the more of them reach its upper half. A shallow product
  // does not repay capping either.
  const bool may_cap = filters.image_is_rectified && matrices.channels >= 32 && matrices.depth() > 64 &&
                       matrices.depth() < CappedRows::kMostGroups;
  FRIT_ASSIGN(PackedLevels levels, PackedLevels::Of(store, matrices, filters.levels, filters.zero_points, may_cap));
  return std::make_unique<PatchProduct>(
      PackedFilters{std::move(levels), matrices.count, matrices.columns, matrices.channels, matrices.segments});
}

}  // namespace frit::cpu
