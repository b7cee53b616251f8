#pragma once

#include <gmock/gmock.h>

#include <limits>

#include "src/provider/overflow/check_overflow.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

// What every provider must do with a model that Frit has converted to float16.
namespace frit::test {

inline Tensor Constantly(const Shape& shape, double value) {
  return Floats(shape, std::vector<double>(ElementCount(shape), value));
}

// Its weights are `w`, which keeps the size of a constant row; `gain`, which multiplies it by 16; and `k`, which does
// that to a constant image.
inline std::string WithWeights(std::string_view inputs, std::string_view nodes) {
  return StrCat("g (", inputs, R"() => (y) <int64[2] square = {8, 8}, int64[4] filters = {8, 8, 1, 1},
      float zero = {0}, float six = {6}> {
      w = ConstantOfShape<value = float[1] {0.125}>(square) gain = ConstantOfShape<value = float[1] {2}>(square)
      k = ConstantOfShape<value = float[1] {2}>(filters) )",
                nodes, " }");
}

inline SessionOptions InFloat16(SessionOptions options) {
  options.passes.precision = kFloat16;
  return options;
}

inline void ExpectOverflowsAreErrors(const SessionOptions& options) {
  const auto expect = [&](const std::string& model, const Shape& shape, double fits, double overflows,
                          const char* culprit) {
    SCOPED_TRACE(model);
    const auto session = Check(Load(model, InFloat16(options)));
    // One element is enough, and the last is where a vector loop ends.
    Tensor x = Constantly(shape, fits);
    x.mutable_data<float>()[x.count() - 1] = static_cast<float>(overflows);
    const Status status = Evaluate(*session, {{"x", x}}).status();
    EXPECT_TRUE(IsOverflow(status)) << status;
    EXPECT_THAT(status.message(), testing::AllOf(testing::HasSubstr(culprit), testing::HasSubstr("--precision bf16")));
    const Inputs ordinary = {{"x", Constantly(shape, fits)}};
    EXPECT_TRUE(Close(Outputs(*session, ordinary)[0], Outputs(model, ordinary)[0], 4e-3));
  };
  expect(WithWeights("float[N, 8] x", "y = MatMul(x, w)"), {3, 8}, 65504, 65535, "input 'x'");
  expect(WithWeights("float[N, 8] x", "s = Mul(x, six) y = MatMul(s, w)"), {3, 8}, 255, -32768, "the result");
  expect(WithWeights("float[1, 8, 3, 3] x", "y = Conv(x, k)"), {1, 8, 3, 3}, 255, 65535, "input 'x'");
  expect(WithWeights("float[1, 8, 3, 3] x", "c = Conv(x, k) r = Relu(c) d = Conv(r, k) y = Sigmoid(d)"), {1, 8, 3, 3},
         255, 32767, "of Conv node");
  // In float32 `h` is large and `u` is small, and each of these would hide what float16 makes of that.
  for (const char* end : {"Sigmoid(u)", "Relu(u)", "Softmax(u)", "Clip(u, zero, six)", "ArgMax(u)", "Tanh(u)"}) {
    const std::string model = WithWeights(
        "float[N, 8] x",
        StrCat("a = MatMul(x, gain) b = MatMul(a, gain) h = MatMul(b, gain) n = Neg(h) u = MatMul(n, w) y = ", end));
    expect(model, {3, 8}, 1, 255, "the result");
  }
}

inline void ExpectMasksAreNoOverflow(const SessionOptions& options) {
  const std::string model = WithWeights("float[2, 8] x, float[2, 8] mask",
                                        "s = MatMul(x, w) m = Add(s, mask) p = Softmax(m) y = MatMul(p, gain)");
  for (const double low : {-1e9, double{std::numeric_limits<float>::lowest()}, -HUGE_VAL}) {
    Tensor mask = Constantly({2, 8}, 0);
    mask.mutable_data<float>()[3] = static_cast<float>(low);
    const Inputs inputs = {{"x", Random({2, 8}, 1)}, {"mask", mask}};
    EXPECT_TRUE(Close(Outputs(model, inputs, InFloat16(options))[0], Outputs(model, inputs)[0], 4e-3));
  }
}

}  // namespace frit::test
