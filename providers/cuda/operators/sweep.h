#pragma once

#include "providers/cuda/kernels/recurrent_arguments.h"
#include "providers/cuda/operators/families.h"
#include "src/ops/signal/recurrent_layer.h"

namespace frit::cuda {

// The walk over time that RNN, GRU and LSTM share, whatever form their weights have. One GEMM projects the inputs of
// all steps. A step is then a GEMM of the state and a kernel for the gates, with the directions side by side.
class Sweep {
 public:
  // Adds the GEMM that fills `of_input`, `of_state` or `of_reset_state`, from X or else from `factor`.
  using Multiply = absl::FunctionRef<void(ops::recurrent::Matrix, const RecurrentArgs&)>;

  static StatusOr<Sweep> Plan(PrepareContext& context, const ops::recurrent::Layer& layer, int64_t hidden);

  // Without addresses.
  const RecurrentArgs& planned() const { return planned_; }
  // Of X. If it is empty, there is no GEMM with it.
  int64_t input_count() const { return planned_.steps * planned_.batch * planned_.features; }

  // `used_count` is for the field of that name.
  Status Run(const RunContext& run, Multiply multiply, int64_t* used_count = nullptr) const;

 private:
  RecurrentArgs planned_;
  size_t of_input_bytes_ = 0;
  size_t of_input_ = 0, of_state_ = 0, of_reset_state_ = 0, h_ = 0, c_ = 0, factor_ = 0;
};

}  // namespace frit::cuda
