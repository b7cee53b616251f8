#pragma once

#include "providers/cpu/quantized/integer_tile.h"

namespace frit::cpu {

// Products of unsigned and signed bytes. An entry leaves a product's corrections, and the excesses of its capped rows
// unless they are dense, to MultiplyIntegers.
struct IntegerMicrokernels {
  // The fastest way. `multiply` also takes the one that PlainFormat() gives instead.
  Dot dot;
  void (*multiply)(const IntegerProduct& product);
  // For a unit whose sums arrive in blocks of its own, which are handed on as they are. It writes no result, ignores
  // the zero point, and returns false to leave the product to `multiply`. May be null.
  bool (*stream)(const IntegerProduct& product, IntegerSumsReceiver receive) = nullptr;
};

// IntegerMicrokernels::stream for AMX.
bool StreamMatrixBytes(const IntegerProduct& product, IntegerSumsReceiver receive);

}  // namespace frit::cpu
