#include "providers/cpu/signal/sweep.h"

#include <algorithm>

#include "providers/cpu/signal/gate_function.h"
#include "providers/cpu/signal/lstm_cell.h"
#include "providers/cpu/simd/normalize.h"

namespace frit::cpu::recurrent {

// One direction of one run.
template <class T>
class Sweeps<T>::Direction {
 public:
  static int64_t ScratchElements(const Sweeps& s) {
    return ((s.steps_ + 1) * s.layer_->gates() + 3) * s.batch_ * s.hidden_;
  }

  Direction(const Sweeps& s, const RunContext& run, Project project, int64_t direction)
      : layer_(*s.layer_),
        run_(run),
        project_(project),
        direction_(direction),
        steps_(s.steps_),
        batch_(s.batch_),
        hidden_(s.hidden_),
        width_(layer_.gates() * hidden_),
        functions_(&layer_.functions[direction * layer_.functions.size() / layer_.directions]),
        is_plain_lstm_(IsPlainLstm()),
        projected_(run.scratch<T>(s.scratch_ + direction * s.scratch_per_direction_)),
        sums_(projected_ + steps_ * batch_ * width_),
        h_(sums_ + batch_ * width_),
        c_(h_ + batch_ * hidden_),
        reset_h_(c_ + batch_ * hidden_) {}

  void Run() {
    int64_t longest = 0;
    for (int64_t item = 0; item < batch_; ++item) {
      longest = std::max(longest, Length(item));
      LoadState(kInitialH, item, h_);
      LoadState(kInitialC, item, c_);
      if (Length(item) == 0) StoreState(item);
    }
    Multiply(0, kInputWeights, run_.input<T>(kX), (layer_.batch_first ? steps_ : longest) * batch_, projected_);
    for (int64_t step = 0; step < steps_; ++step) {
      if (step < longest) MultiplyState(step);
      run_.pool().ForRanges(batch_, kGateCost * width_, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t item = begin; item < end; ++item) Advance(step, item);
      });
    }
  }

 private:
  // Of one gate's activation, in float operations.
  static constexpr int64_t kGateCost = 60;

  bool IsPlainLstm() const {
    using enum GateFunction::Kind;
    return layer_.cell == Cell::kLstm && !layer_.clip && !layer_.couples_gates && run_.input(kPeepholes) == nullptr &&
           functions_[0].kind == kSigmoid && functions_[1].kind == kTanh && functions_[2].kind == kTanh;
  }

  int64_t Length(int64_t item) const {
    return run_.input(kLengths) != nullptr ? run_.input<int32_t>(kLengths)[item] : steps_;
  }
  // Steps past the end of a sequence stay in place, to be zeroed.
  int64_t Time(int64_t step, int64_t item) const {
    return (layer_.reversed || direction_ == 1) && step < Length(item) ? Length(item) - 1 - step : step;
  }
  int64_t StateOffset(int64_t item) const {
    return (layer_.batch_first ? item * layer_.directions + direction_ : direction_ * batch_ + item) * hidden_;
  }
  T* Projected(int64_t time, int64_t item) const {
    return projected_ + (layer_.batch_first ? item * steps_ + time : time * batch_ + item) * width_;
  }

  // An empty sequence ends with a state of zeros.
  void LoadState(Operand operand, int64_t item, T* state) const {
    std::fill_n(state + item * hidden_, hidden_, T{0});
    if (run_.input(operand) == nullptr || Length(item) == 0) return;
    std::copy_n(run_.input<T>(operand) + StateOffset(item), hidden_, state + item * hidden_);
  }
  void StoreState(int64_t item) const {
    if (T* y_h = run_.output<T>(1)) std::copy_n(h_ + item * hidden_, hidden_, y_h + StateOffset(item));
    if (T* y_c = run_.output<T>(2)) std::copy_n(c_ + item * hidden_, hidden_, y_c + StateOffset(item));
  }

  void Multiply(int64_t step, Matrix matrix, const T* left, int64_t rows, T* result) const {
    const int64_t column = matrix == kLateStateWeights ? 2 * hidden_ : 0;
    const T* bias = run_.input<T>(kB);
    if (bias != nullptr) bias += (2 * direction_ + (matrix == kInputWeights ? 0 : 1)) * width_ + column;
    if (rows > 0) project_({direction_, step, matrix, rows, left, bias, result + column});
  }

  // GRU's first two gates open here, as its last may need them.
  void MultiplyState(int64_t step) const {
    Multiply(step, kStateWeights, h_, batch_, sums_);
    for (int64_t item = 0; item < batch_ && layer_.cell == Cell::kGru; ++item) {
      T* gates = sums_ + item * width_;
      Activate(0, gates, Projected(Time(step, item), item), 2 * hidden_);
      const T* target = layer_.resets_first ? h_ + item * hidden_ : gates + 2 * hidden_;
      std::transform(target, target + hidden_, gates + hidden_,
                     layer_.resets_first ? reset_h_ + item * hidden_ : gates + 2 * hidden_, std::multiplies());
    }
    if (layer_.resets_first) Multiply(step, kLateStateWeights, reset_h_, batch_, sums_);
  }

  void Advance(int64_t step, int64_t item) const {
    const int64_t time = Time(step, item);
    T* h = h_ + item * hidden_;
    if (step < Length(item)) Update(sums_ + item * width_, Projected(time, item), h, c_ + item * hidden_);
    if (step == Length(item) - 1) StoreState(item);
    if (step == Length(item)) std::fill_n(h, hidden_, T{0});
    if (run_.output(0) == nullptr) return;
    const int64_t row = layer_.batch_first ? (item * steps_ + time) * layer_.directions + direction_
                                           : (time * layer_.directions + direction_) * batch_ + item;
    std::copy_n(h, hidden_, run_.output<T>(0) + row * hidden_);
  }

  void Activate(int function, T* gates, const T* projected, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      AddRows(gates, projected, gates, count);
    } else {
      std::transform(gates, gates + count, projected, gates, std::plus());
    }
    for (int64_t i = 0; i < count && layer_.clip; ++i) gates[i] = std::clamp<T>(gates[i], -*layer_.clip, *layer_.clip);
    ApplyGate(functions_[function], gates, count);
  }

  void Update(T* gates, const T* projected, T* h, T* c) const {
    if (layer_.cell == Cell::kLstm) return UpdateLstm(gates, projected, h, c);
    if (layer_.cell == Cell::kRnn) {
      Activate(0, gates, projected, hidden_);
      std::copy_n(gates, hidden_, h);
      return;
    }
    T* candidate = gates + 2 * hidden_;
    Activate(1, candidate, projected + 2 * hidden_, hidden_);
    for (int64_t i = 0; i < hidden_; ++i) h[i] = (1 - gates[i]) * candidate[i] + gates[i] * h[i];
  }

  void UpdateLstm(T* gates, const T* projected, T* h, T* c) const {
    if constexpr (std::is_same_v<T, float>) {
      if (is_plain_lstm_) return UpdatePlainLstm(gates, projected, hidden_, h, c);
    }
    const auto open = [&](int gate) {
      T* values = gates + gate * hidden_;
      if (const T* peepholes = run_.input<T>(kPeepholes); peepholes != nullptr && gate < 3) {
        for (int64_t i = 0; i < hidden_; ++i) values[i] += peepholes[(3 * direction_ + gate) * hidden_ + i] * c[i];
      }
      Activate(gate < 3 ? 0 : 1, values, projected + gate * hidden_, hidden_);
      return values;
    };
    const T* input = open(0);
    const T* forget = open(2);
    const T* candidate = open(3);
    for (int64_t i = 0; i < hidden_; ++i) {
      h[i] = c[i] = (layer_.couples_gates ? 1 - input[i] : forget[i]) * c[i] + input[i] * candidate[i];
    }
    ApplyGate(functions_[2], h, hidden_);
    std::transform(h, h + hidden_, open(1), h, std::multiplies());
  }

  const Layer& layer_;
  const RunContext& run_;
  Project project_;
  int64_t direction_, steps_, batch_, hidden_, width_;
  const GateFunction* functions_;
  bool is_plain_lstm_;
  T *projected_, *sums_, *h_, *c_, *reset_h_;
};

template <class T>
StatusOr<Sweeps<T>> Sweeps<T>::Prepare(PrepareContext& context, const Layer& layer, int64_t hidden) {
  // An input without features may have any number of steps, and each is projected into scratch memory.
  const Shape& x = context.input(kX).shape;
  FRIT_TRY(CheckedByteSize({x[0], x[1], layer.gates() * hidden}, sizeof(double)).status());
  Sweeps s;
  s.layer_ = &layer;
  s.steps_ = x[layer.batch_first ? 1 : 0];
  s.batch_ = x[layer.batch_first ? 0 : 1];
  s.hidden_ = hidden;
  s.scratch_per_direction_ = RoundUp(Direction::ScratchElements(s) * sizeof(T), kAlignment);
  s.scratch_ = context.ReserveScratch(layer.directions * s.scratch_per_direction_);
  // A thread for each direction, unless that would leave threads idle that large GEMMs could use.
  s.side_by_side_ = context.threads() < 4 || s.batch_ * layer.gates() * hidden * hidden < 1 << 19;
  return s;
}

template <class T>
Status Sweeps<T>::Run(const RunContext& run, Project project) const {
  for (const int32_t length :
       Span<const int32_t>(run.input<int32_t>(kLengths), run.input(kLengths) != nullptr ? batch_ : 0)) {
    FRIT_REQUIRE(length >= 0 && length <= steps_, "a sequence length is ", length, ", but must be between 0 and ",
                 steps_);
  }
  const int64_t cost = side_by_side_ ? steps_ * batch_ * layer_->gates() * hidden_ * hidden_ : 0;
  run.pool().ForRanges(layer_->directions, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t direction = begin; direction < end; ++direction) Direction(*this, run, project, direction).Run();
  });
  return OkStatus();
}

template class Sweeps<float>;
template class Sweeps<double>;

}  // namespace frit::cpu::recurrent
