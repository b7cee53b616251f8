// MatMulInteger in its full generality. The left operand is grouped in each run; a constant right one is packed once.

#include <algorithm>
#include <optional>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/conv_method.h"
#include "providers/cpu/quantized/integer_tile.h"
#include "src/base/broadcast_offset.h"

namespace frit::cpu {
namespace {

enum IntegerInput : uint8_t { kLeft, kRight, kLeftZero, kRightZero };

// The rows of one task stay in the second-level cache while its neighbours walk across the panels.
constexpr int64_t kTaskRows = 11 * kIntegerTileRows;

uint8_t ZeroPointAt(const uint8_t* bytes, int64_t index) { return bytes != nullptr ? bytes[index] : 0; }

Shape BatchOf(const Shape& right) { return {right.begin(), right.end() - std::min<size_t>(right.size(), 2)}; }

LevelMatrices MatricesOf(DataType dtype, const Shape& right) {
  const Shape batch = BatchOf(right);
  const int64_t columns = right.size() == 1 ? 1 : right.back();
  return {.dtype = dtype,
          .count = ElementCount(batch),
          .taps = 1,
          .channels = right[batch.size()],
          .columns = columns,
          .channel_stride = columns,
          .column_stride = 1};
}

class IntegerStep {
 public:
  IntegerStep(PrepareContext& context, const PackedLevels* packed)
      : right_(MatricesOf(context.input(kRight).dtype, context.input(kRight).shape)),
        packed_(packed),
        format_(packed != nullptr ? packed->format() : PlainFormat(right_.depth())),
        left_type_(context.input(kLeft).dtype),
        left_rows_(context.input(kLeft).shape.begin(), context.input(kLeft).shape.end() - 1),
        right_batch_(BatchOf(context.input(kRight).shape)) {
    // With a single right matrix, all the left ones are one tall matrix.
    if (right_.count > 1) {
      const Shape left_batch(left_rows_.begin(), left_rows_.end() - (left_rows_.empty() ? 0 : 1));
      const size_t rank = std::max(left_batch.size(), right_batch_.size());
      batch_.assign(context.output(0).shape.begin(), context.output(0).shape.begin() + rank);
      left_strides_ = BroadcastStrides(left_batch, rank);
      right_strides_ = BroadcastStrides(right_batch_, rank);
    }
    rows_ = context.output(0).count() / ElementCount(batch_) / right_.columns;

    Shape left_zero = context.has_input(kLeftZero) ? context.input(kLeftZero).shape : Shape();
    if (left_zero.size() > 1 || ElementCount(left_zero) == 1)
      left_zero.resize(std::max<size_t>(left_zero.size(), 1) - 1);
    left_zero_strides_ = BroadcastStrides(left_zero, left_rows_.size());
    rows_differ_ = ElementCount(left_zero) > 1;
    const Shape right_zero = context.has_input(kRightZero) ? context.input(kRightZero).shape : Shape();
    right_zero_strides_ = BroadcastStrides(right_zero, right_batch_.size() + 2);

    groups_ = context.ReserveScratch(ElementCount(left_rows_) * format_.groups() * sizeof(int32_t));
    corrections_ = context.ReserveScratch(ElementCount(left_rows_) * sizeof(Correction));
    panels_ = context.ReserveScratch(packed != nullptr ? 0 : right_.count * right_.panels() * format_.bytes());
  }

  Status operator()(const RunContext& run) const {
    if (packed_ == nullptr) {
      run.pool().ForRanges(
          right_.count * right_.panels(), 8 * format_.bytes() + 1, [&](int64_t begin, int64_t end, int) {
            PackPanels(right_, format_, run.input<uint8_t>(kRight), begin, end, run.scratch<int8_t>(panels_));
          });
    }
    run.pool().ForRanges(ElementCount(left_rows_), 4 * format_.depth + 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) Group(run, row);
    });
    const int64_t tasks = ElementCount(batch_) * CeilDiv(rows_, kTaskRows) * right_.panels();
    const int64_t cost = (std::min(rows_, kTaskRows) + 4) * format_.bytes() + 1;
    run.pool().ForRanges(tasks, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t task = begin; task < end; ++task) Multiply(run, task);
    });
    return OkStatus();
  }

 private:
  void Group(const RunContext& run, int64_t row) const {
    const uint8_t zero_point =
        ZeroPointAt(run.input<uint8_t>(kLeftZero), BroadcastOffset(row, left_rows_, left_zero_strides_));
    // The elements that pad the last groups meet zeros in the panel.
    run.scratch<Correction>(corrections_)[row] =
        GroupRow(format_, run.input<uint8_t>(kLeft) + row * format_.depth, left_type_,
                 UnsignedLevel(zero_point, left_type_), run.scratch<int32_t>(groups_) + row * format_.groups());
  }

  IntegerPanel PanelAt(const RunContext& run, int64_t index) const {
    if (packed_ != nullptr) return packed_->panel(index);
    return {format_, run.scratch<int8_t>(panels_) + index * format_.bytes()};
  }

  void Multiply(const RunContext& run, int64_t task) const {
    const int64_t row_blocks = CeilDiv(rows_, kTaskRows);
    const int64_t panel = task % right_.panels();
    const int64_t row = task / right_.panels() % row_blocks * kTaskRows;
    const int64_t index = task / right_.panels() / row_blocks;
    const int64_t left_row = BroadcastOffset(index, batch_, left_strides_) * rows_ + row;
    const int64_t matrix = BroadcastOffset(index, batch_, right_strides_);
    const int64_t column = panel * kIntegerPanelColumns;
    const int64_t columns = std::min(kIntegerPanelColumns, right_.columns - column);

    std::array<int32_t, kIntegerPanelColumns> zero_points{};
    const int64_t first_zero = BroadcastOffset(matrix, right_batch_, right_zero_strides_);
    for (int64_t c = 0; c < columns; ++c) {
      const int64_t offset = first_zero + (column + c) * right_zero_strides_.back();
      zero_points[c] = SignedLevel(ZeroPointAt(run.input<uint8_t>(kRightZero), offset), right_.dtype);
    }
    const Correction* corrections = run.scratch<Correction>(corrections_) + left_row;
    const bool corrects_rows = rows_differ_ || std::ranges::count(zero_points, 0) != kIntegerPanelColumns;
    const int64_t rows = std::min(kTaskRows, rows_ - row);
    int32_t* result = run.output<int32_t>(0) + (index * rows_ + row) * right_.columns + column;
    const bool is_whole = columns == kIntegerPanelColumns;
    int32_t edge[kTaskRows][kIntegerPanelColumns];
    MultiplyIntegers({.rows = rows,
                      .columns = columns,
                      .left = run.scratch<int32_t>(groups_) + left_row * format_.groups(),
                      .panel = PanelAt(run, matrix * right_.panels() + panel),
                      .zero_point = corrections->zero_point,
                      .corrections = corrects_rows ? corrections : nullptr,
                      .zero_points = zero_points.data(),
                      .result = is_whole ? result : edge[0],
                      .result_stride = is_whole ? right_.columns : kIntegerPanelColumns});
    for (int64_t r = 0; !is_whole && r < rows; ++r) std::copy_n(edge[r], columns, result + r * right_.columns);
  }

  LevelMatrices right_;
  const PackedLevels* packed_;
  PanelFormat format_;
  DataType left_type_;
  bool rows_differ_ = false;  // In their zero points.
  Shape left_rows_;           // All of the left operand's axes but the last.
  Shape right_batch_, batch_, left_strides_, right_strides_;
  Shape left_zero_strides_, right_zero_strides_;
  int64_t rows_ = 0;  // Of each product in the batch.
  size_t groups_ = 0, corrections_ = 0, panels_ = 0;
};

class IntegerKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    if (MultipliesByFilters(node)) return CreateIntegerConv(node, store);
    auto kernel = std::make_unique<IntegerKernel>();
    const Tensor* weight = node.input(kRight)->constant();
    if (weight != nullptr && weight->rank() > 0 && weight->count() > 0) {
      FRIT_ASSIGN(kernel->packed_, PackedLevels::Of(store, MatricesOf(weight->dtype(), weight->shape()), *weight,
                                                    nullptr, /*may_cap=*/false));
    }
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input == kRight && packed_; }
  size_t packed_bytes() const override { return packed_ ? packed_->bytes() : 0; }
  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return IntegerStep(context, packed_ ? &*packed_ : nullptr);
  }

 private:
  std::optional<PackedLevels> packed_;
};

}  // namespace

void AddIntegerProduct(KernelTable& table) { table.AddFactory("MatMulInteger", kInt8 | kUint8, IntegerKernel::Create); }

}  // namespace frit::cpu
