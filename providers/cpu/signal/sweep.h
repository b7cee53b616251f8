#pragma once

#include "providers/cpu/signal/cells.h"
#include "src/provider/kernel.h"

// The walk over time that RNN, GRU and LSTM share, whatever form their weights have. One GEMM projects the inputs of
// all steps; each step then multiplies only the state.
//
// Directions and the sequences of a batch never meet, so a *chain*, which is some sequences in one direction, runs from
// its first step to its last on one thread. Threads that are left over share the hidden units of a chain, and meet
// after every step. Either way a thread returns to the same weights, and finds in its cache what fits there.
namespace frit::cpu::recurrent {

// result = x . W + bias, on all threads. `bias` may be null.
template <class T>
struct InputProduct {
  int64_t direction;
  int64_t rows;
  const T* x;
  const T* bias;
  T* result;
};

// sums = state . matrix + bias, on the calling thread. `bias` may be null.
template <class T>
struct StateProduct {
  struct Columns {
    int64_t begin, end;
  };

  // Visits the wanted columns in pieces of up to `most`, which start at multiples of `panel` and end at one or at the
  // matrix's end. So more columns may be written than are wanted.
  template <class Visit>
  void ForEachPiece(int64_t panel, int64_t most, const Visit& visit) const {
    for (size_t i = 0; i < wanted.size(); ++i) {
      const Columns& range = wanted[backwards ? wanted.size() - 1 - i : i];
      const int64_t begin = range.begin / panel * panel, end = std::min(RoundUp(range.end, panel), columns);
      const int64_t pieces = CeilDiv(end - begin, most);
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const int64_t first = begin + (backwards ? pieces - 1 - piece : piece) * most;
        visit(first, std::min(most, end - first));
      }
    }
  }

  int64_t direction;
  Matrix matrix;
  int64_t task;  // Below Sweeps::tasks(), and unique among the calls in flight.
  // Every other step reads the weights backwards, to start on those that the last one left in the cache.
  bool backwards;
  int64_t rows, columns;
  Span<const Columns> wanted;
  const T* state;
  const T* bias;
  T* sums;
  int64_t stride;  // Of the sums.
};

// A layer, prepared for one set of shapes. T is float or double.
template <class T>
class Sweeps {
 public:
  using MultiplyInput = absl::FunctionRef<void(const InputProduct<T>&)>;
  using MultiplyState = absl::FunctionRef<void(const StateProduct<T>&)>;

  // What a kernel's weights mean for the schedule.
  struct Weights {
    int64_t hidden;
    int64_t element_bytes = sizeof(T);
    bool couple_rows = false;  // Whether a product needs the state of the whole batch.
  };

  static StatusOr<Sweeps> Prepare(PrepareContext& context, const Layer& layer, const Weights& weights);
  Status Run(const RunContext& run, MultiplyInput multiply_input, MultiplyState multiply_state) const;

  int64_t tasks() const { return layer_->directions * groups_ * parts_; }

 private:
  class Task;

  void Divide(int threads, const Weights& weights);
  int64_t width() const { return layer_->gates() * hidden_; }

  const Layer* layer_ = nullptr;
  int64_t steps_ = 0, batch_ = 0, hidden_ = 0;
  int64_t groups_ = 1;  // Of sequences, in each direction.
  int64_t parts_ = 1;   // Of each chain's hidden units, in whole blocks.
  int64_t block_units_ = 1;
  int64_t step_cycles_ = 0;  // Of one chain, roughly.
  // In elements: one of a chain's states, and a task's sums.
  int64_t state_size_ = 0, sums_size_ = 0;
  size_t projected_ = 0, states_ = 0, sums_ = 0;
};

}  // namespace frit::cpu::recurrent
