#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "src/base/tiny_float.h"

// The arithmetic of elementwise operators, on dense arrays. Broadcasting, threads and rare types are the chain's job.
namespace frit::cpu {

struct Parameters {
  float alpha = 0;
  float beta = 0;
  // For conversions.
  DataType from = kUndefined;
  DataType to = kUndefined;
  bool saturate = true;
  RoundMode round_mode = RoundMode::kUp;
};

// The result may be one of the operands.
struct ElementBlock {
  template <class T>
  const T* operand(int index) const {
    return static_cast<const T*>(operands[index]);
  }
  template <class T>
  T* result() const {
    return static_cast<T*>(target);
  }

  std::array<const void*, 3> operands;
  void* target;
  int64_t count;
};

using ElementFunction = void (*)(const ElementBlock&, const Parameters&);

// A function is named after its operator. These return null where the operands must be widened first.
// The first two run on the widest vectors that the machine has, and the third has what they leave out.
ElementFunction FindRealFunction(std::string_view name, DataType type);
ElementFunction FindIntegerFunction(std::string_view name, DataType type);
ElementFunction FindScalarFunction(std::string_view name, DataType type);

inline ElementFunction FindFunction(std::string_view name, DataType type) {
  const ElementFunction vector = (kFloatTypes.contains(type) ? FindRealFunction : FindIntegerFunction)(name, type);
  return vector != nullptr ? vector : FindScalarFunction(name, type);
}

// Where, for elements of this many bytes.
ElementFunction FindSelection(size_t bytes);

// Between any two of kConvertibleTypes. The function's parameters must name both.
ElementFunction FindConversion(DataType from, DataType to);

}  // namespace frit::cpu
