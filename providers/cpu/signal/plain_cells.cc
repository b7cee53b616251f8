#include "providers/cpu/signal/plain_cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/signal/plain_cells.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/math-inl.h"

// One function to a loop: each is a long chain of instructions, and the processor overlaps only short iterations.
HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using recurrent::Units;

// Takes the sigmoid of the first `gates` gates, in place.
HWY_INLINE void OpenGates(const Units<float>& u, int64_t gates) {
  const bool are_adjacent = u.count == u.hidden;
  for (int64_t gate = 0; gate < (are_adjacent ? 1 : gates); ++gate) {
    float* sums = u.sums + gate * u.hidden;
    const float* projected = u.projected + gate * u.hidden;
    ForEachVector(are_adjacent ? gates * u.count : u.count,
                  [=](auto at) HWY_ATTR { at.Store(Sigmoid(hn::Add(at.Load(sums), at.Load(projected))), sums); });
  }
}

void UpdatePlainLstm(const Units<float>& u) {
  OpenGates(u, 3);
  const float *input = u.sums, *output = input + u.hidden, *forget = output + u.hidden;
  const float *sums = forget + u.hidden, *projected = u.projected + 3 * u.hidden;
  float *c = u.memory, *h = u.next_h;
  ForEachVector(u.count, [=](auto at) HWY_ATTR {
    const Floats candidate = Tanh(hn::Add(at.Load(sums), at.Load(projected)));
    at.Store(hn::MulAdd(at.Load(input), candidate, hn::Mul(at.Load(forget), at.Load(c))), c);
  });
  ForEachVector(u.count, [=](auto at) HWY_ATTR { at.Store(hn::Mul(at.Load(output), Tanh(at.Load(c))), h); });
}

void ResetPlainGru(const Units<float>& u) {
  OpenGates(u, 2);
  ForEachVector(u.count, [u](auto at) HWY_ATTR {
    at.Store(at.Load(u.sums), u.memory);
    at.Store(hn::Mul(at.Load(u.sums + u.hidden), at.Load(u.before_reset)), u.after_reset);
  });
}

void UpdatePlainGru(const Units<float>& u) {
  ForEachVector(u.count, [u](auto at) HWY_ATTR {
    const Floats candidate = Tanh(hn::Add(at.Load(u.sums + 2 * u.hidden), at.Load(u.projected + 2 * u.hidden)));
    const Floats update = at.Load(u.memory);
    at.Store(hn::MulAdd(hn::Sub(Splat(1), update), candidate, hn::Mul(update, at.Load(u.h))), u.next_h);
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(UpdatePlainLstm);
HWY_EXPORT(ResetPlainGru);
HWY_EXPORT(UpdatePlainGru);

void recurrent::UpdatePlainLstm(const Units<float>& units) { HWY_DYNAMIC_DISPATCH(UpdatePlainLstm)(units); }
void recurrent::ResetPlainGru(const Units<float>& units) { HWY_DYNAMIC_DISPATCH(ResetPlainGru)(units); }
void recurrent::UpdatePlainGru(const Units<float>& units) { HWY_DYNAMIC_DISPATCH(UpdatePlainGru)(units); }

}  // namespace frit::cpu
#endif
