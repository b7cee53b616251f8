// RNN, GRU and LSTM with weights in floating point.

#include <algorithm>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/product/product.h"
#include "providers/cpu/signal/sweep.h"

namespace frit::cpu {
namespace {

using namespace recurrent;

constexpr int kMatrices = 3;

Operand OperandOf(Matrix matrix) { return matrix == kInputWeights ? kW : kR; }

class RecurrentKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    auto kernel = std::make_unique<RecurrentKernel>();
    const Cell cell = node.is("LSTM") ? Cell::kLstm : node.is("GRU") ? Cell::kGru : Cell::kRnn;
    FRIT_ASSIGN(kernel->layer_, Layer::Read(cell, node.attributes));
    const int64_t directions = kernel->layer_.directions;

    // The shape rule has not yet seen a node with an operand of unknown rank.
    const auto packable = [&](const Tensor* weights) {
      return weights != nullptr && weights->dtype() == kFloat32 && weights->rank() == 3 &&
             weights->shape()[0] == directions;
    };
    if (!packable(node.input(kW)->constant()) || !packable(node.input(kR)->constant())) return kernel;
    for (int64_t index = 0; index < directions * kMatrices; ++index) {
      const auto matrix = static_cast<Matrix>(index % kMatrices);
      const Tensor& weights = *node.input(OperandOf(matrix))->constant();
      FRIT_ASSIGN(kernel->packed_.emplace_back(),
                  PackedMatrix::Pack(kernel->View<float>(matrix, index / kMatrices, weights.shape(), weights.data())));
    }
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return context.input(kX).dtype == kFloat32 ? PrepareFloats(context) : PrepareDoubles(context);
  }

  bool HasPacked(size_t input) const override { return !packed_.empty() && (input == kW || input == kR); }
  size_t packed_bytes() const override {
    size_t bytes = 0;
    for (const PackedMatrix& matrix : packed_) bytes += matrix.bytes();
    return bytes;
  }

 private:
  // `shape` and `data` are those of the operand that holds the matrix.
  template <class T>
  MatrixView View(Matrix matrix, int64_t direction, const Shape& shape, const void* data) const {
    const int64_t early = matrix != kInputWeights && layer_.resets_first ? shape[1] / 3 * 2 : shape[1];
    const int64_t first = direction * shape[1] + (matrix == kLateStateWeights ? early : 0);
    return {.data = static_cast<const std::byte*>(data) + first * shape[2] * sizeof(T),
            .depth = shape[2],
            .columns = matrix == kLateStateWeights ? shape[1] - early : early,
            .stride = shape[2],
            .transposed = true};
  }

  StatusOr<Step> PrepareFloats(PrepareContext& context) const {
    const Shape w = context.input(kW).shape, r = context.input(kR).shape;
    FRIT_ASSIGN(const auto sweeps, Sweeps<float>::Prepare(context, layer_, r[2]));
    const size_t repacking =
        packed_.empty() ? RoundUp(ProductScratchBytes(std::max(w[2], r[2]), context.threads()), kAlignment) : 0;
    const size_t scratch = context.ReserveScratch(layer_.directions * repacking);
    return [=, this](const RunContext& run) {
      return sweeps.Run(run, [&](const Projection<float>& p) {
        const Shape& shape = p.matrix == kInputWeights ? w : r;
        const Product product = {p.rows, p.left, shape[2], p.result, shape[1], {.bias = p.bias}};
        if (!packed_.empty()) return Multiply(product, packed_[p.direction * kMatrices + p.matrix], run.pool());
        const auto describe = [&](int64_t /*index*/, Product& each, MatrixView& right) {
          each = product;
          right = View<float>(p.matrix, p.direction, shape, run.input(OperandOf(p.matrix)));
        };
        MultiplyEach(1, describe, run.scratch<float>(scratch + p.direction * repacking), run.pool());
      });
    };
  }

  StatusOr<Step> PrepareDoubles(PrepareContext& context) const {
    const Shape w = context.input(kW).shape, r = context.input(kR).shape;
    FRIT_ASSIGN(const auto sweeps, Sweeps<double>::Prepare(context, layer_, r[2]));
    return [=, this](const RunContext& run) {
      return sweeps.Run(run, [&](const Projection<double>& p) {
        const MatrixView right =
            View<double>(p.matrix, p.direction, p.matrix == kInputWeights ? w : r, run.input(OperandOf(p.matrix)));
        for (int64_t row = 0; row < p.rows; ++row) {
          const double* left = p.left + row * right.depth;
          for (int64_t i = 0; i < right.columns; ++i) {
            const double* weights = static_cast<const double*>(right.data) + i * right.depth;
            p.result[row * r[1] + i] =
                std::inner_product(left, left + right.depth, weights, p.bias != nullptr ? p.bias[i] : 0);
          }
        }
      });
    };
  }

  Layer layer_;
  std::vector<PackedMatrix> packed_;  // By direction and Matrix. Empty unless the weights are float32 constants.
};

}  // namespace

void AddRecurrent(KernelTable& table) {
  for (const char* op : {"RNN", "GRU", "LSTM"}) table.AddFactory(op, kFloat32 | kFloat64, RecurrentKernel::Create);
}

}  // namespace frit::cpu
