#include <gtest/gtest.h>

#include "providers/cpu/product/product.h"
#include "test/support/models.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

TEST(Widen, CastsOnlyAtTheBorders) {
  const auto model = [](std::string_view type) {
    return StrCat("g (", type, R"([N, 2] x) => (y) <float[2, 2] w32 = {1, 0.5, -2, 0.25}> {
      w = CastLike(w32, x)
      a = MatMul(x, w)
      b = Transpose(a)
      c = Softmax(b)
      d = Mul(c, b)
      e = Add(d, c)
      y = MatMul(w, e)
    })");
  };
  for (const DataType half : {kFloat16, kBFloat16}) {
    const Tensor x = Random({5, 2}, 1, half);
    const auto session = Check(Load(model(Name(half))));
    EXPECT_EQ(Count(session->graph(), "Cast"), half == kBFloat16 && cpu::PackedMatrix::CanPair() ? 1 : 2);
    const Tensor expected = Outputs(model("float"), {{"x", Check(x.To(kFloat32))}})[0];
    EXPECT_TRUE(Close(Outputs(*session, {{"x", x}})[0], Check(expected.To(half)), 0, 0));
  }
}

FRIT_SIMD_SUITE(BFloat16Product);

TEST_P(BFloat16Product, SumsInFloat32) {
  int seed = 0;
  for (const auto& [rows, depth, columns] : {std::array<int64_t, 3>{1, 64, 300},
                                             {2, 6, 128},
                                             {13, 1600, 70},
                                             {7, 33, 16},
                                             {3, 32, 5},
                                             {33, 96, 112},
                                             {197, 1602, 40}}) {
    for (const bool transposed : {false, true}) {
      const Tensor x = Random({rows, depth}, ++seed, kBFloat16), bias = Random({columns}, ++seed);
      const Tensor w = Random(transposed ? Shape{columns, depth} : Shape{depth, columns}, ++seed, kBFloat16);
      const auto result = [&](DataType dtype) {
        Model model = Check(Import(
            StrCat("g (", dtype == kFloat32 ? "float" : "bfloat16", "[N, K] x, ",
                   dtype == kFloat32 ? "float" : "bfloat16", ToString(w.shape()),
                   " w, float[M] b) => (y) { y = frit.Linear<wide_result = 1, activation = \"relu\", transposed = ",
                   transposed, ">(x, w, b) }")));
        model.graph->ReplaceUses(model.graph->inputs()[1], model.graph->AddConstant(Check(w.To(dtype))));
        return Outputs(*Check(Load(std::move(model))),
                       {{"x", Check(x.To(dtype))}, {"w", Check(w.To(dtype))}, {"b", bias}})[0];
      };
      EXPECT_TRUE(Close(result(kBFloat16), result(kFloat32), 1e-4, 1e-4)) << rows << " " << depth << " " << columns;
    }
  }
}

TEST(Widen, ACastInTheModelStillRounds) {
  constexpr std::string_view kModel = R"(g (float[1] x, float16[1] one) => (y) {
    rounded = Cast<to = 10>(x)
    difference = Sub(rounded, one)
    y = ReduceSum(difference)
  })";
  const Inputs inputs = {{"x", Floats({1}, {1.0001})}, {"one", Make(kFloat16, {1}, {1})}};
  EXPECT_EQ(Outputs(kModel, inputs)[0], Make(kFloat16, {1}, {0}));
  EXPECT_EQ(Outputs(kModel, inputs, Unfused())[0], Make(kFloat16, {1}, {0}));
}

TEST(Widen, LeavesDataThatIsOnlyMoved) {
  const auto session = Check(Load("g (float16[2, 3] x) => (y) { t = Transpose(x) y = Concat<axis = 0>(t, t) }"));
  EXPECT_EQ(Count(session->graph(), "Cast"), 0);
}

}  // namespace
}  // namespace frit::test
