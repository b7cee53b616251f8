#include "providers/cpu/quantized/requantize.h"

#include <algorithm>
#include <limits>

#include "providers/cpu/quantized/level_ops.h"
#include "src/ops/vision/quantized_conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/requantize.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

static_assert(FilterRange::kMost % kLevelLanes == 0);

// What a vector of filters does to its sums.
struct Affine {
  HWY_INLINE LevelSums Sum(const int32_t* sums) const { return hn::Add(hn::LoadU(LevelSumTag(), sums), addends); }
  HWY_INLINE Floats Real(const int32_t* sums) const {
    return hn::MulAdd(hn::ConvertTo(kFloats, Sum(sums)), scales, shifts);
  }

  LevelSums addends;
  Floats scales, shifts;
};

template <class T>
HWY_INLINE auto Load(const PerFilter<T>& parameter, int64_t first, int64_t count) {
  const hn::ScalableTag<T> tag;
  if (parameter.values == nullptr) return hn::Zero(tag);
  return parameter.is_single ? hn::Set(tag, *parameter.values) : LoadFirst(tag, parameter.values + first, count);
}

HWY_INLINE Affine AffineOf(const Requantization& to, const FilterRange& filters, int64_t column) {
  const LevelSumTag words;
  const int64_t first = filters.first + column, count = filters.count - column;
  if (count <= 0) return {hn::Zero(words), Splat(0), Splat(0)};
  const LevelSums excess = hn::Mul(hn::Set(words, filters.zero_point), hn::LoadU(words, filters.totals + column));
  Floats scales = hn::Div(hn::Mul(Splat(to.factor), Load(to.scales, first, count)), Splat(to.divisor));
  if (to.dtype != kFloat32) {
    // So that a sum of zero stays zero.
    constexpr float kLargest = std::numeric_limits<float>::max();
    scales = hn::Clamp(scales, Splat(-kLargest), Splat(kLargest));
  }
  return {hn::Sub(Load(to.addends, first, count), excess), scales,
          hn::Div(Load(to.shifts, first, count), Splat(to.divisor))};
}

// Another core may have read the result's memory last, and the processor does not foresee stores this far apart.
constexpr int64_t kPrefetchRows = 24;

HWY_INLINE void PrefetchForWriting(const void* array, int64_t offset) {
#if HWY_ARCH_X86
  // The compiler would not use this instruction, which the oldest processors ignore.
  asm("prefetchw (%0,%1)" : : "r"(array), "r"(offset));
#else
  __builtin_prefetch(static_cast<const char*>(array) + offset, 1);
#endif
}

// The rows of some filters' sums, and where their results go.
struct Strip {
  int64_t rows, columns;
  const int32_t* sums;
  int64_t stride;
  int64_t offset;  // Into the result.
};

// A vector of levels is one row of the strip or, if the strip is narrow, two.
template <int kRows, bool kAdds>
HWY_NOINLINE HWY_FLATTEN void StoreLevels(const Requantization& to, const Affine* affines, const Strip& strip) {
  const LevelTag tag;
  const hn::Half<LevelTag> half;
  // Copies, which the stores cannot alias.
  const Affine a = affines[0], b = affines[1], c = affines[kRows == 1 ? 2 : 0], d = affines[kRows == 1 ? 3 : 1];
  const Rounder rounder(to.rounding);
  [[maybe_unused]] const Combiner combiner(to.addition);
  const LevelTable* table = to.table;
  const uint8_t* residual = to.residual;
  auto* result = static_cast<uint8_t*>(to.result);
  const int64_t step = to.filters;
  auto [rows, columns, sums, stride, offset] = strip;
  for (; rows > 0; rows -= kRows, sums += kRows * stride, offset += kRows * step) {
    for (int r = 0; r < kRows; ++r) PrefetchForWriting(result, offset + (kPrefetchRows + r) * step);
    // An odd last row is done twice.
    const int64_t next = rows > 1 ? 1 : 0;
    const int32_t* upper = sums + (kRows == 1 ? 2 * kLanes : next * stride);
    Levels levels = rounder.FromConsecutive(a.Real(sums), b.Real(sums + kLanes), c.Real(upper), d.Real(upper + kLanes));
    if (table != nullptr) levels = LookUp(*table, levels);
    if constexpr (kRows == 1) {
      if constexpr (kAdds) levels = combiner.Combine<false>(LoadFirst(tag, residual + offset, columns), levels);
      StoreFirst(levels, tag, result + offset, columns);
    } else {
      const int64_t second = offset + next * step;
      if constexpr (kAdds) {
        const Levels terms =
            hn::Combine(tag, LoadFirst(half, residual + second, columns), LoadFirst(half, residual + offset, columns));
        levels = combiner.Combine<false>(terms, levels);
      }
      StoreFirst(hn::LowerHalf(half, levels), half, result + offset, columns);
      StoreFirst(hn::UpperHalf(half, levels), half, result + second, columns);
    }
  }
}

// Whether no sum can give a number beyond int32.
HWY_INLINE bool StaysSmall(const Affine* affines) {
  auto is_small = hn::FirstN(kFloats, kLanes);
  for (int v = 0; v < 4; ++v) {
    is_small = hn::And(is_small, hn::Le(hn::Abs(affines[v].scales), Splat(0.5F)));
    is_small = hn::And(is_small, hn::Le(hn::Abs(affines[v].shifts), Splat(0x1p29F)));
  }
  return hn::AllTrue(kFloats, is_small);
}

// The usual case, in a loop that keeps its constants in registers: whole vectors that stay small, and no residual.
template <bool kLooksUp>
HWY_NOINLINE HWY_FLATTEN void StoreWholeLevels(const Requantization& to, const Affine* affines, const Strip& strip) {
  const Affine a = affines[0], b = affines[1], c = affines[2], d = affines[3];
  const SmallRounder rounder(to.rounding);
  [[maybe_unused]] const LevelTable* table = to.table;
  const int64_t step = to.filters, stride = strip.stride;
  const int32_t* sums = strip.sums;
  auto* result = static_cast<uint8_t*>(to.result) + strip.offset;
  for (int64_t row = 0, rows = strip.rows; row < rows; ++row, sums += stride) {
    PrefetchForWriting(result + row * step, kPrefetchRows * step);
    Levels levels = rounder.FromConsecutive(a.Real(sums), b.Real(sums + kLanes), c.Real(sums + 2 * kLanes),
                                            d.Real(sums + 3 * kLanes));
    if constexpr (kLooksUp) levels = LookUp(*table, levels);
    hn::StoreU(levels, LevelTag(), result + row * step);
  }
}

template <class T>
HWY_INLINE void StoreNumbers(const Requantization& to, const Affine* affines, const Strip& strip) {
  const hn::ScalableTag<T> tag;
  const Floats low = Splat(to.rounding.bounds.low), high = Splat(to.rounding.bounds.high);
  const bool is_bounded = to.rounding.bounds.low != Bounds().low || to.rounding.bounds.high != Bounds().high;
  const auto [rows, columns, sums, stride, offset] = strip;
  const int64_t step = to.filters;
  T* result = static_cast<T*>(to.result) + offset;
  for (int64_t row = 0; row < rows; ++row, result += step) {
    for (int64_t c = 0; c < columns; c += kLanes) {
      const Affine& affine = affines[c / kLanes];
      if constexpr (std::is_same_v<T, float>) {
        const Floats real = affine.Real(sums + row * stride + c);
        StoreFirst(is_bounded ? hn::Clamp(real, low, high) : real, tag, result + c, columns - c);
      } else {
        StoreFirst(affine.Sum(sums + row * stride + c), tag, result + c, columns - c);
      }
    }
  }
}

void Requantize(const Requantization& to, int64_t position, const FilterRange& filters, const IntegerSums& sums) {
  Affine affines[FilterRange::kMost / kLanes];
  for (int64_t c = 0; c < RoundUp(filters.count, kLevelLanes); c += kLanes) {
    affines[c / kLanes] = AffineOf(to, filters, c);
  }
  const Strip all = {sums.rows, filters.count, sums.sums, sums.stride,
                     (position + sums.first_row) * to.filters + filters.first};
  if (to.dtype == kInt32) return StoreNumbers<int32_t>(to, affines, all);
  if (to.dtype == kFloat32) return StoreNumbers<float>(to, affines, all);
  for (int64_t c = 0; c < filters.count; c += kLevelLanes) {
    const Strip strip = {all.rows, std::min(kLevelLanes, all.columns - c), all.sums + c, all.stride, all.offset + c};
    const bool is_narrow = 2 * strip.columns <= kLevelLanes;
    auto store = to.residual != nullptr ? (is_narrow ? StoreLevels<2, true> : StoreLevels<1, true>)
                                        : (is_narrow ? StoreLevels<2, false> : StoreLevels<1, false>);
    if (to.residual == nullptr && strip.columns == kLevelLanes && StaysSmall(affines + c / kLanes)) {
      store = to.table != nullptr ? StoreWholeLevels<true> : StoreWholeLevels<false>;
    }
    store(to, affines + c / kLanes, strip);
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(Requantize);

void Requantize(const Requantization& to, int64_t position, const FilterRange& filters, const IntegerSums& sums) {
  HWY_DYNAMIC_DISPATCH(Requantize)(to, position, filters, sums);
}

Requantizer::Requantizer(const PrepareContext& context, int64_t filters)
    : dtype_(context.output(0).dtype), filters_(filters), bounds_(Bounds::Of(context.attributes())) {
  namespace conv = ops::quantized_conv;
  const auto input = [&](size_t index) {
    return Input{index, context.has_input(index) && context.input(index).count() == 1};
  };
  const std::string_view op = context.node().def().short_name();
  if (op == "ConvInteger" || op == "MatMulInteger") {
    addends_ = input(scaled::kAddends);
    scales_ = input(scaled::kScales);
    shifts_ = input(scaled::kShifts);
    result_scale_ = scaled::kResultScale;
    return;
  }
  (op == "QLinearConv" ? addends_ : shifts_) = input(conv::kBias);
  scales_ = input(conv::kWeightsScale);
  factor_ = conv::kImageScale;
  result_scale_ = conv::kResultScale;
  if (context.attributes().Has("table")) table_.emplace(context.attributes().GetTensor("table"));
  if (context.has_input(kResidual)) {
    addition_ = {LevelArithmetic::Operator::kAdd,         kResidual, dtype_, dtype_, dtype_,
                 Bounds::Of(context.attributes(), "sum_")};
  }
}

Requantization Requantizer::For(const RunContext& run, void* result) const {
  const auto scalar = [&](size_t input) { return run.input(input) != nullptr ? *run.input<float>(input) : 1; };
  Requantization to = {.dtype = dtype_,
                       .addends = addends_.Read<int32_t>(run),
                       .scales = scales_.Read<float>(run),
                       .shifts = shifts_.Read<float>(run),
                       .factor = scalar(factor_),
                       .divisor = scalar(result_scale_),
                       .rounding = {.bounds = bounds_},
                       .table = table_ ? &*table_ : nullptr,
                       .result = result,
                       .filters = filters_};
  if (run.input(result_scale_) != nullptr) {
    to.rounding = Rounding::Of(dtype_, to.divisor, *run.input<uint8_t>(result_scale_ + 1), bounds_);
  }
  if (addition_) {
    to.residual = run.input<uint8_t>(kResidual);
    to.addition = addition_->For(run);
  }
  return to;
}

}  // namespace frit::cpu
#endif
