// The example's "device": it runs a list of elementwise instructions on float32 tensors. Nothing here knows of a host.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

struct Array {
  std::vector<int64_t> shape;
  std::vector<float> elements;
};

// A function of one operand is given it twice.
inline const std::map<std::string, float (*)(float, float)> kFunctions = {
    {"Add", [](float a, float b) { return a + b; }},
    {"Sub", [](float a, float b) { return a - b; }},
    {"Mul", [](float a, float b) { return a * b; }},
    {"Div", [](float a, float b) { return a / b; }},
    {"Relu", [](float a, float /*same*/) { return std::max(a, 0.0F); }},
    {"Tanh", [](float a, float /*same*/) { return std::tanh(a); }},
};

// With NumPy's broadcasting.
inline Array Apply(float (*function)(float, float), Array a, Array b) {
  const size_t rank = std::max(a.shape.size(), b.shape.size());
  for (Array* x : {&a, &b}) x->shape.insert(x->shape.begin(), rank - x->shape.size(), 1);
  Array y;
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    y.shape.push_back(a.shape[axis] == 1 ? b.shape[axis] : a.shape[axis]);
    if (b.shape[axis] != 1 && b.shape[axis] != y.shape[axis])
      throw std::invalid_argument("the shapes do not broadcast");
    count *= y.shape[axis];
  }
  const auto at = [&](const Array& x, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (size_t axis = rank; axis-- > 0; index /= y.shape[axis], stride *= x.shape[axis])
      offset += index % y.shape[axis] % x.shape[axis] * stride;
    return x.elements[offset];
  };
  for (int64_t i = 0; i < count; ++i) y.elements.push_back(function(at(a, i), at(b, i)));
  return y;
}

// A program is text, such as "Add 0 1 Relu 2 2 Output 3 3". The inputs are the first registers, and each instruction
// but Output adds one.
inline std::vector<Array> Run(const std::string& program, std::vector<Array> registers) {
  std::vector<Array> outputs;
  std::istringstream words(program);
  std::string op;
  for (size_t a = 0, b = 0; words >> op >> a >> b;) {
    if (op == "Output") {
      outputs.push_back(registers.at(a));
    } else {
      registers.push_back(Apply(kFunctions.at(op), registers.at(a), registers.at(b)));
    }
  }
  return outputs;
}

}  // namespace example
