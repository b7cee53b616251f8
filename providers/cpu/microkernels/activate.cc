#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/activate.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/activate-inl.h"
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

void ActivateInTurn(const Activation& activation, const float* source, float* target, int64_t count) {
  const auto apply = [&](const auto& function) HWY_ATTR {
    ForEachVector(count, [&](auto at) HWY_ATTR { at.Store(function(at.Load(source)), target); });
  };
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto hard_sigmoid = [=](Floats x) HWY_ATTR { return AtMost(AtLeast(Polynomial(x, alpha, beta), 0), 1); };
  switch (activation.kind) {
    using enum Activation::Kind;
    case Activation::Kind::kNone:
      return apply([](Floats x) HWY_ATTR { return x; });
    case kRelu:
      return apply([](Floats x) HWY_ATTR { return AtLeast(x, 0); });
    case kGelu:
      return apply([](Floats x) HWY_ATTR { return Gelu(x); });
    case kGeluTanh:
      return apply([](Floats x) HWY_ATTR { return GeluTanh(x); });
    case kSilu:
      return apply([=](Floats x) HWY_ATTR { return Silu(x, alpha); });
    case kTanh:
      return apply([](Floats x) HWY_ATTR { return Tanh(x); });
    case kSigmoid:
      return apply([](Floats x) HWY_ATTR { return Sigmoid(x); });
    case kClip:
      return apply([=](Floats x) HWY_ATTR { return AtMost(AtLeast(x, alpha), beta); });
    case kLeakyRelu:
      return apply([=](Floats x) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, Splat(alpha)), x); });
    case kHardSigmoid:
      return apply(hard_sigmoid);
    case kHardSwish:
      return apply([=](Floats x) HWY_ATTR { return hn::Mul(x, hard_sigmoid(x)); });
  }
}

// An exponential is one long chain of dependent instructions, and the processor looks too little ahead to overlap
// several. Four chains that the compiler weaves together take a third less time.
#if HWY_COMPILER_GCC_ACTUAL
#define FRIT_INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define FRIT_INTERLEAVED
#endif

constexpr int64_t kChains = 4;

// Where the chains' vectors lie in a matrix, and how far they move in each turn.
struct Walk {
  // Over rows of `Vectors` each, which divides kChains.
  template <int64_t Vectors>
  static Walk Over(int64_t stride) {
    Walk walk = {.step = kChains / Vectors * stride};
    for (int64_t i = 0; i < kChains; ++i) walk.places[i] = i / Vectors * stride + i % Vectors * kLanes;
    return walk;
  }

  std::array<int64_t, kChains> places;
  int64_t step;
};

// Silu's factor is nearly always 1, and a sign costs less than a multiplication.
enum class Costly : uint8_t { kPlainSilu, kSilu, kGelu, kGeluTanh };

template <Costly Kind>
FRIT_INTERLEAVED HWY_NOINLINE void Interleave(const float* source, Walk from, float* target, Walk to, int64_t turns,
                                              float alpha) {
  using enum Costly;
  for (; turns > 0; --turns, source += from.step, target += to.step) {
    Floats results[kChains];
#pragma GCC unroll 4
    for (int i = 0; i < kChains; ++i) {
      const Floats x = hn::LoadU(kFloats, source + from.places[i]);
      results[i] = Kind == kGelu ? Gelu(x) : Kind == kGeluTanh ? GeluTanh(x) : Silu(x, Kind == kSilu ? alpha : 1);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kChains; ++i) hn::StoreU(results[i], kFloats, target + to.places[i]);
  }
}
#undef FRIT_INTERLEAVED

using Interleaved = decltype(&Interleave<Costly::kSilu>);

Interleaved FindInterleaved(const Activation& activation) {
  using enum Activation::Kind;
  if (activation.kind == kSilu)
    return activation.alpha == 1 ? Interleave<Costly::kPlainSilu> : Interleave<Costly::kSilu>;
  if (activation.kind == kGelu) return Interleave<Costly::kGelu>;
  return activation.kind == kGeluTanh ? Interleave<Costly::kGeluTanh> : nullptr;
}

// For the first `Vectors` of each row.
template <int64_t Vectors>
HWY_INLINE void InterleaveRows(Interleaved function, const ActivatedRows& matrix, float alpha) {
  constexpr int64_t kRows = kChains / Vectors;
  Walk from = Walk::Over<Vectors>(matrix.source_stride), to = Walk::Over<Vectors>(matrix.target_stride);
  const int64_t left = matrix.rows % kRows, done = matrix.rows - left;
  function(matrix.source, from, matrix.target, to, done / kRows, alpha);
  if (left == 0) return;
  // The chains that are left over repeat the first vector.
  for (Walk* walk : {&from, &to}) std::fill(walk->places.begin() + left * Vectors, walk->places.end(), 0);
  function(matrix.source + done * matrix.source_stride, from, matrix.target + done * matrix.target_stride, to, 1,
           alpha);
}

void ActivateRow(const Activation& activation, const float* source, float* target, int64_t count) {
  const Interleaved function = FindInterleaved(activation);
  const int64_t done = function != nullptr ? count - count % kLanes : 0;
  if (done > 0) InterleaveRows<1>(function, {source, kLanes, target, kLanes, done / kLanes, kLanes}, activation.alpha);
  if (done < count) ActivateInTurn(activation, source + done, target + done, count - done);
}

}  // namespace

void Activate(const Activation& activation, float* values, int64_t count) {
  ActivateRow(activation, values, values, count);
}

void Activate(const Activation& activation, const ActivatedRows& matrix) {
  const auto& [source, source_stride, target, target_stride, rows, columns] = matrix;
  if (source_stride == columns && target_stride == columns)
    return ActivateRow(activation, source, target, rows * columns);
  const Interleaved function = FindInterleaved(activation);
  if (function == nullptr || columns % kLanes != 0) {
    for (int64_t row = 0; row < rows; ++row)
      ActivateRow(activation, source + row * source_stride, target + row * target_stride, columns);
    return;
  }
  // Two vectors side by side fill a cache line on AVX2.
  int64_t column = 0;
  const auto from_there = [&] {
    return ActivatedRows{source + column, source_stride, target + column, target_stride, rows, columns - column};
  };
  for (; column + 2 * kLanes <= columns; column += 2 * kLanes)
    InterleaveRows<2>(function, from_there(), activation.alpha);
  if (column < columns) InterleaveRows<1>(function, from_there(), activation.alpha);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
