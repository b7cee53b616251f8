#include <cmath>

#include "providers/cuda/plain_products.h"
#include "providers/cuda/shared_plans.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulated_device.h"
#include "test/providers/cuda/harness/libraries.h"

namespace frit::test {
namespace {

using cuda::ConvolutionCall;
using cuda::Operation;
using cuda::ProductCall;

struct Shapes {
  Shape a, b, d;
};

template <class Call>
void ExpectSameAsLibrary(const Call& call, DataType dtype, DataType result_dtype, const Shapes& shapes) {
  Check(CheckCall(call));
  const Tensor a = Random(shapes.a, 1, dtype), b = Random(shapes.b, 2, dtype);
  const Tensor c = Random(shapes.d, 3, result_dtype), bias = Random(shapes.d, 4, result_dtype);
  Tensor actual = Random(shapes.d, 5, result_dtype), expected = Random(shapes.d, 6, result_dtype);
  const EmulatedDevice device;
  const std::unique_ptr<cuda::Queue> queue = Check(device.CreateQueue());
  Check(cuda::PlanPlainly(call)->Enqueue(*queue, {a.data(), b.data(), c.data(), bias.data(), actual.mutable_data()}));
  Check(queue->Wait());
  Compute(call, {a.data(), b.data(), c.data(), bias.data(), expected.mutable_data()});
  EXPECT_TRUE(Close(actual, expected, 4 * ToleranceOf(result_dtype), 4 * ToleranceOf(result_dtype)));
}

TEST(PlainProducts, MultiplyAsTheLibraryDoes) {
  for (const auto& [dtype, result_dtype] :
       {std::pair{kFloat32, kFloat32}, {kBFloat16, kBFloat16}, {kFloat16, kFloat32}}) {
    for (int form = 0; form < 8; ++form) {
      const cuda::Factor left = {form & 1 ? Shape{2, 5, 3} : Shape{2, 3, 5}, (form & 1) != 0};
      cuda::Factor right = {form & 2 ? Shape{2, 4, 5} : Shape{2, 5, 4}, (form & 2) != 0};
      if (form & 4) right.shape[0] = 1;
      ProductCall call = cuda::PlanMatMul(left, right, dtype, result_dtype).call;
      call.alpha = 0.5F;
      call.has_c = form % 3 == 0;
      call.has_bias = form % 3 != 1 && dtype == result_dtype;
      call.activation = form / 3 == 1 ? Operation::kNone : Operation::kGeluTanh;
      SCOPED_TRACE(form);
      ExpectSameAsLibrary(call, dtype, result_dtype, {right.shape, left.shape, {2, 3, 4}});
    }
  }
}

TEST(PlainProducts, ConvolveAsTheLibraryDoes) {
  const ConvolutionCall flat = {kFloat32, {2, 6, 7, 8}, {4, 3, 3, 2}, {2, 4, 3, 4}, {1, 2}, {2, 3}, {2, 1}, 2};
  const ConvolutionCall solid = {kFloat16,  {1, 2, 3, 4, 5}, {3, 2, 2, 1, 3}, {1, 3, 4, 2, 3},
                                 {1, 0, 0}, {1, 2, 1},       {1, 1, 1}};
  constexpr Operation kActivations[] = {Operation::kNone, Operation::kRelu, Operation::kClamp, Operation::kSilu};
  for (ConvolutionCall call : {flat, solid}) {
    for (int form = 0; form < 8; ++form) {
      call.transposed = form == 1 || form == 3;
      call.channels_last = form >= 2;
      call.has_bias = form >= 4;
      call.has_c = form == 4 || form == 5;
      call.activation = call.has_bias ? kActivations[form - 4] : Operation::kNone;
      call.alpha = 0.25F;
      call.beta = 0.75F;
      SCOPED_TRACE(form);
      ExpectSameAsLibrary(call, call.dtype, call.dtype,
                          call.transposed ? Shapes{call.weights, call.features, call.image}
                                          : Shapes{call.weights, call.image, call.features});
    }
  }
}

TEST(SharedPlans, PlanEqualCallsOnceWhileTheyAreHeld) {
  cuda::SharedPlans<ProductCall> plans;
  int made = 0;
  const auto get = [&](float alpha) {
    const ProductCall call = {.alpha = alpha};
    return Check(plans.Get(call, [&] {
      ++made;
      return cuda::PlanPlainly(call);
    }));
  };
  auto held = get(1);
  EXPECT_NE(get(2), held);
  EXPECT_EQ(get(1), held);
  EXPECT_EQ(made, 2);
  held = nullptr;
  EXPECT_NE(get(1), nullptr);
  EXPECT_EQ(made, 3);
}

// Neither library's manual says what its fused Relu makes of NaN.
TEST_P(Cuda, AFusedReluKeepsNan) {
  const Inputs inputs = {{"x", Floats({1, 1, 2, 2}, {NAN, NAN, NAN, NAN})}};
  for (const char* product : {"w = Constant<value = float[2, 2] {1, 2, 3, 4}>() m = MatMul(x, w) p = Add(m, b)",
                              "w = Constant<value = float[2, 1, 1, 1] {1, 2}>() p = Conv(x, w, b)",
                              "w = Constant<value = float[2, 1, 1, 2] {1, 2, 3, 4}>() p = Conv(x, w, b)"}) {
    const std::string body = StrCat("b = Constant<value = float[2] {1, 2}>() ", product, " y = Relu(p)");
    const auto session = Check(Load(ModelOf(body, inputs), Options()));
    for (const double value : Outputs(*session, inputs)[0].ToDoubles()) EXPECT_TRUE(std::isnan(value)) << product;
  }
}

}  // namespace
}  // namespace frit::test
