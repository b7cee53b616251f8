#pragma once

#include <cstdint>

#include "src/ops/signal/recurrent_layer.h"

// What RNN, GRU and LSTM do with the sums of their gates. Each hidden unit is on its own here, so threads can share
// them.
namespace frit::cpu::recurrent {

using namespace ops::recurrent;

// Consecutive hidden units of one sequence, at one step. Every pointer is at the first of them.
template <class T>
struct Units {
  int64_t count;
  int64_t hidden;      // From one gate to the next.
  T* sums;             // The state's share of each gate. Overwritten.
  const T* projected;  // The input's share.
  const T* peepholes;  // May be null.
  const T* h;
  T* next_h;
  T* memory;  // LSTM's c, or GRU's update gate.
  // What GRU's reset gate multiplies, and where the product goes.
  const T* before_reset;
  T* after_reset;
};

// One direction's cell. T is float or double.
template <class T>
class Cells {
 public:
  Cells(const Layer& layer, int64_t direction, bool has_peepholes);

  // GRU's first two gates. Its last may need their result for a GEMM.
  void Reset(const Units<T>& units) const;
  // The other gates, and the next state.
  void Update(const Units<T>& units) const;

 private:
  T* Open(const Units<T>& units, int gate, int function) const;
  void UpdateLstm(const Units<T>& units) const;

  const Layer& layer_;
  const GateFunction* functions_;
  bool is_plain_;
};

}  // namespace frit::cpu::recurrent
