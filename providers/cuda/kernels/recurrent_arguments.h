#pragma once

#include "providers/cuda/kernels/catalog.h"

// The arguments and the catalog of the kernels of RNN, GRU and LSTM.
namespace frit::cuda {

// One step of a layer, in all of its directions. An item is one unit of the state, [directions, batch, hidden].
struct RecurrentArgs {
  // As src/ops/signal/recurrent_layer.h defines them.
  enum class Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };
  // clang-format off
  enum class Gate : uint8_t {
    kRelu, kTanh, kSigmoid, kAffine, kLeakyRelu, kThresholdedRelu, kScaledTanh, kHardSigmoid, kElu, kSoftsign, kSoftplus
  };
  // clang-format on
  struct GateFunction {
    Gate kind = Gate::kTanh;
    float alpha = 1, beta = 0;
  };

  // The operator's own operands and results, each of which may be null.
  const void* bias = nullptr;
  const int32_t* lengths = nullptr;
  const void* initial_h = nullptr;
  const void* initial_c = nullptr;
  const void* peepholes = nullptr;
  void* y = nullptr;
  void* y_h = nullptr;
  void* y_c = nullptr;

  // What the GEMMs leave, without a bias.
  float* of_input = nullptr;        // [the rows of X, directions, gates, hidden]
  float* of_state = nullptr;        // [directions, batch, early_gates, hidden]
  float* of_reset_state = nullptr;  // [directions, batch, hidden], if the reset comes first.
  // The state is float32 in a layer of any type. `factor`, in that type, is what the next GEMM reads.
  float* h = nullptr;
  float* c = nullptr;
  void* factor = nullptr;
  // If set, receives how many elements of X come before the end of the longest sequence.
  int64_t* used_count = nullptr;
  Fault* fault = nullptr;

  Element type = Element::kFloat32;
  Cell cell = Cell::kRnn;
  bool reversed = false, batch_first = false, resets_first = false, couples_gates = false;
  float clip = 0;
  GateFunction functions[2][3];  // Of each direction.
  int64_t directions = 1, steps = 0, batch = 0, features = 0, hidden = 0;
  int64_t step = 0;

  FRIT_EVERYWHERE int gates() const { return static_cast<int>(cell); }
  FRIT_EVERYWHERE int early_gates() const { return resets_first ? 2 : gates(); }
  FRIT_EVERYWHERE int64_t units() const { return directions * batch * hidden; }
};

KernelFor<RecurrentArgs> StartSequencesKernel();
KernelFor<RecurrentArgs> ResetStateKernel();
KernelFor<RecurrentArgs> AdvanceStateKernel();

}  // namespace frit::cuda
