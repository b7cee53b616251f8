#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "src/provider/kernel.h"

// What is done to levels, the int8 or uint8 values of a quantised tensor, one by one: alone, or in an epilogue.
namespace frit::cpu {

// Those of a Relu or a Clip.
struct Bounds {
  // From the attributes `min` and `max`, whose names follow `prefix`, if they are there.
  static Bounds Of(const Attributes& attributes, std::string_view prefix = {});

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// How a real number, already divided by the result's scale, becomes a level.
struct Rounding {
  // `bounds` are of the number before it was divided.
  static Rounding Of(DataType dtype, float scale, uint8_t zero_point, Bounds bounds);

  Bounds bounds;       // Within those of the type.
  int32_t zero_point;  // An UnsignedLevel.
  uint8_t flip;        // Turns such a level into the result's.
};

// Gives the levels of x / scale. As Cast has it, a NaN becomes 0.
void Quantize(const Rounding& rounding, float scale, const float* x, int64_t count, uint8_t* y);

// Any function of one byte.
struct LevelTable {
  static constexpr int64_t kSize = 256;

  // `values` has the result for each byte, in the order of their unsigned numbers.
  explicit LevelTable(const Tensor& values);

  std::array<uint8_t, kSize> entries;
  // Each row of 16 entries, exclusive-or the row before it in its half of the table.
  std::array<uint8_t, kSize> changes;
};

// Two dequantised levels are combined, clipped and quantised again, with the very roundings of those operators.
struct LevelArithmetic {
  enum class Operator : uint8_t { kAdd, kSub, kMul };
  // The inputs of frit.QuantizedAdd. Each operand is three: levels, scale and zero point.
  enum Input : uint8_t { kFirst = 0, kSecond = 3, kResultScale = 6, kResultZero = 7 };
  struct Operand {
    // From the input `scale`, and the zero point after it, which may be left out.
    static Operand Of(const RunContext& run, size_t scale, DataType dtype);

    float scale;
    int32_t zero_point;  // An UnsignedLevel.
    uint8_t flip;        // Turns the operand's levels into such.
  };

  // What is known before a run.
  struct Plan {
    // Reads the scales and the zero points.
    LevelArithmetic For(const RunContext& run) const;

    Operator op;
    size_t first_input;  // Where the node has kFirst.
    DataType first_type, second_type, result_type;
    Bounds bounds;
  };

  Operator op;
  Operand first, second;
  float scale;
  Rounding rounding;
};

}  // namespace frit::cpu
