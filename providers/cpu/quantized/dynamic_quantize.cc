#include "providers/cpu/quantized/dynamic_quantize.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/dynamic_quantize.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// The lowest and the highest of the values and zero.
void MeasureRange(const float* x, int64_t count, float* low, float* high) {
  Floats lowest = Splat(0);
  Floats highest = Splat(0);
  // Four chains, as each step waits for the one before it.
  Floats lows[4] = {lowest, lowest, lowest, lowest}, highs[4] = {highest, highest, highest, highest};
  for (; count >= kLevelLanes; x += kLevelLanes, count -= kLevelLanes) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < 4; ++v) {
      lows[v] = hn::Min(hn::LoadU(kFloats, x + v * kLanes), lows[v]);
      highs[v] = hn::Max(hn::LoadU(kFloats, x + v * kLanes), highs[v]);
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < 4; ++v) lowest = hn::Min(lows[v], lowest), highest = hn::Max(highs[v], highest);
  ForEachVector(count, [&](auto at) HWY_ATTR {
    lowest = hn::Min(at.Load(x), lowest);
    highest = hn::Max(at.Load(x), highest);
  });
  *low = hn::ReduceMin(kFloats, lowest);
  *high = hn::ReduceMax(kFloats, highest);
}

void DequantizeSums(const int32_t* sums, int64_t count, float scale, const float* scales, const float* bias, float* y) {
  const hn::RebindToSigned<FloatTag> words;
  ForEachVector(count, [=](auto at) HWY_ATTR {
    constexpr bool is_whole = std::is_same_v<decltype(at), WholeVector>;
    const auto integers =
        is_whole ? hn::LoadU(words, sums + at.index) : hn::LoadN(words, sums + at.index, count - at.index);
    const Floats values = hn::Mul(hn::ConvertTo(kFloats, integers), hn::Mul(Splat(scale), at.Load(scales)));
    at.Store(bias != nullptr ? hn::Add(values, at.Load(bias)) : values, y);
  });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(MeasureRange);
HWY_EXPORT(DequantizeSums);

constexpr int64_t kPiece = 4096;
constexpr int64_t kPieceCost = 8 * kPiece;
constexpr float kHighestLevel = 255;

StatusOr<Step> PrepareDynamicQuantize(PrepareContext& context) {
  const int64_t count = context.input(0).count();
  const int64_t pieces = CeilDiv(count, kPiece);
  const size_t bounds = context.ReserveScratch(2 * pieces * sizeof(float));
  return [=](const RunContext& run) {
    const auto* x = run.input<float>(0);
    auto* lows = run.scratch<float>(bounds);
    float* highs = lows + pieces;
    run.pool().ForRanges(pieces, kPieceCost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        HWY_DYNAMIC_DISPATCH(MeasureRange)(x + i * kPiece, std::min(kPiece, count - i * kPiece), lows + i, highs + i);
      }
    });
    const float low = count == 0 ? 0 : *std::min_element(lows, highs);
    const float high = count == 0 ? 0 : *std::max_element(highs, highs + pieces);
    const auto quantization = DynamicQuantization::OfRange(low, high);
    if (auto* output = run.output<float>(1)) *output = quantization.scale;
    if (auto* output = run.output<uint8_t>(2)) *output = quantization.zero_point;
    if (run.output(0) == nullptr) return OkStatus();
    run.pool().ForRanges(pieces, kPieceCost, [&](int64_t begin, int64_t end, int /*worker*/) {
      const int64_t first = begin * kPiece;
      quantization.Apply(x + first, std::min(end * kPiece, count) - first, run.output<uint8_t>(0) + first);
    });
    return OkStatus();
  };
}

}  // namespace

DynamicQuantization DynamicQuantization::OfRange(float low, float high) {
  const float scale = (high == low ? 1 : high - low) / kHighestLevel;
  return {scale, static_cast<uint8_t>(std::fmin(std::nearbyint(-low / scale), kHighestLevel))};
}

DynamicQuantization DynamicQuantization::Of(const float* x, int64_t count) {
  float low = 0, high = 0;
  HWY_DYNAMIC_DISPATCH(MeasureRange)(x, count, &low, &high);
  return OfRange(low, high);
}

void DynamicQuantization::Apply(const float* x, int64_t count, uint8_t* y) const {
  const Rounding rounding = {{-static_cast<float>(zero_point), kHighestLevel - static_cast<float>(zero_point)},
                             zero_point};
  Quantize(rounding, scale, x, count, y);
}

void DequantizeSums(const int32_t* sums, int64_t count, float scale, const float* scales, const float* bias, float* y) {
  HWY_DYNAMIC_DISPATCH(DequantizeSums)(sums, count, scale, scales, bias, y);
}

void AddDynamicQuantize(KernelTable& table) { table.Add("DynamicQuantizeLinear", kFloat32, PrepareDynamicQuantize); }

}  // namespace frit::cpu
#endif
