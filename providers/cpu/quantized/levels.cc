#include "providers/cpu/quantized/levels.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/quantized/integer_panels.h"

namespace frit::cpu {

Bounds Bounds::Of(const Attributes& attributes, std::string_view prefix) {
  Bounds bounds;
  if (const std::string name = StrCat(prefix, "min"); attributes.Has(name)) bounds.low = attributes.GetFloat(name);
  if (const std::string name = StrCat(prefix, "max"); attributes.Has(name)) bounds.high = attributes.GetFloat(name);
  bounds.low = std::min(bounds.low, bounds.high);
  return bounds;
}

Rounding Rounding::Of(DataType dtype, float scale, uint8_t zero_point, Bounds bounds) {
  if (std::signbit(scale)) std::swap(bounds.low, bounds.high);
  const int zero = UnsignedLevel(zero_point, dtype);
  const auto lowest = static_cast<float>(-zero), highest = lowest + UINT8_MAX;
  // In this order, a NaN is no bound.
  return {.bounds = {std::fmin(std::fmax(bounds.low / scale, lowest), highest),
                     std::fmax(std::fmin(bounds.high / scale, highest), lowest)},
          .zero_point = zero,
          .flip = static_cast<uint8_t>(UnsignedLevel(0, dtype))};
}

LevelTable::LevelTable(const Tensor& values) : entries(), changes() {
  constexpr int64_t kRow = 16;
  std::copy_n(values.data<uint8_t>(), kSize, entries.begin());
  for (int64_t i = 0; i < kSize; ++i) changes[i] = entries[i] ^ (i % (kSize / 2) < kRow ? 0 : entries[i - kRow]);
}

LevelArithmetic::Operand LevelArithmetic::Operand::Of(const RunContext& run, size_t scale, DataType dtype) {
  const auto* zero_point = run.input<uint8_t>(scale + 1);
  return {.scale = *run.input<float>(scale),
          .zero_point = UnsignedLevel(zero_point != nullptr ? *zero_point : 0, dtype),
          .flip = static_cast<uint8_t>(UnsignedLevel(0, dtype))};
}

LevelArithmetic LevelArithmetic::Plan::For(const RunContext& run) const {
  const float scale = *run.input<float>(first_input + kResultScale);
  return {op, Operand::Of(run, first_input + kFirst + 1, first_type),
          Operand::Of(run, first_input + kSecond + 1, second_type), scale,
          Rounding::Of(result_type, scale, *run.input<uint8_t>(first_input + kResultZero), bounds)};
}

}  // namespace frit::cpu
