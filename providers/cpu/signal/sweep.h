#pragma once

#include "src/ops/signal/recurrent_layer.h"
#include "src/provider/kernel.h"

// The walk over time that RNN, GRU and LSTM share, whatever form their weights have. One GEMM projects the inputs of
// all steps; each step then multiplies only the state.
namespace frit::cpu::recurrent {

using namespace ops::recurrent;

// result = left . matrix + bias. The rows of `result` have all the gates; it and `bias`, which may be null, point at
// the matrix's first column.
template <class T>
struct Projection {
  int64_t direction;
  int64_t step;
  Matrix matrix;
  int64_t rows;
  const T* left;
  const T* bias;
  T* result;
};

// A layer, prepared for one set of shapes. T is float or double.
template <class T>
class Sweeps {
 public:
  // Directions may run at the same time.
  using Project = absl::FunctionRef<void(const Projection<T>&)>;

  static StatusOr<Sweeps> Prepare(PrepareContext& context, const Layer& layer, int64_t hidden);
  Status Run(const RunContext& run, Project project) const;

 private:
  class Direction;

  const Layer* layer_ = nullptr;
  int64_t steps_ = 0, batch_ = 0, hidden_ = 0;
  size_t scratch_ = 0, scratch_per_direction_ = 0;
  bool side_by_side_ = false;
};

}  // namespace frit::cpu::recurrent
