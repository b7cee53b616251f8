#include <algorithm>
#include <array>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/product/product.h"
#include "providers/cpu/signal/gate_function.h"
#include "providers/cpu/simd/normalize.h"

// RNN, GRU and LSTM. The inputs of all steps are projected by one product; each step then multiplies only the state.
namespace frit::cpu {
namespace {

enum Operand : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };

// The gates are in the standard's order: z, r, h for GRU, and i, o, f, c for LSTM.
enum class Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

// The weights that are multiplied at one time. GRU's last gate may have to wait for the other two.
enum Matrix : uint8_t { kInputWeights, kStateWeights, kLateStateWeights };
constexpr int kMatrices = 3;

struct Layer {
  Cell cell;
  int64_t directions;
  bool reversed, batch_first, resets_first, couples_gates;
  std::optional<float> clip;
  std::vector<GateFunction> functions;
  std::vector<PackedMatrix> packed;  // By direction and Matrix. Empty unless the weights are float32 constants.

  int64_t gates() const { return static_cast<int64_t>(cell); }

  // `shape` and `data` are those of W for the input weights, and else those of R.
  MatrixView View(Matrix matrix, int64_t direction, const Shape& shape, const void* data, size_t element_size) const {
    const int64_t early = matrix != kInputWeights && resets_first ? shape[1] / 3 * 2 : shape[1];
    const int64_t first = direction * shape[1] + (matrix == kLateStateWeights ? early : 0);
    return {.data = static_cast<const std::byte*>(data) + first * shape[2] * element_size,
            .depth = shape[2],
            .columns = matrix == kLateStateWeights ? shape[1] - early : early,
            .stride = shape[2],
            .transposed = true};
  }
};

struct Extents {
  int64_t steps, batch, hidden;
  Shape w, r;
  size_t scratch, scratch_per_direction, product_scratch;  // The last is within a direction's share.
};

// One direction of one run.
template <class T>
class Sweep {
 public:
  static int64_t ScratchElements(const Extents& e) { return (e.steps + 1) * e.batch * e.r[1] + 3 * e.batch * e.hidden; }

  Sweep(const Layer& layer, const Extents& e, const RunContext& run, int64_t direction)
      : layer_(layer),
        e_(e),
        run_(run),
        direction_(direction),
        width_(e.r[1]),
        functions_(&layer.functions[direction * layer.functions.size() / layer.directions]),
        projected_(run.scratch<T>(e.scratch + direction * e.scratch_per_direction)),
        sums_(projected_ + e.steps * e.batch * width_),
        h_(sums_ + e.batch * width_),
        c_(h_ + e.batch * e.hidden),
        reset_h_(c_ + e.batch * e.hidden) {}

  void Run() {
    for (int64_t item = 0; item < e_.batch; ++item) {
      LoadState(kInitialH, item, h_);
      LoadState(kInitialC, item, c_);
    }
    Multiply(kInputWeights, run_.input<T>(kX), e_.steps * e_.batch, projected_);
    for (int64_t step = 0; step < e_.steps; ++step) Advance(step);
    for (int64_t item = 0; item < e_.batch; ++item) {
      StoreState(h_, item, run_.output<T>(1));
      StoreState(c_, item, run_.output<T>(2));
    }
  }

 private:
  int64_t Length(int64_t item) const {
    return run_.input(kLengths) != nullptr ? run_.input<int32_t>(kLengths)[item] : e_.steps;
  }
  // Steps past the end of a sequence stay in place, to be zeroed.
  int64_t Time(int64_t step, int64_t item) const {
    return (layer_.reversed || direction_ == 1) && step < Length(item) ? Length(item) - 1 - step : step;
  }
  int64_t StateOffset(int64_t item) const {
    return (layer_.batch_first ? item * layer_.directions + direction_ : direction_ * e_.batch + item) * e_.hidden;
  }
  T* Projected(int64_t time, int64_t item) const {
    return projected_ + (layer_.batch_first ? item * e_.steps + time : time * e_.batch + item) * width_;
  }

  // An empty sequence ends with a state of zeros.
  void LoadState(Operand operand, int64_t item, T* state) const {
    std::fill_n(state + item * e_.hidden, e_.hidden, T{0});
    if (run_.input(operand) == nullptr || Length(item) == 0) return;
    std::copy_n(run_.input<T>(operand) + StateOffset(item), e_.hidden, state + item * e_.hidden);
  }
  void StoreState(const T* state, int64_t item, T* output) const {
    if (output != nullptr) std::copy_n(state + item * e_.hidden, e_.hidden, output + StateOffset(item));
  }

  // result = left . matrix + bias, in the matrix's own columns of rows that have all the gates.
  void Multiply(Matrix matrix, const T* left, int64_t rows, T* result) const {
    const bool of_input = matrix == kInputWeights;
    const Shape& shape = of_input ? e_.w : e_.r;
    const int64_t column = matrix == kLateStateWeights ? 2 * e_.hidden : 0;
    const T* bias = run_.input<T>(kB);
    if (bias != nullptr) bias += (2 * direction_ + (of_input ? 0 : 1)) * width_ + column;
    const auto view = [&] { return layer_.View(matrix, direction_, shape, run_.input(of_input ? kW : kR), sizeof(T)); };
    if constexpr (std::is_same_v<T, float>) {
      const Product product = {rows, left, shape[2], result + column, width_, {.bias = bias}};
      if (!layer_.packed.empty())
        return cpu::Multiply(product, layer_.packed[direction_ * kMatrices + matrix], run_.pool());
      const auto describe = [&](int64_t /*index*/, Product& each, MatrixView& right) {
        std::tie(each, right) = std::pair(product, view());
      };
      const size_t floats_before = e_.product_scratch / sizeof(float);
      MultiplyEach(1, describe, projected_ + floats_before, run_.pool());
    } else {
      const MatrixView right = view();
      for (int64_t row = 0; row < rows; ++row, left += right.depth, result += width_) {
        for (int64_t i = 0; i < right.columns; ++i) {
          const T* weights = static_cast<const T*>(right.data) + i * right.depth;
          result[column + i] = std::inner_product(left, left + right.depth, weights, bias != nullptr ? bias[i] : 0);
        }
      }
    }
  }

  void Advance(int64_t step) {
    const int64_t hidden = e_.hidden;
    Multiply(kStateWeights, h_, e_.batch, sums_);
    for (int64_t item = 0; item < e_.batch && layer_.cell == Cell::kGru; ++item) {
      T* gates = sums_ + item * width_;
      Activate(0, gates, Projected(Time(step, item), item), 2 * hidden);
      const T* target = layer_.resets_first ? h_ + item * hidden : gates + 2 * hidden;
      std::transform(target, target + hidden, gates + hidden,
                     layer_.resets_first ? reset_h_ + item * hidden : gates + 2 * hidden, std::multiplies());
    }
    if (layer_.resets_first) Multiply(kLateStateWeights, reset_h_, e_.batch, sums_);

    for (int64_t item = 0; item < e_.batch; ++item) {
      const int64_t time = Time(step, item);
      const bool active = step < Length(item);
      T* h = h_ + item * hidden;
      if (active) Update(sums_ + item * width_, Projected(time, item), h, c_ + item * hidden);
      if (run_.output(0) == nullptr) continue;
      const int64_t row = layer_.batch_first ? (item * e_.steps + time) * layer_.directions + direction_
                                             : (time * layer_.directions + direction_) * e_.batch + item;
      T* y = run_.output<T>(0) + row * hidden;
      active ? std::copy_n(h, hidden, y) : std::fill_n(y, hidden, T{0});
    }
  }

  void Activate(int function, T* gates, const T* projected, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      AddRows(gates, projected, gates, count);
    } else {
      std::transform(gates, gates + count, projected, gates, std::plus());
    }
    for (int64_t i = 0; i < count && layer_.clip; ++i) gates[i] = std::clamp<T>(gates[i], -*layer_.clip, *layer_.clip);
    functions_[function].Apply(gates, count);
  }

  void Update(T* gates, const T* projected, T* h, T* c) const {
    const int64_t hidden = e_.hidden;
    if (layer_.cell == Cell::kLstm) return UpdateLstm(gates, projected, h, c);
    if (layer_.cell == Cell::kRnn) {
      Activate(0, gates, projected, hidden);
      std::copy_n(gates, hidden, h);
      return;
    }
    T* candidate = gates + 2 * hidden;
    Activate(1, candidate, projected + 2 * hidden, hidden);
    for (int64_t i = 0; i < hidden; ++i) h[i] = (1 - gates[i]) * candidate[i] + gates[i] * h[i];
  }

  void UpdateLstm(T* gates, const T* projected, T* h, T* c) const {
    const int64_t hidden = e_.hidden;
    const auto open = [&](int gate) {
      T* values = gates + gate * hidden;
      if (const T* peepholes = run_.input<T>(kPeepholes); peepholes != nullptr && gate < 3) {
        for (int64_t i = 0; i < hidden; ++i) values[i] += peepholes[(3 * direction_ + gate) * hidden + i] * c[i];
      }
      Activate(gate < 3 ? 0 : 1, values, projected + gate * hidden, hidden);
      return values;
    };
    const T* input = open(0);
    const T* forget = open(2);
    const T* candidate = open(3);
    for (int64_t i = 0; i < hidden; ++i) {
      h[i] = c[i] = (layer_.couples_gates ? 1 - input[i] : forget[i]) * c[i] + input[i] * candidate[i];
    }
    functions_[2].Apply(h, hidden);
    std::transform(h, h + hidden, open(1), h, std::multiplies());
  }

  const Layer& layer_;
  const Extents& e_;
  const RunContext& run_;
  int64_t direction_, width_;
  const GateFunction* functions_;
  T *projected_, *sums_, *h_, *c_, *reset_h_;
};

class RecurrentKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    const Attributes& attributes = node.attributes;
    auto kernel = std::make_unique<RecurrentKernel>();
    Layer& layer = kernel->layer_;
    layer.cell = node.is("LSTM") ? Cell::kLstm : node.is("GRU") ? Cell::kGru : Cell::kRnn;
    layer.directions = attributes.GetString("direction") == "bidirectional" ? 2 : 1;
    layer.reversed = attributes.GetString("direction") == "reverse";
    layer.batch_first = attributes.GetBool("layout");
    layer.resets_first = layer.cell == Cell::kGru && !attributes.GetBool("linear_before_reset");
    layer.couples_gates = layer.cell == Cell::kLstm && attributes.GetBool("input_forget");
    if (attributes.Has("clip")) layer.clip = attributes.GetFloat("clip");
    constexpr std::array<std::string_view, 3> kDefaults = {"Sigmoid", "Tanh", "Tanh"};
    const auto defaults = layer.cell == Cell::kRnn ? Span<const std::string_view>(kDefaults).last(1)
                                                   : Span<const std::string_view>(kDefaults).first(layer.gates() - 1);
    FRIT_ASSIGN(layer.functions, ReadGateFunctions(attributes, defaults, layer.directions));

    // The shape rule has not yet seen a node with an operand of unknown rank.
    const auto packable = [&](const Tensor* weights) {
      return weights != nullptr && weights->dtype() == kFloat32 && weights->rank() == 3 &&
             weights->shape()[0] == layer.directions;
    };
    if (!packable(node.input(kW)->constant()) || !packable(node.input(kR)->constant())) return kernel;
    for (int64_t index = 0; index < layer.directions * kMatrices; ++index) {
      const auto matrix = static_cast<Matrix>(index % kMatrices);
      const Tensor& weights = *node.input(matrix == kInputWeights ? kW : kR)->constant();
      FRIT_ASSIGN(layer.packed.emplace_back(), PackedMatrix::Pack(layer.View(matrix, index / kMatrices, weights.shape(),
                                                                             weights.data(), sizeof(float))));
    }
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    // An input without features may have any number of steps, and each is projected into scratch memory.
    const Shape& x = context.input(kX).shape;
    FRIT_TRY(CheckedByteSize({x[0], x[1], context.input(kR).shape[1]}, sizeof(double)).status());
    return context.input(kX).dtype == kFloat32 ? PrepareAs<float>(context) : PrepareAs<double>(context);
  }

  bool HasPacked(size_t input) const override { return !layer_.packed.empty() && (input == kW || input == kR); }
  size_t packed_bytes() const override {
    size_t bytes = 0;
    for (const PackedMatrix& matrix : layer_.packed) bytes += matrix.bytes();
    return bytes;
  }

 private:
  template <class T>
  Step PrepareAs(PrepareContext& context) const {
    const Shape& x = context.input(kX).shape;
    const Shape& r = context.input(kR).shape;
    Extents e = {x[layer_.batch_first ? 1 : 0], x[layer_.batch_first ? 0 : 1], r[2], context.input(kW).shape, r};
    e.product_scratch = RoundUp(Sweep<T>::ScratchElements(e) * sizeof(T), kAlignment);
    const size_t repacking =
        layer_.packed.empty() ? ProductScratchBytes(std::max(x[2], e.hidden), context.threads()) : 0;
    e.scratch_per_direction = RoundUp(e.product_scratch + repacking, kAlignment);
    e.scratch = context.ReserveScratch(layer_.directions * e.scratch_per_direction);
    // A thread for each direction, unless that would leave threads idle that large products could use.
    const bool side_by_side = context.threads() < 4 || e.batch * e.hidden * r[1] < 1 << 19;

    return [this, e, side_by_side](const RunContext& run) {
      for (const int32_t length :
           Span<const int32_t>(run.input<int32_t>(kLengths), run.input(kLengths) != nullptr ? e.batch : 0)) {
        FRIT_REQUIRE(length >= 0 && length <= e.steps, "a sequence length is ", length, ", but must be between 0 and ",
                     e.steps);
      }
      run.pool().ForRanges(layer_.directions, side_by_side ? e.steps * e.batch * e.hidden * e.r[1] : 0,
                           [&](int64_t begin, int64_t end, int /*worker*/) {
                             for (int64_t direction = begin; direction < end; ++direction)
                               Sweep<T>(layer_, e, run, direction).Run();
                           });
      return OkStatus();
    };
  }

  Layer layer_{Cell::kRnn};
};

}  // namespace

void AddRecurrent(KernelTable& table) {
  for (const char* op : {"RNN", "GRU", "LSTM"}) table.AddFactory(op, kFloat32 | kFloat64, RecurrentKernel::Create);
}

}  // namespace frit::cpu
