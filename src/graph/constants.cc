#include "src/graph/constants.h"

#include <cstring>

#include "src/base/convert.h"

namespace frit {

std::optional<double> UniformOf(const Value* value) {
  const Tensor* tensor = value == nullptr ? nullptr : value->constant();
  if (tensor == nullptr || tensor->count() == 0 || !kConvertibleTypes.contains(tensor->dtype())) return std::nullopt;
  const size_t width = ElementSize(tensor->dtype());
  if (std::memcmp(tensor->data(), tensor->data<char>() + width, tensor->bytes() - width) != 0) return std::nullopt;
  alignas(double) std::byte first[sizeof(double)];  // A weight in a file may be unaligned.
  std::memcpy(first, tensor->data(), width);
  double number = 0;
  ConvertElements(tensor->dtype(), first, kFloat64, &number, 1);
  return number;
}

std::optional<double> ScalarOf(const Value* value) {
  return value != nullptr && value->constant() != nullptr && value->constant()->count() == 1 ? UniformOf(value)
                                                                                             : std::nullopt;
}

std::optional<Shape> IntsOf(const Value* value) {
  return value != nullptr && value->fact.elements ? ToShape(*value->fact.elements) : std::nullopt;
}

bool SameShape(const Value* a, const Value* b) {
  return a != nullptr && b != nullptr && a->has_shape() && a->fact.shape == b->fact.shape;
}

}  // namespace frit
