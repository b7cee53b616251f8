#include "src/generate/scores.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/generate/scores.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace frit::generate::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::Vec<hn::ScalableTag<float>>;
constexpr hn::ScalableTag<float> kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

// Lanes past the row's end are banned tokens.
HWY_INLINE Floats LoadAt(Span<const float> scores, size_t at) {
  if (HWY_LIKELY(at + kLanes <= scores.size())) return hn::LoadU(kFloats, scores.data() + at);
  const Floats banned = hn::Set(kFloats, -std::numeric_limits<float>::infinity());
  return hn::LoadNOr(banned, kFloats, scores.data() + at, scores.size() - at);
}

// Highway's own would make subnormal numbers, which are slow, and lose a NaN.
HWY_INLINE Floats ExpOfNonPositive(Floats x) {
  const Floats least = hn::Set(kFloats, -87);
  return hn::IfThenElse(hn::Ge(x, least), hn::Exp(kFloats, hn::Max(x, least)), hn::IfThenElseZero(hn::IsNaN(x), x));
}

float Largest(Span<const float> scores) {
  Floats largest = hn::Set(kFloats, -std::numeric_limits<float>::infinity());
  for (size_t at = 0; at < scores.size(); at += kLanes) largest = hn::Max(largest, LoadAt(scores, at));
  return hn::ReduceMax(kFloats, largest);
}

// Short runs are added in double, as the many unlikely tokens would vanish beside the likeliest in a float.
template <class Term>
HWY_INLINE double SumOver(size_t count, const Term& term) {
  constexpr size_t kRun = 256;
  double total = 0;
  for (size_t start = 0; start < count; start += kRun) {
    Floats sum = hn::Zero(kFloats);
    for (size_t at = start; at < std::min(start + kRun, count); at += kLanes) sum = hn::Add(sum, term(at));
    total += hn::ReduceSum(kFloats, sum);
  }
  return total;
}

double Total(Span<const float> weights) {
  return SumOver(weights.size(), [&](size_t at) HWY_ATTR { return hn::ZeroIfNegative(LoadAt(weights, at)); });
}

double SumOfExponentials(Span<const float> scores, float largest) {
  return SumOver(scores.size(), [&](size_t at) HWY_ATTR {
    return ExpOfNonPositive(hn::Sub(LoadAt(scores, at), hn::Set(kFloats, largest)));
  });
}

void Exponentiate(Span<float> scores, float largest, float temperature) {
  for (size_t at = 0; at < scores.size(); at += kLanes) {
    const Floats below = hn::Sub(LoadAt(scores, at), hn::Set(kFloats, largest));
    const Floats weights = ExpOfNonPositive(hn::Div(below, hn::Set(kFloats, temperature)));
    if (HWY_LIKELY(at + kLanes <= scores.size())) {
      hn::StoreU(weights, kFloats, scores.data() + at);
    } else {
      hn::StoreN(weights, kFloats, scores.data() + at, scores.size() - at);
    }
  }
}

size_t NextAbove(Span<const float> scores, size_t begin, float bound) {
  for (size_t at = begin; at < scores.size(); at += kLanes) {
    const auto above = hn::Not(hn::Le(LoadAt(scores, at), hn::Set(kFloats, bound)));
    if (!hn::AllFalse(kFloats, above)) return at + hn::FindKnownFirstTrue(kFloats, above);
  }
  return scores.size();
}

}  // namespace frit::generate::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::generate {

HWY_EXPORT(Largest);
HWY_EXPORT(Total);
HWY_EXPORT(SumOfExponentials);
HWY_EXPORT(Exponentiate);
HWY_EXPORT(NextAbove);

float Largest(Span<const float> scores) { return HWY_DYNAMIC_DISPATCH(Largest)(scores); }

double Total(Span<const float> weights) { return HWY_DYNAMIC_DISPATCH(Total)(weights); }

double SumOfExponentials(Span<const float> scores, float largest) {
  return HWY_DYNAMIC_DISPATCH(SumOfExponentials)(scores, largest);
}

void Exponentiate(Span<float> scores, float largest, float temperature) {
  HWY_DYNAMIC_DISPATCH(Exponentiate)(scores, largest, temperature);
}

size_t NextAbove(Span<const float> scores, size_t begin, float bound) {
  // Where most scores are above the bound, the next one is the cheapest to try.
  if (begin < scores.size() && scores[begin] > bound) return begin;
  return HWY_DYNAMIC_DISPATCH(NextAbove)(scores, begin, bound);
}

}  // namespace frit::generate
#endif
