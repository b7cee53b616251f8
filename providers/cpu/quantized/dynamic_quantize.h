#pragma once

#include <cstdint>

// DynamicQuantizeLinear's steps, for kernels that quantise their own activations.
namespace frit::cpu {

// From floats to uint8 values that stand for (value - zero_point) * scale.
struct DynamicQuantization {
  // Spreads a range that includes zero over all 256 values.
  static DynamicQuantization OfRange(float low, float high);
  static DynamicQuantization Of(const float* x, int64_t count);

  void Apply(const float* x, int64_t count, uint8_t* y) const;

  float scale;
  uint8_t zero_point;
};

// y[i] = sums[i] * (scale * scales[i]) + bias[i]. `bias` may be null.
void DequantizeSums(const int32_t* sums, int64_t count, float scale, const float* scales, const float* bias, float* y);

}  // namespace frit::cpu
