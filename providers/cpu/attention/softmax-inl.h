// Attention between its two products: from one block's scores to weights, and from blocks to a row's result.

#if defined(FRIT_ATTENTION_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_ATTENTION_SOFTMAX_INL_H
#undef FRIT_ATTENTION_SOFTMAX_INL_H
#else
#define FRIT_ATTENTION_SOFTMAX_INL_H
#endif

#include "providers/cpu/attention/tiling.h"
#include "providers/cpu/simd/math-inl.h"
#include "providers/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::softmax {

using attention::KeyRange;
using attention::Row;
using attention::Weights;

HWY_INLINE Floats Hidden(const AttentionProblem& problem, Floats scores) {
  return problem.mask_replaces ? Splat(problem.mask_value) : hn::Add(scores, Splat(problem.mask_value));
}

inline void Hide(const AttentionProblem& problem, float* scores, int64_t count) {
  ForEachVector(count, [&](auto at) HWY_ATTR { at.Store(Hidden(problem, at.Load(scores)), scores); });
}

inline void HideWhereFalse(const AttentionProblem& problem, float* scores, const bool* mask, int64_t count) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  const hn::RebindToSigned<FloatTag> integers;
  ForEachVector(count, [&](auto at) HWY_ATTR {
    const auto flags =
        hn::LoadN(bytes, reinterpret_cast<const uint8_t*>(mask) + at.index, std::min(kLanes, count - at.index));
    const auto hidden = hn::RebindMask(kFloats, hn::Eq(hn::PromoteTo(integers, flags), hn::Zero(integers)));
    at.Store(hn::IfThenElse(hidden, Hidden(problem, at.Load(scores)), at.Load(scores)), scores);
  });
}

// Applies the soft cap, the bias and the mask to one row's scores for `keys`.
inline void Adjust(const AttentionProblem& problem, const Row& row, KeyRange keys, float* scores) {
  if (const Floats cap = Splat(problem.softcap); problem.softcap > 0) {
    ForEachVector(keys.size(),
                  [&](auto at) HWY_ATTR { at.Store(hn::Mul(Tanh(hn::Div(at.Load(scores), cap)), cap), scores); });
  }
  if (const float* bias = row.bias; bias != nullptr) {
    const bool per_key = problem.bias.column != 0;
    ForEachVector(keys.size(), [&](auto at) HWY_ATTR {
      at.Store(hn::Add(at.Load(scores), per_key ? at.Load(bias + keys.begin) : Splat(*bias)), scores);
    });
  }
  const KeyRange visible = row.visible.Within(keys);
  if (visible.size() < keys.size()) {
    Hide(problem, scores, visible.begin - keys.begin);
    Hide(problem, scores + (visible.end - keys.begin), keys.end - visible.end);
  }
  if (row.holes != nullptr) {
    HideWhereFalse(problem, scores + (visible.begin - keys.begin), row.holes + visible.begin, visible.size());
  }
}

// Turns the columns `used` of a strip's scores into weights, relative to each row's largest. The rest of their first
// and last vectors gets no weight.
HWY_NOINLINE inline void Weigh(float* scores, int64_t stride, int64_t rows, KeyRange used, Weights* weights) {
  const int64_t count = RoundUp(used.end, kLanes), last = count - kLanes;
  const auto before = hn::FirstN(kFloats, used.begin), inside = hn::FirstN(kFloats, used.end - last);
  // The rows go through each stage together, so that their chains of dependent steps overlap.
  for (int64_t r = 0; used.size() < count && r < rows; ++r) {
    float* row = scores + r * stride;
    hn::Store(hn::IfThenElse(before, Splat(kMinusInfinity), hn::Load(kFloats, row)), kFloats, row);
    hn::Store(hn::IfThenElse(inside, hn::Load(kFloats, row + last), Splat(kMinusInfinity)), kFloats, row + last);
  }
  for (int64_t r = 0; r < rows; ++r) weights[r].largest = Largest(scores + r * stride, count);
  for (int64_t r = 0; r < rows; ++r) {
    float* row = scores + r * stride;
    // If all scores are -infinity, their weights must be zero rather than NaN.
    const Floats shift = Splat(weights[r].largest == kMinusInfinity ? 0 : weights[r].largest);
    Floats sum = Splat(0);
    for (int64_t j = 0; j < count; j += kLanes) {
      const Floats weight = ExpOfNonPositive(hn::Sub(hn::Load(kFloats, row + j), shift));
      hn::Store(weight, kFloats, row + j);
      sum = hn::Add(sum, weight);
    }
    weights[r].sum = hn::ReduceSum(kFloats, sum);
  }
}

// Adds a block's result to that of the blocks before, scaling whichever has the smaller scores. A row's totals are
// undefined while its sum is zero.
HWY_NOINLINE inline void Merge(const attention::Partial& partial, Span<Row> rows, float* totals, int64_t size) {
  for (size_t r = 0; r < rows.size(); ++r, totals += size) {
    const Weights before = rows[r].weights, added = partial.weights[r];
    const float* added_totals = partial.totals + r * size;
    if (added.sum == 0) continue;
    if (before.sum == 0) {
      rows[r].weights = added;
      for (int64_t c = 0; c < size; c += kLanes) hn::Store(hn::Load(kFloats, added_totals + c), kFloats, totals + c);
      continue;
    }
    const float largest = std::max(before.largest, added.largest);
    const Floats keep = ExpOfNonPositive(Splat(before.largest - largest));
    const Floats add = ExpOfNonPositive(Splat(added.largest - largest));
    const auto merged = [&](Floats old, Floats other) HWY_ATTR { return hn::MulAdd(old, keep, hn::Mul(other, add)); };
    rows[r].weights = {largest, hn::GetLane(merged(Splat(before.sum), Splat(added.sum)))};
    for (int64_t c = 0; c < size; c += kLanes) {
      hn::Store(merged(hn::Load(kFloats, totals + c), hn::Load(kFloats, added_totals + c)), kFloats, totals + c);
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE::softmax
HWY_AFTER_NAMESPACE();

#endif
