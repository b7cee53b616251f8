#include "providers/cpu/signal/sweep.h"

#include <algorithm>
#include <array>

#include "src/base/part.h"

namespace frit::cpu::recurrent {
namespace {

// Threads share hidden units by whole cache lines of floats.
constexpr int64_t kUnitsPerLine = 16;
// The tile of one or two rows is this wide, and takes nearly as long for fewer columns.
constexpr int64_t kUnitsPerWideTile = 64;
// A thread's share of a step must outweigh meeting the others, and fetching their part of the state.
constexpr int64_t kLeastPartCycles = 6000;
// Weights that every thread can read from a cache of its own.
constexpr int64_t kSmallWeightBytes = 256 << 10;
// Enough rows to repay streaming larger weights.
constexpr int64_t kLeastGroupRows = 4;

// The arrays of a chain, each [rows, hidden]. Steps alternate between the first two.
enum State : uint8_t { kEvenH, kOddH, kMemory, kResetH, kStates };

}  // namespace

// Some hidden units of one chain, in one run.
template <class T>
class Sweeps<T>::Task {
 public:
  Task(const Sweeps& s, const RunContext& run, MultiplyState multiply, int64_t index)
      : s_(s),
        layer_(*s.layer_),
        run_(run),
        multiply_(multiply),
        index_(index),
        direction_(index / s.parts_ / s.groups_),
        rows_(s.batch_, s.groups_, index / s.parts_ % s.groups_),
        cells_(layer_, direction_, run.input(kPeepholes) != nullptr),
        states_(run.scratch<T>(s.states_) + index / s.parts_ * kStates * s.state_size_),
        sums_(run.scratch<T>(s.sums_) + index * s.sums_size_) {
    const Part blocks(CeilDiv(s.hidden_, s.block_units_), s.parts_, index % s.parts_);
    first_unit_ = blocks.first * s.block_units_;
    units_ = std::min(blocks.size * s.block_units_, s.hidden_ - first_unit_);
    for (int64_t row = 0; row < rows_.size; ++row) longest_ = std::max(longest_, Length(row));
  }

  // An empty sequence ends with a state of zeros.
  void Start() const {
    for (int64_t row = 0; row < rows_.size; ++row) {
      for (const auto& [operand, state] : {std::pair(kInitialH, kEvenH), std::pair(kInitialC, kMemory)}) {
        if (run_.input(operand) != nullptr && Length(row) > 0) {
          std::copy_n(run_.input<T>(operand) + StateOffset(row), units_, At(state, row));
        } else {
          std::fill_n(At(state, row), units_, T{0});
        }
      }
      if (Length(row) == 0) StoreState(row, kEvenH);
    }
  }

  // The first half of a step, for a GRU that multiplies the state once it is reset.
  void Reset(int64_t step) const {
    Multiply(step, kStateWeights, Before(step), 2);
    for (int64_t row = 0; row < rows_.size; ++row) {
      if (step < Length(row)) {
        cells_.Reset(UnitsAt(step, row));
      } else {
        std::fill_n(At(kResetH, row), units_, T{0});
      }
    }
  }

  void Advance(int64_t step) const {
    if (layer_.resets_first) {
      Multiply(step, kLateStateWeights, kResetH, 1);
    } else {
      Multiply(step, kStateWeights, Before(step), layer_.gates());
    }
    const State after = Before(step + 1);
    for (int64_t row = 0; row < rows_.size; ++row) {
      if (step < Length(row)) {
        const Units<T> units = UnitsAt(step, row);
        if (layer_.cell == Cell::kGru && !layer_.resets_first) cells_.Reset(units);
        cells_.Update(units);
      } else {
        std::fill_n(At(after, row), units_, T{0});
      }
      if (step == Length(row) - 1) StoreState(row, after);
      if (T* y = run_.output<T>(0)) std::copy_n(At(after, row), units_, y + OutputOffset(Time(step, row), row));
    }
  }

 private:
  static State Before(int64_t step) { return step % 2 == 0 ? kEvenH : kOddH; }
  T* At(State state, int64_t row) const { return states_ + state * s_.state_size_ + row * s_.hidden_ + first_unit_; }

  int64_t Length(int64_t row) const {
    return run_.input(kLengths) != nullptr ? run_.input<int32_t>(kLengths)[rows_.first + row] : s_.steps_;
  }
  // Steps past the end of a sequence stay in place, to be zeroed.
  int64_t Time(int64_t step, int64_t row) const {
    return (layer_.reversed || direction_ == 1) && step < Length(row) ? Length(row) - 1 - step : step;
  }
  int64_t StateOffset(int64_t row) const {
    const int64_t item = rows_.first + row;
    const int64_t index = layer_.batch_first ? item * layer_.directions + direction_ : direction_ * s_.batch_ + item;
    return index * s_.hidden_ + first_unit_;
  }
  int64_t OutputOffset(int64_t time, int64_t row) const {
    const int64_t item = rows_.first + row;
    const int64_t index = layer_.batch_first ? (item * s_.steps_ + time) * layer_.directions + direction_
                                             : (time * layer_.directions + direction_) * s_.batch_ + item;
    return index * s_.hidden_ + first_unit_;
  }

  Units<T> UnitsAt(int64_t step, int64_t row) const {
    const int64_t time = Time(step, row), item = rows_.first + row;
    const int64_t input_row = layer_.batch_first ? item * s_.steps_ + time : time * s_.batch_ + item;
    const T* projected = run_.scratch<T>(s_.projected_) + (direction_ * s_.steps_ * s_.batch_ + input_row) * s_.width();
    const T* peepholes = run_.input<T>(kPeepholes);
    T *sums = sums_ + row * s_.width() + first_unit_, *h = At(Before(step), row);
    T* last_gate = sums + (layer_.gates() - 1) * s_.hidden_;
    return {.count = units_,
            .hidden = s_.hidden_,
            .sums = sums,
            .projected = projected + first_unit_,
            .peepholes = peepholes != nullptr ? peepholes + 3 * direction_ * s_.hidden_ + first_unit_ : nullptr,
            .h = h,
            .next_h = At(Before(step + 1), row),
            .memory = At(kMemory, row),
            .before_reset = layer_.resets_first ? h : last_gate,
            .after_reset = layer_.resets_first ? At(kResetH, row) : last_gate};
  }

  void StoreState(int64_t row, State h) const {
    if (T* y_h = run_.output<T>(1)) std::copy_n(At(h, row), units_, y_h + StateOffset(row));
    if (T* y_c = run_.output<T>(2)) std::copy_n(At(kMemory, row), units_, y_c + StateOffset(row));
  }

  // `matrix` holds this many gates.
  void Multiply(int64_t step, Matrix matrix, State state, int64_t gates) const {
    if (step >= longest_) return;
    const int64_t hidden = s_.hidden_, column = matrix == kLateStateWeights ? 2 * hidden : 0;
    std::array<typename StateProduct<T>::Columns, 4> wanted = {{{0, gates * hidden}}};
    const size_t ranges = units_ == hidden ? 1 : gates;
    for (int64_t gate = 0; gate < gates && units_ < hidden; ++gate) {
      wanted[gate] = {gate * hidden + first_unit_, gate * hidden + first_unit_ + units_};
    }
    const T* bias = run_.input<T>(kB);
    multiply_({.direction = direction_,
               .matrix = matrix,
               .task = index_,
               .backwards = step % 2 == 1,
               .rows = rows_.size,
               .columns = gates * hidden,
               .wanted = {wanted.data(), ranges},
               .state = states_ + state * s_.state_size_,
               .bias = bias != nullptr ? bias + (2 * direction_ + 1) * s_.width() + column : nullptr,
               .sums = sums_ + column,
               .stride = s_.width()});
  }

  const Sweeps& s_;
  const Layer& layer_;
  const RunContext& run_;
  MultiplyState multiply_;
  int64_t index_, direction_;
  Part rows_;
  Cells<T> cells_;
  T *states_, *sums_;
  int64_t first_unit_ = 0, units_ = 0, longest_ = 0;
};

template <class T>
void Sweeps<T>::Divide(int threads, const Weights& weights) {
  const int64_t directions = layer_->directions, bytes = width() * hidden_ * weights.element_bytes;
  const int64_t most_groups = weights.couple_rows ? 1 : batch_ / (bytes <= kSmallWeightBytes ? 1 : kLeastGroupRows);
  groups_ = std::max<int64_t>(1, std::min<int64_t>(threads / directions, most_groups));
  // A core multiplies 64 bytes of weights in a cycle, and its second-level cache delivers half that.
  const int64_t rows = CeilDiv(batch_, groups_);
  step_cycles_ = bytes / 64 * std::max<int64_t>(rows, 2) + 2 * rows * width();
  block_units_ = rows <= 2 && hidden_ % kUnitsPerWideTile == 0 ? kUnitsPerWideTile : kUnitsPerLine;
  const int64_t meetings = layer_->resets_first ? 2 : 1;
  parts_ = std::max<int64_t>(1, std::min({threads / (directions * groups_), hidden_ / block_units_,
                                          step_cycles_ / (meetings * kLeastPartCycles)}));
}

template <class T>
StatusOr<Sweeps<T>> Sweeps<T>::Prepare(PrepareContext& context, const Layer& layer, const Weights& weights) {
  const Shape& x = context.input(kX).shape;
  Sweeps s;
  s.layer_ = &layer;
  s.steps_ = x[layer.batch_first ? 1 : 0];
  s.batch_ = x[layer.batch_first ? 0 : 1];
  s.hidden_ = weights.hidden;
  // An input without features may have any number of steps, and each is projected into scratch memory.
  FRIT_ASSIGN(const size_t projected, CheckedByteSize({x[0], x[1], layer.directions * s.width()}, sizeof(double)));
  s.Divide(context.threads(), weights);
  const int64_t rows = CeilDiv(s.batch_, s.groups_);
  s.state_size_ = RoundUp(rows * s.hidden_, kUnitsPerLine);
  s.sums_size_ = RoundUp(rows * s.width(), kUnitsPerLine);
  s.projected_ = context.ReserveScratch(projected / sizeof(double) * sizeof(T));
  s.states_ = context.ReserveScratch(layer.directions * s.groups_ * kStates * s.state_size_ * sizeof(T));
  s.sums_ = context.ReserveScratch(s.tasks() * s.sums_size_ * sizeof(T));
  return s;
}

template <class T>
Status Sweeps<T>::Run(const RunContext& run, MultiplyInput multiply_input, MultiplyState multiply_state) const {
  const auto* lengths = run.input<int32_t>(kLengths);
  int64_t longest = lengths != nullptr ? 0 : steps_;
  for (const int32_t length : Span<const int32_t>(lengths, lengths != nullptr ? batch_ : 0)) {
    FRIT_REQUIRE(length >= 0 && length <= steps_, "a sequence length is ", length, ", but must be between 0 and ",
                 steps_);
    longest = std::max<int64_t>(longest, length);
  }
  for (int64_t direction = 0; direction < layer_->directions && longest > 0; ++direction) {
    const T* bias = run.input<T>(kB);
    multiply_input({.direction = direction,
                    .rows = (layer_->batch_first ? steps_ : longest) * batch_,
                    .x = run.input<T>(kX),
                    .bias = bias != nullptr ? bias + 2 * direction * width() : nullptr,
                    .result = run.scratch<T>(projected_) + direction * steps_ * batch_ * width()});
  }

  const auto task = [&](int64_t index) { return Task(*this, run, multiply_state, index); };
  if (parts_ == 1) {
    run.pool().ForRanges(tasks(), 8 * steps_ * step_cycles_, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t index = begin; index < end; ++index) {
        const Task chain = task(index);
        chain.Start();
        for (int64_t step = 0; step < steps_; ++step) {
          if (layer_->resets_first) chain.Reset(step);
          chain.Advance(step);
        }
      }
    });
    return OkStatus();
  }
  for (int64_t index = 0; index < tasks(); ++index) task(index).Start();
  for (int64_t step = 0; step < steps_; ++step) {
    if (layer_->resets_first)
      run.pool().ForEach(tasks(), [&](int64_t index, int /*worker*/) { task(index).Reset(step); });
    run.pool().ForEach(tasks(), [&](int64_t index, int /*worker*/) { task(index).Advance(step); });
  }
  return OkStatus();
}

template class Sweeps<float>;
template class Sweeps<double>;

}  // namespace frit::cpu::recurrent
