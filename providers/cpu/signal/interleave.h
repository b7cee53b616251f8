#pragma once

#include <array>

#include "providers/cpu/signal/fft.h"

// Between a full group and its signals in float32, where each is consecutive pairs of a real and an imaginary part.
// Both functions stop at the last whole vector, and return how many of the `count` pairs they have moved.
namespace frit::cpu {

template <class T>
using GroupSignals = std::array<T*, SignalGroup::kMostSignals>;

// `window` may be null, and is laid out like a signal.
int64_t InterleaveSignals(const GroupSignals<const float>& signals, const float* window, int64_t count,
                          const SignalGroup& group);
int64_t SeparateSignals(const SignalGroup& group, Complex scales, int64_t count, const GroupSignals<float>& signals);

}  // namespace frit::cpu
