#pragma once

#include "providers/cpu/signal/fft.h"
#include "src/base/shape.h"

// The passes of an FFT over a group of signals. Each reads `x` and writes `y`, which lies elsewhere.
namespace frit::cpu {

// A butterfly costs the square of its radix.
inline constexpr int64_t kLargestRadix = 61;

struct FftStage {
  int64_t radix;              // 2, 4 or odd.
  int64_t stride;             // The product of the radices before.
  Span<const Complex> roots;  // e^(-2 pi i k / n), for each of the n values.
};

void ApplyButterflies(const FftStage& stage, const SignalGroup& x, const SignalGroup& y);

// y[k] = x[k] * factors[k].
void MultiplyValues(Span<const Complex> factors, const SignalGroup& x, const SignalGroup& y);

// From the `size` bins of a folded signal, the first size + 1 bins of the real signal, or all. `roots` are the first
// size / 2 + 1 of its length.
void Unfold(Span<const Complex> roots, int64_t size, bool is_two_sided, const SignalGroup& x, const SignalGroup& y);

}  // namespace frit::cpu
