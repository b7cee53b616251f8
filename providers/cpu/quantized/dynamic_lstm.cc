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
  // `packed` is null if the weights are not constant. Each of `tasks` has a left operand, of at most `rows` rows.
  DynamicProduct(PrepareContext& context, Operand weights, const PackedLevels* packed, int64_t tasks, int64_t rows)
      : weights_input_(weights),
        scales_input_(kPeepholes + 2 * (weights - kW) + 1),
        zero_points_input_(scales_input_ + 1),
        weights_(MatricesOf(context.input(weights).dtype, context.input(weights).shape)),
        packed_(packed),
        format_(packed != nullptr ? packed->format() : PlainFormat(weights_.depth())),
        scale_per_column_(context.input(scales_input_).rank() == 2),
        zero_point_per_column_(context.input(zero_points_input_).rank() == 2),
        padded_columns_(weights_.panels() * kIntegerPanelColumns) {
    const int64_t directions = weights_.count;
    panels_ = context.ReserveScratch(packed != nullptr ? 0 : directions * weights_.panels() * format_.bytes());
    scales_ = context.ReserveScratch(directions * padded_columns_ * sizeof(float));
    zero_points_ = context.ReserveScratch(directions * padded_columns_ * sizeof(int32_t));
    is_symmetric_ = context.ReserveScratch(directions * sizeof(bool));
    // Tasks share no cache line.
    quantized_bytes_ = RoundUp(rows * format_.depth, kAlignment);
    groups_bytes_ = RoundUp(rows * format_.groups() * sizeof(int32_t), kAlignment);
    left_bytes_ = quantized_bytes_ + groups_bytes_ + RoundUp(rows * sizeof(Correction), kAlignment);
    lefts_ = context.ReserveScratch(tasks * left_bytes_);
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

  void Multiply(const RunContext& run, const InputProduct<float>& p) const {
    const Left left = LeftOf(run, 0, p.x, p.rows);
    run.pool().ForRanges(p.rows, 12 * format_.depth + 1,
                         [&](int64_t begin, int64_t end, int /*worker*/) { Quantize(left, begin, end); });
    const int64_t panels = weights_.panels();
    const Target target = {p.direction, p.bias, p.result, weights_.columns};
    run.pool().ForRanges(CeilDiv(p.rows, kBlockRows) * panels, std::min(p.rows + 4, kBlockRows) * format_.bytes(),
                         [&](int64_t begin, int64_t end, int /*worker*/) {
                           for (int64_t i = begin; i < end; ++i)
                             MultiplyBlock(run, left, i / panels * kBlockRows, i % panels, target);
                         });
  }

  // Each task quantises the state for itself, which costs less than waiting for another.
  void Multiply(const RunContext& run, const StateProduct<float>& p) const {
    const Left left = LeftOf(run, p.task, p.state, p.rows);
    Quantize(left, 0, p.rows);
    const Target target = {p.direction, p.bias, p.sums, p.stride};
    p.ForEachPiece(kIntegerPanelColumns, kIntegerPanelColumns, [&](int64_t first, int64_t /*count*/) {
      for (int64_t row = 0; row < p.rows; row += kBlockRows)
        MultiplyBlock(run, left, row, first / kIntegerPanelColumns, target);
    });
  }

 private:
  struct Left {
    const float* values;
    int64_t rows;
    DynamicQuantization quantization;
    uint8_t* quantized;
    int32_t* groups;
    Correction* corrections;
  };

  struct Target {
    int64_t direction;
    const float* bias;
    float* result;
    int64_t stride;
  };

  Left LeftOf(const RunContext& run, int64_t task, const float* values, int64_t rows) const {
    const size_t start = lefts_ + task * left_bytes_;
    return {values,
            rows,
            DynamicQuantization::Of(values, rows * format_.depth),
            run.scratch<uint8_t>(start),
            run.scratch<int32_t>(start + quantized_bytes_),
            run.scratch<Correction>(start + quantized_bytes_ + groups_bytes_)};
  }

  void Quantize(const Left& left, int64_t begin, int64_t end) const {
    const int64_t depth = format_.depth;
    left.quantization.Apply(left.values + begin * depth, (end - begin) * depth, left.quantized + begin * depth);
    for (int64_t row = begin; row < end; ++row) {
      left.corrections[row] = GroupRow(format_, left.quantized + row * depth, kUint8, left.quantization.zero_point,
                                       left.groups + row * format_.groups());
    }
  }

  IntegerPanel PanelAt(const RunContext& run, int64_t index) const {
    if (packed_ != nullptr) return packed_->panel(index);
    return {format_, run.scratch<int8_t>(panels_) + index * format_.bytes()};
  }

  // The rows of the block that starts at `row`, times one panel.
  void MultiplyBlock(const RunContext& run, const Left& left, int64_t row, int64_t panel, const Target& target) const {
    const int64_t rows = std::min(kBlockRows, left.rows - row);
    const int64_t first = panel * kIntegerPanelColumns, own = target.direction * padded_columns_ + first;
    const Correction* corrections = left.corrections + row;
    alignas(kAlignment) int32_t sums[kBlockRows * kIntegerPanelColumns];
    MultiplyIntegers({.rows = rows,
                      .columns = kIntegerPanelColumns,
                      .left = left.groups + row * format_.groups(),
                      .panel = PanelAt(run, target.direction * weights_.panels() + panel),
                      .zero_point = corrections->zero_point,
                      .corrections = run.scratch<bool>(is_symmetric_)[target.direction] ? nullptr : corrections,
                      .zero_points = run.scratch<int32_t>(zero_points_) + own,
                      .result = sums,
                      .result_stride = kIntegerPanelColumns,
                      .is_cached = weights_input_ == kR});
    for (int64_t r = 0; r < rows; ++r) {
      DequantizeSums(sums + r * kIntegerPanelColumns, std::min(kIntegerPanelColumns, weights_.columns - first),
                     left.quantization.scale, run.scratch<float>(scales_) + own,
                     target.bias != nullptr ? target.bias + first : nullptr,
                     target.result + (row + r) * target.stride + first);
    }
  }

  size_t weights_input_, scales_input_, zero_points_input_;
  LevelMatrices weights_;
  const PackedLevels* packed_;
  PanelFormat format_;
  bool scale_per_column_, zero_point_per_column_;
  int64_t padded_columns_;
  // In scratch memory, each with a share for every direction.
  size_t panels_ = 0, scales_ = 0, zero_points_ = 0, is_symmetric_ = 0;
  size_t lefts_ = 0, left_bytes_ = 0, quantized_bytes_ = 0, groups_bytes_ = 0;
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
    const Sweeps<float>::Weights weights = {
        .hidden = context.input(kR).shape[1], .element_bytes = 2, .couple_rows = true};
    FRIT_ASSIGN(const auto sweeps, Sweeps<float>::Prepare(context, layer_, weights));
    const DynamicProduct of_input(context, kW, Packed(kW), 1, x[0] * x[1]);
    const DynamicProduct of_state(context, kR, Packed(kR), sweeps.tasks(), x[layer_.batch_first ? 0 : 1]);
    return [=](const RunContext& run) {
      of_input.ReadWeights(run);
      of_state.ReadWeights(run);
      return sweeps.Run(
          run, [&](const InputProduct<float>& p) { of_input.Multiply(run, p); },
          [&](const StateProduct<float>& p) { of_state.Multiply(run, p); });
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
