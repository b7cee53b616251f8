#pragma once

#include "providers/cuda/kernels/elements.h"
#include "providers/cuda/kernels/quantized_arguments.h"

// Between levels and real numbers, in the CPU provider's steps and with its roundings.
namespace frit::cuda {

// Tensor cores are given signed bytes alone, so a uint8 level is lowered by 128, as is its zero point. This is the bit
// that does so.
FRIT_DEVICE uint8_t SignFlip(Element type) { return type == Element::kUint8 ? 0x80 : 0; }
FRIT_DEVICE int SignedLevel(uint8_t level, Element type) { return static_cast<int8_t>(level ^ SignFlip(type)); }

FRIT_DEVICE uint8_t ZeroPointAt(const Levels& levels, int64_t at) {
  return levels.zero_point != nullptr ? levels.zero_point[at] : 0;
}

// Gives the nearest level, with ties to even, to a number that is already divided by the result's scale.
class Rounding {
 public:
  Rounding() = default;
  // `scale` takes the result's bounds to that unit.
  FRIT_DEVICE Rounding(const QuantizedResult& result, float scale) : zero_point_(*result.zero_point) {
    const auto lowest = static_cast<float>(-128 - SignedLevel(zero_point_, result.type));
    const auto in_levels = [&](float bound) { return fminf(fmaxf(bound / scale, lowest), lowest + 255); };
    const float first = in_levels(Smaller(result.low, result.high)), second = in_levels(result.high);
    low_ = Smaller(first, second);
    high_ = Larger(first, second);
  }

  FRIT_DEVICE uint8_t operator()(float x) const {
    return static_cast<uint8_t>(static_cast<int>(rintf(fminf(fmaxf(x, low_), high_))) + zero_point_);
  }

 private:
  uint8_t zero_point_ = 0;
  float low_ = 0, high_ = 0;
};

}  // namespace frit::cuda
