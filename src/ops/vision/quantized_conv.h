#pragma once

#include <cstdint>

// frit.QuantizedConv is a Conv of dequantised bytes, clipped to the attributes `min` and `max`, and quantised again if
// the result has a scale. Unlike QLinearConv's, its bias is a real number.
namespace frit::ops::quantized_conv {

// The inputs of both.
enum Input : uint8_t {
  kImage,
  kImageScale,
  kImageZero,
  kWeights,
  kWeightsScale,
  kWeightsZero,
  kResultScale,
  kResultZero,
  kBias
};

}  // namespace frit::ops::quantized_conv
