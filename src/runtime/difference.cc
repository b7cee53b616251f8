#include "src/runtime/difference.h"

#include <algorithm>
#include <cmath>

#include "src/base/convert.h"

namespace frit {
namespace {

// A mask holds the lowest float of its type, or infinity. Those mean the same at every precision.
bool SameSaturation(double value, double reference) {
  constexpr double kLargestFloat16 = 65504;
  return std::abs(reference) >= 1e30 && std::abs(value) >= kLargestFloat16 && (value < 0) == (reference < 0);
}

void AddElement(double value, double reference, Difference& sum) {
  if (SameSaturation(value, reference) || (std::isnan(value) && std::isnan(reference))) return;
  if (!std::isfinite(value) || !std::isfinite(reference)) {
    ++sum.overflows;
    return;
  }
  sum.absolute = std::max(sum.absolute, std::abs(value - reference));
  sum.largest = std::max(sum.largest, std::abs(reference));
  sum.dot += value * reference;
  sum.squares += value * value;
  sum.reference_squares += reference * reference;
}

Status AddTensor(const Tensor& value, const Tensor& reference, Difference& sum) {
  if (value.shape() != reference.shape() || !kConvertibleTypes.contains(value.dtype()) ||
      !kConvertibleTypes.contains(reference.dtype())) {
    sum.incomparable |= value != reference;
    return OkStatus();
  }
  FRIT_ASSIGN(const Tensor wide_value, value.To(kFloat64));
  FRIT_ASSIGN(const Tensor wide_reference, reference.To(kFloat64));
  const double* a = wide_value.data<double>();
  const double* b = wide_reference.data<double>();
  const int64_t count = value.count();
  const int64_t width = value.rank() == 0 ? 1 : value.shape().back();
  for (int64_t i = 0; i < count; ++i) AddElement(a[i], b[i], sum);
  for (int64_t row = 0; row < count; row += width) {
    ++sum.rows;
    sum.agreeing_rows +=
        std::max_element(a + row, a + row + width) - a == std::max_element(b + row, b + row + width) - b;
  }
  return OkStatus();
}

Status Add(const Datum& value, const Datum& reference, Difference& sum) {
  if (value.kind() != reference.kind()) {
    sum.incomparable = true;
  } else if (value.kind() == Kind::kTensor) {
    return AddTensor(value.tensor(), reference.tensor(), sum);
  } else if (value.kind() != Kind::kNone) {
    const size_t common = std::min(value.items().size(), reference.items().size());
    sum.incomparable |= value.items().size() != reference.items().size();
    for (size_t i = 0; i < common; ++i) FRIT_TRY(Add(value.items()[i], reference.items()[i], sum));
  }
  return OkStatus();
}

}  // namespace

double Difference::relative() const { return largest > 0 ? absolute / largest : absolute; }

double Difference::cosine() const {
  if (squares == 0 || reference_squares == 0) return squares == reference_squares ? 1 : 0;
  return dot / std::sqrt(squares) / std::sqrt(reference_squares);
}

double Difference::top1_agreement() const {
  return rows > 0 ? static_cast<double>(agreeing_rows) / static_cast<double>(rows) : 1;
}

StatusOr<Difference> Measure(const Datum& value, const Datum& reference) {
  Difference sum;
  FRIT_TRY(Add(value, reference, sum));
  return sum;
}

}  // namespace frit
