// com.microsoft.DynamicQuantizeLSTM. Each left operand is quantised to uint8 as a whole, as in ONNX Runtime: the input
// once, and the state at every step. Both then meet their 8-bit weights in the integer GEMM.

#include <algorithm>
#include <array>
#include <optional>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/dynamic_quantize.h"
#include "providers/cpu/quantized/integer_tile.h"
#include "providers/cpu/signal/sweep.h"

namespace frit::cpu {
namespace {

using namespace recurrent;

// Rows are dequantised in blocks, while their sums are still in the cache.
constexpr int64_t kBlockRows = 4 * kIntegerTileRows;

LevelMatrices MatricesOf(DataType dtype, const Shape& shape) {
  return {.dtype = dtype,
          .count = shape[0],
          .taps = 1,
          .channels = shape[1],
          .columns = shape[2],
          .channel_stride = shape[2],
          .column_stride = 1};
}

// The GEMMs with W, or those with R, in all directions.
class DynamicProduct {
 public:
  // `packed` is null if the weights are not constant. A GEMM has at most `rows` rows.
  DynamicProduct(PrepareContext& context, Operand weights, const PackedLevels* packed, int64_t rows)
      : weights_input_(weights),
        scales_input_(kPeepholes + 2 * (weights - kW) + 1),
        zero_points_input_(scales_input_ + 1),
        weights_(MatricesOf(context.input(weights).dtype, context.input(weights).shape)),
        packed_(packed),
        format_(packed != nullptr ? packed->format() : PlainFormat(weights_.depth())),
        scale_per_column_(context.input(scales_input_).rank() == 2),
        zero_point_per_column_(context.input(zero_points_input_).rank() == 2),
        most_rows_(rows),
        block_rows_(std::min(rows, kBlockRows)),
        padded_columns_(weights_.panels() * kIntegerPanelColumns) {
    const int64_t directions = weights_.count;
    panels_ = context.ReserveScratch(packed != nullptr ? 0 : directions * weights_.panels() * format_.bytes());
    scales_ = context.ReserveScratch(directions * padded_columns_ * sizeof(float));
    zero_points_ = context.ReserveScratch(directions * padded_columns_ * sizeof(int32_t));
    is_symmetric_ = context.ReserveScratch(directions * sizeof(bool));
    quantized_ = context.ReserveScratch(directions * rows * format_.depth);
    groups_ = context.ReserveScratch(directions * rows * format_.groups() * sizeof(int32_t));
    corrections_ = context.ReserveScratch(directions * rows * sizeof(Correction));
    sums_ = context.ReserveScratch(directions * block_rows_ * padded_columns_ * sizeof(int32_t));
  }

  // Does once in a run what all of its GEMMs need.
  void ReadWeights(const RunContext& run) const {
    if (packed_ == nullptr) {
      PackPanels(weights_, format_, run.input<uint8_t>(weights_input_), 0, weights_.count * weights_.panels(),
                 run.scratch<int8_t>(panels_));
    }
    for (int64_t direction = 0; direction < weights_.count; ++direction) {
      float* scales = run.scratch<float>(scales_) + direction * padded_columns_;
      int32_t* zero_points = run.scratch<int32_t>(zero_points_) + direction * padded_columns_;
      for (int64_t c = 0; c < weights_.columns; ++c) {
        const int64_t own = direction * weights_.columns + c;
        scales[c] = run.input<float>(scales_input_)[scale_per_column_ ? own : direction];
        zero_points[c] = SignedLevel(run.input<uint8_t>(zero_points_input_)[zero_point_per_column_ ? own : direction],
                                     weights_.dtype);
      }
      std::fill(zero_points + weights_.columns, zero_points + padded_columns_, 0);
      run.scratch<bool>(is_symmetric_)[direction] =
          std::count(zero_points, zero_points + padded_columns_, 0) == padded_columns_;
    }
  }

  void Multiply(const RunContext& run, const Projection<float>& p) const {
    const int64_t depth = format_.depth, first_row = p.direction * most_rows_;
    const auto quantization = DynamicQuantization::Of(p.left, p.rows * depth);
    run.pool().ForRanges(p.rows, 12 * depth + 1, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        uint8_t* quantized = run.scratch<uint8_t>(quantized_) + (first_row + row) * depth;
        quantization.Apply(p.left + row * depth, depth, quantized);
        run.scratch<Correction>(corrections_)[first_row + row] =
            GroupRow(format_, quantized, kUint8, quantization.zero_point,
                     run.scratch<int32_t>(groups_) + (first_row + row) * format_.groups());
      }
    });
    run.pool().ForRanges(weights_.panels(), (p.rows + 4) * format_.bytes(),
                         [&](int64_t begin, int64_t end, int /*worker*/) {
                           for (int64_t row = 0; row < p.rows; row += kBlockRows) {
                             MultiplyBlock(run, p, quantization.scale, row, begin, end);
                           }
                         });
  }

 private:
  IntegerPanel PanelAt(const RunContext& run, int64_t index) const {
    if (packed_ != nullptr) return packed_->panel(index);
    return {format_, run.scratch<int8_t>(panels_) + index * format_.bytes()};
  }

  // The rows of the block that starts at `row`, times the panels [begin, end).
  void MultiplyBlock(const RunContext& run, const Projection<float>& p, float scale, int64_t row, int64_t begin,
                     int64_t end) const {
    const int64_t rows = std::min(kBlockRows, p.rows - row);
    const int64_t first = begin * kIntegerPanelColumns, last = std::min(end * kIntegerPanelColumns, weights_.columns);
    const int64_t left_row = p.direction * most_rows_ + row;
    const Correction* corrections = run.scratch<Correction>(corrections_) + left_row;
    const int32_t* zero_points = run.scratch<int32_t>(zero_points_) + p.direction * padded_columns_;
    int32_t* sums = run.scratch<int32_t>(sums_) + p.direction * block_rows_ * padded_columns_;
    IntegerProduct product = {.rows = rows,
                              .columns = kIntegerPanelColumns,
                              .left = run.scratch<int32_t>(groups_) + left_row * format_.groups(),
                              .panel = PanelAt(run, p.direction * weights_.panels()),
                              .zero_point = corrections->zero_point,
                              .corrections = run.scratch<bool>(is_symmetric_)[p.direction] ? nullptr : corrections,
                              .result_stride = padded_columns_,
                              .is_cached = p.step > 0};
    const int8_t* levels = product.panel.levels;
    const int64_t panel_bytes = format_.bytes();
    for (int64_t i = begin; i < end; ++i) {
      // Every other step runs backwards, to start on the weights that the last one left in the cache.
      const int64_t panel = p.step % 2 == 0 ? i : begin + end - 1 - i;
      product.panel.levels = levels + panel * panel_bytes;
      product.zero_points = zero_points + panel * kIntegerPanelColumns;
      product.result = sums + panel * kIntegerPanelColumns;
      MultiplyIntegers(product);
    }
    const float* scales = run.scratch<float>(scales_) + p.direction * padded_columns_;
    for (int64_t r = 0; r < rows; ++r) {
      DequantizeSums(sums + r * padded_columns_ + first, last - first, scale, scales + first,
                     p.bias != nullptr ? p.bias + first : nullptr, p.result + (row + r) * weights_.columns + first);
    }
  }

  size_t weights_input_, scales_input_, zero_points_input_;
  LevelMatrices weights_;
  const PackedLevels* packed_;
  PanelFormat format_;
  bool scale_per_column_, zero_point_per_column_;
  int64_t most_rows_, block_rows_, padded_columns_;
  // In scratch memory, each with a share for every direction.
  size_t panels_ = 0, scales_ = 0, zero_points_ = 0, is_symmetric_ = 0;
  size_t quantized_ = 0, groups_ = 0, corrections_ = 0, sums_ = 0;
};

class DynamicLstmKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    auto kernel = std::make_unique<DynamicLstmKernel>();
    FRIT_ASSIGN(kernel->layer_, Layer::Read(Cell::kLstm, node.attributes));
    for (const Operand input : {kW, kR}) {
      const Tensor* weights = node.input(input)->constant();
      if (weights == nullptr || weights->rank() != 3 || weights->count() == 0) continue;
      FRIT_ASSIGN(kernel->packed_[input], PackedLevels::Of(MatricesOf(weights->dtype(), weights->shape()),
                                                           weights->data<uint8_t>(), /*may_cap=*/false));
    }
    return kernel;
  }

  bool HasPacked(size_t input) const override { return Packed(input) != nullptr; }
  size_t packed_bytes() const override {
    size_t bytes = 0;
    for (const std::optional<PackedLevels>& weights : packed_) bytes += weights ? weights->bytes() : 0;
    return bytes;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const Shape& x = context.input(kX).shape;
    FRIT_ASSIGN(const auto sweeps, Sweeps<float>::Prepare(context, layer_, context.input(kR).shape[1]));
    const DynamicProduct of_input(context, kW, Packed(kW), x[0] * x[1]);
    const DynamicProduct of_state(context, kR, Packed(kR), x[layer_.batch_first ? 0 : 1]);
    return [=](const RunContext& run) {
      of_input.ReadWeights(run);
      of_state.ReadWeights(run);
      return sweeps.Run(
          run, [&](const Projection<float>& p) { (p.matrix == kInputWeights ? of_input : of_state).Multiply(run, p); });
    };
  }

 private:
  const PackedLevels* Packed(size_t input) const {
    if (input >= packed_.size()) return nullptr;
    const std::optional<PackedLevels>& weights = packed_[input];
    return weights ? &*weights : nullptr;
  }

  Layer layer_;
  std::array<std::optional<PackedLevels>, kR + 1> packed_;  // By input.
};

}  // namespace

void AddDynamicLstm(KernelTable& table) {
  table.AddFactory("com.microsoft.DynamicQuantizeLSTM", kFloat32, DynamicLstmKernel::Create);
}

}  // namespace frit::cpu
