#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "src/graph/attributes.h"

// RNN, GRU and LSTM as their kernels see them, on any provider.
namespace frit::ops::recurrent {

enum Operand : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };

// The gates are in the standard's order: z, r, h for GRU, and i, o, f, c for LSTM.
enum class Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

// The weights that are multiplied at one time. GRU's last gate may have to wait for the other two.
enum Matrix : uint8_t { kInputWeights, kStateWeights, kLateStateWeights };

// One of the `activations`.
struct GateFunction {
  // clang-format off
  enum class Kind : uint8_t {
    kRelu, kTanh, kSigmoid, kAffine, kLeakyRelu, kThresholdedRelu, kScaledTanh, kHardSigmoid, kElu, kSoftsign, kSoftplus
  };
  // clang-format on

  Kind kind;
  float alpha = 1, beta = 0;
};

// What a node's attributes say.
struct Layer {
  static StatusOr<Layer> Read(Cell cell, const Attributes& attributes);

  int64_t gates() const { return static_cast<int64_t>(cell); }

  Cell cell = Cell::kRnn;
  int64_t directions = 1;
  bool reversed = false, batch_first = false, resets_first = false, couples_gates = false;
  std::optional<float> clip;
  std::vector<GateFunction> functions;  // Of each direction in turn.
};

}  // namespace frit::ops::recurrent
