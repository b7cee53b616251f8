#include "providers/cpu/quantized/requantize.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/requantize.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= kFilterSlack);

template <class T>
void RequantizeTo(const Requantization& to, const Part& positions, int64_t first_filter, int64_t filters,
                  const int32_t* sums, int64_t stride) {
  const hn::RebindToSigned<FloatTag> words;
  const hn::Rebind<T, FloatTag> elements;
  // Copies, which the stores cannot alias.
  const Rounding rounding = to.rounding;
  const Floats reciprocal = Splat(to.reciprocal);
  const int64_t result_stride = to.filters;
  for (int64_t column = 0; column < filters; column += kLanes) {
    const int64_t filter = first_filter + column;
    const auto addend = hn::LoadU(words, to.addends + filter);
    const Floats scale = hn::LoadU(kFloats, to.scales + filter);
    const Floats shift = hn::LoadU(kFloats, to.shifts + filter);
    const auto finish = [&](const int32_t* source) HWY_ATTR {
      const auto sum = hn::LoadU(words, source);
      if constexpr (std::is_same_v<T, int32_t>) {
        return sum;
      } else {
        const Floats real = hn::MulAdd(hn::ConvertTo(kFloats, hn::Add(sum, addend)), scale, shift);
        if constexpr (std::is_same_v<T, float>) {
          return Bounded(real, rounding);
        } else {
          return RoundToLevels(hn::Mul(real, reciprocal), rounding);
        }
      }
    };
    const int32_t* source = sums + column;
    T* target = static_cast<T*>(to.result) + positions.first * result_stride + filter;
    const int64_t count = filters - column;
    for (int64_t left = positions.size; left > 0; --left, source += stride, target += result_stride) {
      if (HWY_LIKELY(count >= kLanes)) {
        hn::StoreU(finish(source), elements, target);
      } else {
        hn::StoreN(finish(source), elements, target, count);
      }
    }
  }
}

void Requantize(const Requantization& to, const Part& positions, int64_t first_filter, int64_t filters,
                const int32_t* sums, int64_t stride) {
  const auto requantize = to.dtype == kInt32     ? RequantizeTo<int32_t>
                          : to.dtype == kFloat32 ? RequantizeTo<float>
                                                 : RequantizeTo<uint8_t>;
  requantize(to, positions, first_filter, filters, sums, stride);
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
  rounding.zero_point = dtype == kInt8 ? static_cast<int8_t>(*zero_point) : *zero_point;
  const auto lowest = static_cast<float>((dtype == kInt8 ? -128 : 0) - rounding.zero_point);
  for (float* bound : {&rounding.low, &rounding.high}) *bound = std::clamp(*bound / scale, lowest, lowest + 255);
  return rounding;
}

void Requantize(const Requantization& to, const Part& positions, int64_t first_filter, int64_t filters,
                const int32_t* sums, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(Requantize)(to, positions, first_filter, filters, sums, stride);
}

}  // namespace frit::cpu
#endif
