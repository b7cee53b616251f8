#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/recurrent_arguments.h"
#include "providers/cuda/kernels/threads.h"

// What RNN, GRU and LSTM do between their GEMMs. A thread has one unit of the state, with all of its gates. The lengths
// are read here, so the launches are the same for any lengths, and replay as one graph.
namespace frit::cuda {

FRIT_DEVICE float ApplyGate(const RecurrentArgs::GateFunction& function, float x) {
  using Gate = RecurrentArgs::Gate;
  switch (function.kind) {
    case Gate::kRelu:
      return x < 0 ? 0 : x;
    case Gate::kTanh:
      return tanhf(x);
    case Gate::kSigmoid:
      return Sigmoid(x);
    case Gate::kAffine:
      return function.alpha * x + function.beta;
    case Gate::kLeakyRelu:
      return x < 0 ? function.alpha * x : x;
    case Gate::kThresholdedRelu:
      return x < function.alpha ? 0 : x;
    case Gate::kScaledTanh:
      return function.alpha * tanhf(function.beta * x);
    case Gate::kHardSigmoid:
      return ClampToUnit(function.alpha * x + function.beta);
    case Gate::kElu:
      return x < 0 ? function.alpha * expm1f(x) : x;
    case Gate::kSoftsign:
      return x / (1 + fabsf(x));
    default:
      return Softplus(x);
  }
}

class RecurrentUnit {
 public:
  using Args = RecurrentArgs;

  FRIT_DEVICE RecurrentUnit(const Args& args, int64_t index)
      : args_(args),
        index_(index),
        unit_(index % args.hidden),
        sequence_(index / args.hidden % args.batch),
        direction_(index / args.hidden >= args.batch ? 1 : 0),
        length_(LengthOf(args, sequence_)),
        // Steps past the end of a sequence stay in place, to be zeroed.
        time_((args.reversed || direction_ == 1) && args.step < length_ ? length_ - 1 - args.step : args.step) {}

  // A length that is out of range is a fault, and counts as zero.
  static FRIT_DEVICE int64_t LengthOf(const Args& args, int64_t sequence) {
    const int64_t length = args.lengths != nullptr ? args.lengths[sequence] : args.steps;
    if (length >= 0 && length <= args.steps) return length;
    if (Claim(&args.fault->raised)) {
      args.fault->is_length = true;
      args.fault->index = length;
      args.fault->size = args.steps;
    }
    return 0;
  }

  // An empty sequence ends with a state of zeros.
  FRIT_DEVICE void Start() const {
    const float h = length_ > 0 ? Load(args_.initial_h, StateOffset()) : 0;
    const float c = length_ > 0 ? Load(args_.initial_c, StateOffset()) : 0;
    Keep(h, c, /*is_final=*/length_ == 0);
  }

  FRIT_DEVICE void Reset() const {
    Store(args_.factor, index_, args_.step < length_ ? Open(0, Sum(1)) * args_.h[index_] : 0);
  }

  FRIT_DEVICE void Advance() const {
    float h = 0, c = 0;
    if (args_.step < length_) {
      h = args_.cell == Args::Cell::kLstm  ? NextOfLstm(c)
          : args_.cell == Args::Cell::kGru ? NextOfGru()
                                           : Open(0, Sum(0));
    }
    Keep(h, c, /*is_final=*/args_.step == length_ - 1);
    const int64_t row = args_.batch_first ? InputRow() * args_.directions + direction_
                                          : (time_ * args_.directions + direction_) * args_.batch + sequence_;
    Store(args_.y, row * args_.hidden + unit_, h);
  }

 private:
  // The gates are z, r and h.
  FRIT_DEVICE float NextOfGru() const {
    const float update = Open(0, Sum(0));
    const float recalled =
        args_.resets_first ? args_.of_reset_state[index_] + Bias(1, 2) : Open(0, Sum(1)) * OfState(2);
    return (1 - update) * Open(1, recalled + OfInput(2)) + update * args_.h[index_];
  }

  // The gates are i, o, f and c.
  FRIT_DEVICE float NextOfLstm(float& c) const {
    const float sums[] = {Sum(0), Sum(1), Sum(2), Sum(3)};
    c = args_.c[index_];
    const auto open = [&](int gate) {
      if (args_.peepholes == nullptr) return Open(0, sums[gate]);
      return Open(0, sums[gate] + c * Load(args_.peepholes, (3 * direction_ + gate) * args_.hidden + unit_));
    };
    const float input = open(0);
    c = (args_.couples_gates ? 1 - input : open(2)) * c + input * Open(1, sums[3]);
    return open(1) * ApplyGate(args_.functions[direction_][2], c);
  }

  FRIT_DEVICE float Open(int function, float sum) const {
    return ApplyGate(args_.functions[direction_][function], Smaller(Larger(sum, -args_.clip), args_.clip));
  }

  FRIT_DEVICE float Sum(int gate) const { return OfState(gate) + OfInput(gate); }
  FRIT_DEVICE float OfInput(int gate) const {
    const int64_t row = InputRow() * args_.directions + direction_;
    return args_.of_input[(row * args_.gates() + gate) * args_.hidden + unit_] + Bias(0, gate);
  }
  FRIT_DEVICE float OfState(int gate) const {
    const int64_t row = direction_ * args_.batch + sequence_;
    return args_.of_state[(row * args_.early_gates() + gate) * args_.hidden + unit_] + Bias(1, gate);
  }
  // The first half goes with W, and the second with R.
  FRIT_DEVICE float Bias(int half, int gate) const {
    return Load(args_.bias, ((2 * direction_ + half) * args_.gates() + gate) * args_.hidden + unit_);
  }

  FRIT_DEVICE int64_t InputRow() const {
    return args_.batch_first ? sequence_ * args_.steps + time_ : time_ * args_.batch + sequence_;
  }
  FRIT_DEVICE int64_t StateOffset() const {
    return args_.batch_first ? (sequence_ * args_.directions + direction_) * args_.hidden + unit_ : index_;
  }

  FRIT_DEVICE void Keep(float h, float c, bool is_final) const {
    args_.h[index_] = h;
    args_.c[index_] = c;
    Store(args_.factor, index_, h);
    if (!is_final) return;
    Store(args_.y_h, StateOffset(), h);
    Store(args_.y_c, StateOffset(), c);
  }

  // An operand that is left out is zero.
  FRIT_DEVICE float Load(const void* data, int64_t at) const {
    float value[1] = {0};
    if (data != nullptr) LoadPack(data, args_.type, at, value);
    return value[0];
  }
  FRIT_DEVICE void Store(void* data, int64_t at, float value) const {
    const float values[] = {value};
    if (data != nullptr) StorePack(data, args_.type, at, values);
  }

  const Args& args_;
  int64_t index_, unit_, sequence_;
  int direction_;
  int64_t length_, time_;
};

struct StartSequences : ThreadPerItem {
  using Args = RecurrentArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units(); i += ItemStep()) RecurrentUnit(args, i).Start();
    if (args.used_count == nullptr || FirstItem() > 0) return;
    int64_t longest = 0;
    for (int64_t i = 0; i < args.batch; ++i) longest = Larger(longest, RecurrentUnit::LengthOf(args, i));
    *args.used_count = longest * args.batch * args.features;
  }
};

// Of a GRU whose reset gate comes before its last GEMM.
struct ResetState : ThreadPerItem {
  using Args = RecurrentArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units(); i += ItemStep()) RecurrentUnit(args, i).Reset();
  }
};

struct AdvanceState : ThreadPerItem {
  using Args = RecurrentArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units(); i += ItemStep()) RecurrentUnit(args, i).Advance();
  }
};

}  // namespace frit::cuda
