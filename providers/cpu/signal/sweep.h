#pragma once

#include <optional>
#include <vector>

#include "providers/cpu/signal/gate_function.h"
#include "src/provider/kernel.h"

// The walk over time that RNN, GRU and LSTM share, whatever form their weights have. One GEMM projects the inputs of
// all steps; each step then multiplies only the state.
namespace frit::cpu::recurrent {

enum Operand : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };

// The gates are in the standard's order: z, r, h for GRU, and i, o, f, c for LSTM.
enum class Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

// The weights that are multiplied at one time. GRU's last gate may have to wait for the other two.
enum Matrix : uint8_t { kInputWeights, kStateWeights, kLateStateWeights };

// What a node's attributes say.
struct Layer {
  static StatusOr<Layer> Read(Cell cell, const Attributes& attributes);

  int64_t gates() const { return static_cast<int64_t>(cell); }

  Cell cell = Cell::kRnn;
  int64_t directions = 1;
  bool reversed = false, batch_first = false, resets_first = false, couples_gates = false;
  std::optional<float> clip;
  std::vector<GateFunction> functions;
};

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
