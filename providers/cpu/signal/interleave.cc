#include "providers/cpu/signal/interleave.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/signal/interleave.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kWide;
constexpr hn::Rebind<float, hn::ScalableTag<double>> kNarrow;
using Wide = hn::Vec<hn::ScalableTag<double>>;
constexpr int64_t kPairs = hn::MaxLanes(kWide);
static_assert(SignalGroup::kMostSignals == 4);

HWY_INLINE void LoadPairs(const float* pairs, Wide& real, Wide& imaginary) {
  auto even = hn::Zero(kNarrow), odd = even;
  hn::LoadInterleaved2(kNarrow, pairs, even, odd);
  real = hn::PromoteTo(kWide, even);
  imaginary = hn::PromoteTo(kWide, odd);
}

int64_t InterleaveSignals(const GroupSignals<const float> signals, const float* window, int64_t count,
                          const SignalGroup group) {
  Wide even_weights = hn::Set(kWide, 1), odd_weights = even_weights;
  int64_t k = 0;
  for (; k + kPairs <= count; k += kPairs) {
    if (window != nullptr) LoadPairs(window + 2 * k, even_weights, odd_weights);
    Wide real[4], imaginary[4];
#pragma GCC unroll 4
    for (int s = 0; s < 4; ++s) {
      LoadPairs(signals[s] + 2 * k, real[s], imaginary[s]);
      real[s] = hn::Mul(real[s], even_weights);
      imaginary[s] = hn::Mul(imaginary[s], odd_weights);
    }
    hn::StoreInterleaved4(real[0], real[1], real[2], real[3], kWide, group.real + 4 * k);
    hn::StoreInterleaved4(imaginary[0], imaginary[1], imaginary[2], imaginary[3], kWide, group.imaginary + 4 * k);
  }
  return k;
}

int64_t SeparateSignals(const SignalGroup group, Complex scales, int64_t count, const GroupSignals<float> signals) {
  int64_t k = 0;
  for (; k + kPairs <= count; k += kPairs) {
    Wide real[4], imaginary[4];
    hn::LoadInterleaved4(kWide, group.real + 4 * k, real[0], real[1], real[2], real[3]);
    hn::LoadInterleaved4(kWide, group.imaginary + 4 * k, imaginary[0], imaginary[1], imaginary[2], imaginary[3]);
#pragma GCC unroll 4
    for (int s = 0; s < 4; ++s) {
      hn::StoreInterleaved2(hn::DemoteTo(kNarrow, hn::Mul(real[s], hn::Set(kWide, scales.real))),
                            hn::DemoteTo(kNarrow, hn::Mul(imaginary[s], hn::Set(kWide, scales.imaginary))), kNarrow,
                            signals[s] + 2 * k);
    }
  }
  return k;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(InterleaveSignals);
HWY_EXPORT(SeparateSignals);

int64_t InterleaveSignals(const GroupSignals<const float>& signals, const float* window, int64_t count,
                          const SignalGroup& group) {
  return HWY_DYNAMIC_DISPATCH(InterleaveSignals)(signals, window, count, group);
}

int64_t SeparateSignals(const SignalGroup& group, Complex scales, int64_t count, const GroupSignals<float>& signals) {
  return HWY_DYNAMIC_DISPATCH(SeparateSignals)(group, scales, count, signals);
}

}  // namespace frit::cpu
#endif
