#include "test/support/tensors.h"

#include <cmath>
#include <random>

#include "test/support/models.h"

namespace frit::test {
namespace {

// By Lemire's method, for a count below 2^32. The standard leaves the method open, and a test should get the same
// numbers on every target.
uint32_t DrawBelow(uint32_t count, std::mt19937& engine) {
  while (true) {
    const uint64_t product = uint64_t{count} * engine();
    if (static_cast<uint32_t>(product) >= -count % count) return product >> 32;
  }
}

}  // namespace

Tensor Make(DataType dtype, Shape shape, const std::vector<double>& values) {
  if (values.size() != ElementCount(shape)) Check(Invalid(values.size(), " values do not fill ", ToString(shape)));
  return Check(Tensor::Of<double>(std::move(shape), values).To(dtype));
}

Tensor Random(Shape shape, int seed, DataType dtype) {
  std::mt19937 engine(seed);
  std::normal_distribution<double> normal;
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) value = normal(engine);
  return Make(dtype, std::move(shape), values);
}

Tensor RandomInts(Shape shape, int64_t low, int64_t high, int seed, DataType dtype) {
  std::mt19937 engine(seed);
  std::vector<int64_t> values(ElementCount(shape));
  for (int64_t& value : values) value = low + DrawBelow(high - low + 1, engine);
  return Check(Ints(std::move(shape), values).To(dtype));
}

testing::AssertionResult Close(const Tensor& actual, const Tensor& expected, double rtol, double atol) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << StrCat("got ", actual.dtype(), ToString(actual.shape()), ", expected ",
                                                 expected.dtype(), ToString(expected.shape()));
  }
  if (actual == expected) return testing::AssertionSuccess();
  if (!(kNumberTypes | kBool).contains(actual.dtype())) return testing::AssertionFailure() << "the elements differ";
  const bool is_exact = !kFloatTypes.contains(actual.dtype());
  const std::vector<double> got = actual.ToDoubles();
  const std::vector<double> want = expected.ToDoubles();
  for (size_t i = 0; i < got.size(); ++i) {
    const bool is_near =
        !is_exact && std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= atol + rtol * std::abs(want[i]);
    if (got[i] == want[i] || is_near || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", expected " << want[i];
  }
  return is_exact ? testing::AssertionFailure() << "the elements differ beyond 53 bits" : testing::AssertionSuccess();
}

}  // namespace frit::test
