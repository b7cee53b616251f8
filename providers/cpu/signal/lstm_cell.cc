#include "providers/cpu/signal/lstm_cell.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/signal/lstm_cell.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// One function to a loop: each is a long chain of instructions, and the processor overlaps only short iterations.
void UpdatePlainLstm(float* gates, const float* projected, int64_t hidden, float* h, float* c) {
  const float *input = gates, *output = gates + hidden, *forget = gates + 2 * hidden;
  ForEachVector(3 * hidden,
                [=](auto at) HWY_ATTR { at.Store(Sigmoid(hn::Add(at.Load(gates), at.Load(projected))), gates); });
  ForEachVector(hidden, [=](auto at) HWY_ATTR {
    const Floats candidate = Tanh(hn::Add(at.Load(gates + 3 * hidden), at.Load(projected + 3 * hidden)));
    at.Store(hn::MulAdd(at.Load(input), candidate, hn::Mul(at.Load(forget), at.Load(c))), c);
  });
  ForEachVector(hidden, [=](auto at) HWY_ATTR { at.Store(hn::Mul(at.Load(output), Tanh(at.Load(c))), h); });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(UpdatePlainLstm);

void UpdatePlainLstm(float* gates, const float* projected, int64_t hidden, float* h, float* c) {
  HWY_DYNAMIC_DISPATCH(UpdatePlainLstm)(gates, projected, hidden, h, c);
}

}  // namespace frit::cpu
#endif
