#include "providers/cpu/quantized/requantize.h"

#include <algorithm>
#include <limits>

#include "providers/cpu/quantized/integer_panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/requantize.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= kFilterSlack);

HWY_FLATTEN void Requantize(const Requantization& to, const Part& positions, int64_t first_filter, int64_t filters,
                            const int32_t* sums, int64_t stride) {
  const hn::RebindToSigned<FloatTag> words;
  // Copies, which the stores cannot alias.
  const Rounding rounding = to.rounding;
  const Floats reciprocal = Splat(to.reciprocal);
  const int32_t* addends = to.addends + first_filter;
  const float* scales = to.scales + first_filter;
  const float* shifts = to.shifts + first_filter;
  const auto real = [&](int64_t f) HWY_ATTR {
    const Floats sum = hn::ConvertTo(kFloats, hn::Add(hn::LoadU(words, sums + f), hn::LoadU(words, addends + f)));
    return hn::MulAdd(sum, hn::LoadU(kFloats, scales + f), hn::LoadU(kFloats, shifts + f));
  };
  const auto for_each_row = [&]<class T>(T* result, const auto& store) HWY_ATTR {
    const int64_t step = to.filters;
    result += positions.first * step + first_filter;
    for (int64_t left = positions.size; left > 0; --left, sums += stride, result += step) store(result);
  };
  if (to.dtype == kInt32) {
    for_each_row(static_cast<int32_t*>(to.result), [&](int32_t* row) HWY_ATTR { std::copy_n(sums, filters, row); });
  } else if (to.dtype == kFloat32) {
    for_each_row(static_cast<float*>(to.result), [&](float* row) HWY_ATTR {
      ForEachVector(filters, [&](auto at) HWY_ATTR { at.Store(Bounded(real(at.index), rounding), row); });
    });
  } else {
    const auto scaled = [&](int64_t f, int64_t /*lanes*/) HWY_ATTR { return hn::Mul(real(f), reciprocal); };
    for_each_row(static_cast<uint8_t*>(to.result),
                 [&](uint8_t* row) HWY_ATTR { StoreLevels(rounding, filters, scaled, row); });
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(Requantize);

Rounding Rounding::Of(DataType dtype, float scale, const uint8_t* zero_point, const Attributes& attributes) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Rounding rounding = {.low = attributes.Has("min") ? attributes.GetFloat("min") : -kInfinity,
                       .high = attributes.Has("max") ? attributes.GetFloat("max") : kInfinity};
  if (zero_point == nullptr) return rounding;
  rounding.low = std::min(rounding.low, rounding.high);
  if (scale < 0) std::swap(rounding.low, rounding.high);
  rounding.zero_point = UnsignedLevel(*zero_point, dtype);
  rounding.flip = UnsignedLevel(0, dtype);
  const auto lowest = static_cast<float>(-rounding.zero_point);
  for (float* bound : {&rounding.low, &rounding.high}) *bound = std::clamp(*bound / scale, lowest, lowest + 255);
  return rounding;
}

void Requantize(const Requantization& to, const Part& positions, int64_t first_filter, int64_t filters,
                const int32_t* sums, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(Requantize)(to, positions, first_filter, filters, sums, stride);
}

}  // namespace frit::cpu
#endif
