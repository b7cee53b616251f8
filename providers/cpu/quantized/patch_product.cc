#include <algorithm>

#include "providers/cpu/conv/blocks.h"
#include "providers/cpu/quantized/conv_method.h"
#include "providers/cpu/quantized/integer_tile.h"

namespace frit::cpu {
namespace {

// A block's patches stay in the second-level cache, and its sums in the first.
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kBlockRows = 10 * kIntegerTileRows;
static_assert(kBlockRows <= CappedRows::kMostRows);
// So that no two threads write to one cache line of the result.
constexpr int64_t kTaskColumns = 2 * kIntegerPanelColumns;

struct PackedFilters {
  PackedLevels levels;
  int64_t groups, filters, channels;
  std::vector<int32_t> zero_points;  // Empty if all are zero.
};

class PatchProductStep {
 public:
  PatchProductStep(const PackedFilters& weights, const BytePatches& patches, PrepareContext& context)
      : weights_(weights),
        patches_(patches),
        format_(weights.levels.format()),
        regroups_(format_.dot == Dot::kWords || !weights.zero_points.empty()),
        block_rows_(BlockRows()),
        tasks_per_group_(CeilDiv(weights.filters, kTaskColumns)),
        schedule_(context, patches.count(), block_rows_, weights.groups * tasks_per_group_,
                  weights.groups * weights.filters * format_.depth),
        left_size_(block_rows_ * format_.groups() + CappedRows::kSlack),
        left_(context, weights.groups * left_size_ * (format_.caps_left ? 3 : 1)),
        capped_(context, format_.caps_left ? weights.groups : 0),
        gathered_(context, regroups_ ? block_rows_ * format_.depth : 0),
        corrections_(context, regroups_ ? weights.groups * block_rows_ : 0),
        sums_(context, block_rows_ * kIntegerPanelColumns) {}

  void operator()(const IntegerConvOperands& operands, const RunContext& run) const {
    schedule_.Run(
        run,
        [&](const Part& block, int worker) {
          for (int64_t group = 0; group < weights_.groups; ++group) Gather(operands, run, block, group, worker);
        },
        [&](const Part& block, int64_t task, int worker) {
          const int64_t first = task % tasks_per_group_ * kTaskColumns;
          const int64_t end = std::min(first + kTaskColumns, weights_.filters);
          for (int64_t column = first; column < end; column += kIntegerPanelColumns) {
            Multiply(operands, run, block, task / tasks_per_group_, column, worker);
          }
        });
  }

 private:
  int64_t BlockRows() const {
    const int64_t row_bytes = std::max<int64_t>(weights_.groups * format_.groups() * sizeof(int32_t), 1);
    return std::min(std::clamp(kBlockBytes / row_bytes, 2 * kIntegerTileRows, kBlockRows), patches_.count());
  }

  // The arrays of CappedRows follow, if the format has them.
  int32_t* Left(const RunContext& run, int64_t group, int worker) const {
    return left_.Get(run, worker) + group * left_size_ * (format_.caps_left ? 3 : 1);
  }

  void Gather(const IntegerConvOperands& operands, const RunContext& run, const Part& block, int64_t group,
              int worker) const {
    int32_t* left = Left(run, group, worker);
    uint8_t* rows = regroups_ ? gathered_.Get(run, worker) : reinterpret_cast<uint8_t*>(left);
    // What pads a row meets zeros in the panel, but would be capped if it were large.
    if (format_.caps_left && format_.depth < format_.groups() * format_.group_size()) {
      for (int64_t row = 1; row <= block.size; ++row)
        std::fill_n(left + row * format_.groups() - kLongestRun, kLongestRun, 0);
    }
    GatherPatches(patches_, operands.image,
                  {.positions = block,
                   .first_channel = group * weights_.channels,
                   .channels = weights_.channels,
                   .padding = static_cast<uint8_t>(operands.zero_point),
                   .rows = rows,
                   .stride = regroups_ ? format_.depth : format_.groups() * format_.group_size()});
    for (int64_t row = 0; regroups_ && row < block.size; ++row) {
      corrections_.Get(run, worker)[group * block_rows_ + row] =
          GroupRow(format_, rows + row * format_.depth, kUint8, operands.zero_point, left + row * format_.groups());
    }
    if (!format_.caps_left) return;
    CappedRows& capped = capped_.Get(run, worker)[group] = {left + left_size_, left + 2 * left_size_};
    CapRows(left, block.size, format_.groups(), capped);
  }

  void Multiply(const IntegerConvOperands& operands, const RunContext& run, const Part& block, int64_t group,
                int64_t column, int worker) const {
    const int64_t panel = group * CeilDiv(weights_.filters, kIntegerPanelColumns) + column / kIntegerPanelColumns;
    const int64_t filter = group * weights_.filters + column;
    const int64_t columns = std::min(kIntegerPanelColumns, weights_.filters - column);
    IntegerProduct product = {.rows = block.size,
                              // Whole tiles are stored faster.
                              .columns = RoundUp(columns, kFilterSlack),
                              .left = Left(run, group, worker),
                              .panel = weights_.levels.panel(panel),
                              .zero_point = format_.dot == Dot::kWords ? 0 : operands.zero_point,
                              .capped = format_.caps_left ? capped_.Get(run, worker) + group : nullptr,
                              .result = sums_.Get(run, worker),
                              .result_stride = kIntegerPanelColumns};
    if (!weights_.zero_points.empty()) {
      product.corrections = corrections_.Get(run, worker) + group * block_rows_;
      product.zero_points = &weights_.zero_points[filter];
    }
    MultiplyIntegers(product);
    Requantize(operands.result, block, filter, columns, product.result, product.result_stride);
  }

  const PackedFilters& weights_;
  BytePatches patches_;
  PanelFormat format_;
  bool regroups_;  // Whether the patches must be widened or summed once they are gathered.
  int64_t block_rows_, tasks_per_group_;
  BlockSchedule schedule_;
  int64_t left_size_;
  WorkerScratch<int32_t> left_;
  WorkerScratch<CappedRows> capped_;
  WorkerScratch<uint8_t> gathered_;
  WorkerScratch<Correction> corrections_;
  WorkerScratch<int32_t> sums_;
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

StatusOr<std::unique_ptr<IntegerConvMethod>> PackForPatchProduct(ByteFilters filters) {
  const LevelMatrices matrices = {.dtype = filters.dtype,
                                  .count = filters.groups,
                                  .taps = filters.taps,
                                  .channels = filters.channels,
                                  .columns = filters.filters,
                                  .tap_stride = 1,
                                  .channel_stride = filters.taps,
                                  .column_stride = filters.channels * filters.taps};
  // All channels share one scale, so that the fewer they are, the more of them reach its upper half. A shallow product
  // does not repay capping either.
  const bool may_cap = filters.image_is_rectified && filters.channels >= 32 && matrices.depth() > 64 &&
                       matrices.depth() < CappedRows::kMostGroups;
  FRIT_ASSIGN(PackedLevels levels, PackedLevels::Of(matrices, filters.levels, may_cap));
  std::vector<int32_t>& zero_points = filters.zero_points;
  const bool is_symmetric = std::ranges::count(zero_points, 0) == std::ssize(zero_points);
  zero_points.resize(is_symmetric ? 0 : zero_points.size() + kIntegerPanelColumns);
  return std::make_unique<PatchProduct>(
      PackedFilters{std::move(levels), filters.groups, filters.filters, filters.channels, std::move(zero_points)});
}

}  // namespace frit::cpu
