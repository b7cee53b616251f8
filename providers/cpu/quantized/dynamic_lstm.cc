// com.microsoft.DynamicQuantizeLSTM. Each left operand is quantised to uint8 as a whole, as in ONNX Runtime: the input
// once, and the state at every step. Both then meet their 8-bit weights in the integer GEMM.

#include <algorithm>
#include <array>
#include <optional>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/dynamic_quantize.h"
#include "providers/cpu/quantized/integer_tile.h"
#include "providers/cpu/quantized/row_product.h"
#include "providers/cpu/signal/sweep.h"
#include "src/provider/weight_store.h"

namespace frit::cpu {
namespace {

using namespace recurrent;

// Sums are dequantised in blocks, while they are still in the first-level cache.
constexpr int64_t kBlockRows = 4 * kIntegerTileRows, kBlockColumns = 2 * RowPanels::kColumns;

LevelMatrices MatricesOf(DataType dtype, const Shape& shape) {
  return {.dtype = dtype,
          .count = shape[0],
          .taps = 1,
          .channels = shape[1],
          .columns = shape[2],
          .channel_stride = shape[2],
          .column_stride = 1};
}

// W or R, in one form or in none.
struct PackedWeights {
  bool defined() const { return levels || for_rows.defined(); }
  size_t bytes() const { return levels ? levels->bytes() : for_rows.defined() ? for_rows.bytes() : 0; }

  std::optional<PackedLevels> levels;
  Tensor for_rows;  // RowPanels.
};

// The GEMMs with W, or those with R, in all directions.
class DynamicProduct {
 public:
  // Each of `tasks` has a left operand, of at most `rows` rows.
  DynamicProduct(PrepareContext& context, Operand weights, const PackedWeights& packed, int64_t tasks, int64_t rows)
      : weights_input_(weights),
        scales_input_(kPeepholes + 2 * (weights - kW) + 1),
        zero_points_input_(scales_input_ + 1),
        weights_(MatricesOf(context.input(weights).dtype, context.input(weights).shape)),
        packed_(packed),
        row_panels_{weights_.depth(), weights_.columns},
        format_(packed.levels ? packed.levels->format() : PlainFormat(weights_.depth())),
        scale_per_column_(context.input(scales_input_).rank() == 2),
        zero_point_per_column_(context.input(zero_points_input_).rank() == 2),
        padded_columns_(RoundUp(weights_.columns, RowPanels::kColumns)),
        row_words_(packed.for_rows.defined() ? SplitRow::Words(format_.depth) : format_.groups()) {
    const int64_t directions = weights_.count;
    panels_ = context.ReserveScratch(packed.defined() ? 0 : directions * weights_.panels() * format_.bytes());
    scales_ = context.ReserveScratch(directions * padded_columns_ * sizeof(float));
    zero_points_ = context.ReserveScratch(directions * padded_columns_ * sizeof(int32_t));
    is_symmetric_ = context.ReserveScratch(directions * sizeof(bool));
    // Tasks share no cache line.
    quantized_bytes_ = RoundUp(rows * format_.depth, kAlignment);
    groups_bytes_ = RoundUp(rows * row_words_ * sizeof(int32_t), kAlignment);
    left_bytes_ =
        quantized_bytes_ + groups_bytes_ + RoundUp(rows * std::max(sizeof(Correction), sizeof(SplitRow)), kAlignment);
    lefts_ = context.ReserveScratch(tasks * left_bytes_);
  }

  // Does once in a run what all of its GEMMs need.
  void ReadWeights(const RunContext& run) const {
    if (!packed_.defined()) {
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
    const int64_t blocks = CeilDiv(weights_.columns, kBlockColumns);
    const Target target = {p.direction, p.bias, p.result, weights_.columns};
    const int64_t cost = std::min(p.rows + 4, kBlockRows) * kBlockColumns * format_.depth;
    run.pool().ForRanges(CeilDiv(p.rows, kBlockRows) * blocks, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % blocks * kBlockColumns;
        MultiplyBlock(run, left, i / blocks * kBlockRows, first, std::min(kBlockColumns, weights_.columns - first),
                      target);
      }
    });
  }

  // Each task quantises the state for itself, which costs less than waiting for another.
  void Multiply(const RunContext& run, const StateProduct<float>& p) const {
    const Left left = LeftOf(run, p.task, p.state, p.rows);
    Quantize(left, 0, p.rows);
    const Target target = {p.direction, p.bias, p.sums, p.stride};
    p.ForEachPiece(RowPanels::kColumns, kBlockColumns, [&](int64_t first, int64_t count) {
      for (int64_t row = 0; row < p.rows; row += kBlockRows) MultiplyBlock(run, left, row, first, count, target);
    });
  }

 private:
  struct Left {
    const float* values;
    int64_t rows;
    DynamicQuantization quantization;
    uint8_t* quantized;
    int32_t* groups;
    // One or the other, in the same memory.
    Correction* corrections;
    SplitRow* split_rows;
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
            run.scratch<Correction>(start + quantized_bytes_ + groups_bytes_),
            run.scratch<SplitRow>(start + quantized_bytes_ + groups_bytes_)};
  }

  void Quantize(const Left& left, int64_t begin, int64_t end) const {
    const int64_t depth = format_.depth;
    left.quantization.Apply(left.values + begin * depth, (end - begin) * depth, left.quantized + begin * depth);
    for (int64_t row = begin; row < end; ++row) {
      const uint8_t* levels = left.quantized + row * depth;
      int32_t* groups = left.groups + row * row_words_;
      if (packed_.for_rows.defined()) {
        left.split_rows[row] = SplitRow::Of(levels, depth, left.quantization.zero_point, groups);
      } else {
        left.corrections[row] = GroupRow(format_, levels, kUint8, left.quantization.zero_point, groups);
      }
    }
  }

  struct Block {
    int64_t direction, row, rows, column, columns;
    const int32_t* zero_points;
    int32_t* sums;  // [rows, kBlockColumns]
  };

  void MultiplyTiles(const RunContext& run, const Left& left, const Block& block) const {
    const int64_t first = block.direction * weights_.panels() + block.column / kIntegerPanelColumns;
    const Correction* corrections = left.corrections + block.row;
    IntegerProduct product = {
        .rows = block.rows,
        .columns = kIntegerPanelColumns,
        .left = left.groups + block.row * row_words_,
        .panel = packed_.levels ? packed_.levels->panel(first)
                                : IntegerPanel{format_, run.scratch<int8_t>(panels_) + first * format_.bytes()},
        .zero_point = corrections->zero_point,
        .corrections = run.scratch<bool>(is_symmetric_)[block.direction] ? nullptr : corrections,
        .result_stride = kBlockColumns,
        .is_cached = weights_input_ == kR};
    const int64_t panel_bytes = format_.bytes();
    for (int64_t c = 0; c < block.columns; c += kIntegerPanelColumns, product.panel.levels += panel_bytes) {
      product.zero_points = block.zero_points + c;
      product.result = block.sums + c;
      MultiplyIntegers(product);
    }
  }

  void MultiplyRows(const Left& left, const Block& block) const {
    const uint8_t* matrix = packed_.for_rows.data<uint8_t>() + block.direction * row_panels_.matrix_bytes();
    for (int64_t c = 0; c < block.columns; c += RowPanels::kColumns) {
      const uint8_t* panel = matrix + (block.column + c) / RowPanels::kColumns * row_panels_.panel_bytes();
      for (int64_t r = 0; r < block.rows; ++r)
        MultiplyRow(left.split_rows[block.row + r], panel, block.zero_points + c, block.sums + r * kBlockColumns + c);
    }
  }

  void MultiplyBlock(const RunContext& run, const Left& left, int64_t row, int64_t column, int64_t columns,
                     const Target& target) const {
    const int64_t rows = std::min(kBlockRows, left.rows - row), own = target.direction * padded_columns_ + column;
    alignas(kAlignment) int32_t sums[kBlockRows * kBlockColumns];
    const Block block = {target.direction, row, rows, column, columns, run.scratch<int32_t>(zero_points_) + own, sums};
    packed_.for_rows.defined() ? MultiplyRows(left, block) : MultiplyTiles(run, left, block);
    for (int64_t r = 0; r < rows; ++r) {
      DequantizeSums(sums + r * kBlockColumns, columns, left.quantization.scale, run.scratch<float>(scales_) + own,
                     target.bias != nullptr ? target.bias + column : nullptr,
                     target.result + (row + r) * target.stride + column);
    }
  }

  size_t weights_input_, scales_input_, zero_points_input_;
  LevelMatrices weights_;
  const PackedWeights& packed_;
  RowPanels row_panels_;
  PanelFormat format_;
  bool scale_per_column_, zero_point_per_column_;
  int64_t padded_columns_, row_words_;
  // In scratch memory, each with a share for every direction.
  size_t panels_ = 0, scales_ = 0, zero_points_ = 0, is_symmetric_ = 0;
  size_t lefts_ = 0;
  int64_t left_bytes_ = 0, quantized_bytes_ = 0, groups_bytes_ = 0;
};

class DynamicLstmKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    auto kernel = std::make_unique<DynamicLstmKernel>();
    FRIT_ASSIGN(kernel->layer_, Layer::Read(Cell::kLstm, node.attributes));
    for (const Operand input : {kW, kR}) {
      const Tensor* weights = node.input(input)->constant();
      if (weights == nullptr || weights->rank() != 3 || weights->count() == 0) continue;
      PackedWeights& packed = kernel->packed_[input];
      if (input == kR && PrefersRowProduct()) {
        FRIT_ASSIGN(packed.for_rows, PackForRows(*weights, store));
        continue;
      }
      FRIT_ASSIGN(packed.levels, PackedLevels::Of(store, MatricesOf(weights->dtype(), weights->shape()), *weights,
                                                  /*zero_points=*/nullptr, /*may_cap=*/false));
    }
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input < packed_.size() && packed_[input].defined(); }
  size_t packed_bytes() const override { return packed_[kW].bytes() + packed_[kR].bytes(); }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const Shape& x = context.input(kX).shape;
    const Sweeps<float>::Weights weights = {
        .hidden = context.input(kR).shape[1], .element_bytes = 1, .couple_rows = true};
    FRIT_ASSIGN(const auto sweeps, Sweeps<float>::Prepare(context, layer_, weights));
    const DynamicProduct of_input(context, kW, packed_[kW], 1, x[0] * x[1]);
    const DynamicProduct of_state(context, kR, packed_[kR], sweeps.tasks(), x[layer_.batch_first ? 0 : 1]);
    return [=](const RunContext& run) {
      of_input.ReadWeights(run);
      of_state.ReadWeights(run);
      return sweeps.Run(
          run, [&](const InputProduct<float>& p) { of_input.Multiply(run, p); },
          [&](const StateProduct<float>& p) { of_state.Multiply(run, p); });
    };
  }

 private:
  static StatusOr<Tensor> PackForRows(const Tensor& weights, WeightStore& store) {
    const Shape& shape = weights.shape();
    return store.Pack({&weights}, StrCat("row panels ", weights.dtype(), ToString(shape)), [&]() -> StatusOr<Tensor> {
      const RowPanels panels = {shape[1], shape[2]};
      FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kUint8, {shape[0] * panels.matrix_bytes()}));
      panels.Pack(weights.dtype(), weights.data<uint8_t>(), shape[0], packed.mutable_data<uint8_t>());
      return packed;
    });
  }

  Layer layer_;
  std::array<PackedWeights, kR + 1> packed_;  // By input.
};

}  // namespace

void AddDynamicLstm(KernelTable& table) {
  table.AddFactory("com.microsoft.DynamicQuantizeLSTM", kFloat32, DynamicLstmKernel::Create);
}

}  // namespace frit::cpu
