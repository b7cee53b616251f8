// RNN, GRU and LSTM with weights in floating point.

#include <algorithm>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/signal/state_product.h"
#include "src/provider/weight_store.h"

namespace frit::cpu {
namespace {

using namespace recurrent;

template <class T>
MatrixView ViewOf(const Layer& layer, Matrix matrix, int64_t direction, const Shape& shape, const void* data) {
  const int64_t early = matrix != kInputWeights && layer.resets_first ? shape[1] / 3 * 2 : shape[1];
  const int64_t first = direction * shape[1] + (matrix == kLateStateWeights ? early : 0);
  return {.data = static_cast<const std::byte*>(data) + first * shape[2] * sizeof(T),
          .depth = shape[2],
          .columns = matrix == kLateStateWeights ? shape[1] - early : early,
          .stride = shape[2],
          .transposed = true};
}

// R as one array of floats: for each direction, the panels of kStateWeights and then those of kLateStateWeights.
class StatePanels {
 public:
  StatePanels(const Layer& layer, const Shape& r) : layer_(layer), shape_(r) {
    const int64_t late = layer.resets_first ? r[1] - r[1] / 3 * 2 : 0;
    early_size_ = StatePanelsSize(r[2], r[1] - late);
    direction_size_ = early_size_ + StatePanelsSize(r[2], late);
  }

  int64_t size() const { return layer_.directions * direction_size_; }

  void Pack(const void* r, float* panels) const {
    for (int64_t direction = 0; direction < layer_.directions; ++direction) {
      for (const Matrix matrix : {kStateWeights, kLateStateWeights}) {
        PackStatePanels(ViewOf<float>(layer_, matrix, direction, shape_, r), panels + Offset(direction, matrix));
      }
    }
  }

  void Multiply(const StateProduct<float>& product, const float* panels) const {
    MultiplyState(product, panels + Offset(product.direction, product.matrix), shape_[2]);
  }

 private:
  int64_t Offset(int64_t direction, Matrix matrix) const {
    return direction * direction_size_ + (matrix == kLateStateWeights ? early_size_ : 0);
  }

  const Layer& layer_;
  Shape shape_;
  int64_t early_size_, direction_size_;
};

// Columns [first, first + count) of one row of a product.
void MultiplyDoubles(const double* left, const MatrixView& right, int64_t first, int64_t count, const double* bias,
                     double* result) {
  for (int64_t i = first; i < first + count; ++i) {
    const double* weights = static_cast<const double*>(right.data) + i * right.depth;
    result[i] = std::inner_product(left, left + right.depth, weights, bias != nullptr ? bias[i] : 0);
  }
}

class RecurrentKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    auto kernel = std::make_unique<RecurrentKernel>();
    const Cell cell = node.is("LSTM") ? Cell::kLstm : node.is("GRU") ? Cell::kGru : Cell::kRnn;
    FRIT_ASSIGN(kernel->layer_, Layer::Read(cell, node.attributes));
    if (const Tensor* w = kernel->Packable(node, kW)) FRIT_TRY(kernel->PackInputWeights(*w, store));
    if (const Tensor* r = kernel->Packable(node, kR)) FRIT_TRY(kernel->PackStateWeights(*r, store));
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return context.input(kX).dtype == kFloat32 ? PrepareFloats(context) : PrepareDoubles(context);
  }

  bool HasPacked(size_t input) const override {
    return (input == kW && !input_weights_.empty()) || (input == kR && state_weights_.defined());
  }
  size_t packed_bytes() const override {
    size_t bytes = state_weights_.defined() ? state_weights_.bytes() : 0;
    for (const PackedMatrix& matrix : input_weights_) bytes += matrix.bytes();
    return bytes;
  }

 private:
  // The shape rule has not yet seen a node with an operand of unknown rank.
  const Tensor* Packable(const Node& node, Operand operand) const {
    const Tensor* weights = node.input(operand)->constant();
    const bool fits = weights != nullptr && weights->dtype() == kFloat32 && weights->rank() == 3 &&
                      weights->shape()[0] == layer_.directions && weights->count() > 0;
    return fits ? weights : nullptr;
  }

  Status PackInputWeights(const Tensor& w, WeightStore& store) {
    for (int64_t direction = 0; direction < layer_.directions; ++direction) {
      const MatrixView layout = {
          .depth = w.shape()[2], .columns = w.shape()[1], .stride = w.shape()[2], .transposed = true};
      FRIT_ASSIGN(input_weights_.emplace_back(),
                  PackedMatrix::Pack(store, w, layout, direction * layout.depth * layout.columns));
    }
    return OkStatus();
  }

  Status PackStateWeights(const Tensor& r, WeightStore& store) {
    const auto pack = [&]() -> StatusOr<Tensor> {
      const StatePanels panels(layer_, r.shape());
      FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, {panels.size()}));
      std::fill_n(packed.mutable_data<float>(), panels.size(), 0.0F);  // The gaps may be written to a cache's file.
      panels.Pack(r.data(), packed.mutable_data<float>());
      return packed;
    };
    const std::string format = StrCat("recurrent state ", ToString(r.shape()), layer_.resets_first ? " split" : "");
    FRIT_ASSIGN(state_weights_, store.Pack({&r}, format, pack));
    return OkStatus();
  }

  StatusOr<Step> PrepareFloats(PrepareContext& context) const {
    const Shape w = context.input(kW).shape, r = context.input(kR).shape;
    FRIT_ASSIGN(const auto sweeps, Sweeps<float>::Prepare(context, layer_, {.hidden = r[2]}));
    const StatePanels panels(layer_, r);
    const size_t w_scratch = context.ReserveScratch(HasPacked(kW) ? 0 : ProductScratchBytes(w[2], context.threads()));
    const size_t r_scratch = context.ReserveScratch(HasPacked(kR) ? 0 : panels.size() * sizeof(float));
    return [=, this](const RunContext& run) {
      if (!HasPacked(kR)) panels.Pack(run.input(kR), run.scratch<float>(r_scratch));
      const float* state_weights = HasPacked(kR) ? state_weights_.data<float>() : run.scratch<float>(r_scratch);
      const auto multiply_input = [&](const InputProduct<float>& p) {
        const Product product = {p.rows, p.x, w[2], p.result, w[1], {.bias = p.bias}};
        if (HasPacked(kW)) return Multiply(product, input_weights_[p.direction], run.pool());
        const auto describe = [&](int64_t /*index*/, Product& each, MatrixView& right) {
          each = product;
          right = ViewOf<float>(layer_, kInputWeights, p.direction, w, run.input(kW));
        };
        MultiplyEach(1, describe, run.scratch<float>(w_scratch), run.pool());
      };
      return sweeps.Run(run, multiply_input, [&](const StateProduct<float>& p) { panels.Multiply(p, state_weights); });
    };
  }

  StatusOr<Step> PrepareDoubles(PrepareContext& context) const {
    const Shape w = context.input(kW).shape, r = context.input(kR).shape;
    FRIT_ASSIGN(const auto sweeps, Sweeps<double>::Prepare(context, layer_, {.hidden = r[2]}));
    return [=, this](const RunContext& run) {
      const auto multiply_input = [&](const InputProduct<double>& p) {
        const MatrixView right = ViewOf<double>(layer_, kInputWeights, p.direction, w, run.input(kW));
        run.pool().ForRanges(p.rows, 32 * w[1] * w[2], [&](int64_t begin, int64_t end, int /*worker*/) {
          for (int64_t row = begin; row < end; ++row)
            MultiplyDoubles(p.x + row * w[2], right, 0, w[1], p.bias, p.result + row * w[1]);
        });
      };
      return sweeps.Run(run, multiply_input, [&](const StateProduct<double>& p) {
        const MatrixView right = ViewOf<double>(layer_, p.matrix, p.direction, r, run.input(kR));
        for (const auto [begin, end] : p.wanted) {
          for (int64_t row = 0; row < p.rows; ++row)
            MultiplyDoubles(p.state + row * r[2], right, begin, end - begin, p.bias, p.sums + row * p.stride);
        }
      });
    };
  }

  Layer layer_;
  // Each is empty unless its operand is a float32 constant.
  std::vector<PackedMatrix> input_weights_;  // By direction.
  Tensor state_weights_;
};

}  // namespace

void AddRecurrent(KernelTable& table) {
  for (const char* op : {"RNN", "GRU", "LSTM"}) table.AddFactory(op, kFloat32 | kFloat64, RecurrentKernel::Create);
}

}  // namespace frit::cpu
