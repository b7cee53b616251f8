#include <gtest/gtest.h>

#include "providers/cpu/microkernels/table.h"
#include "test/support/models.h"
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
    EXPECT_EQ(Count(session->graph(), "Cast"),
              half == kBFloat16 && cpu::CurrentMicrokernels().bfloat16_pairs != nullptr ? 1 : 2);
    const Tensor expected = Outputs(model("float"), {{"x", Check(x.To(kFloat32))}})[0];
    EXPECT_TRUE(Close(Outputs(*session, {{"x", x}})[0], Check(expected.To(half)), 0, 0));
  }
}

TEST(Widen, LeavesLargeWeightsInSixteenBits) {
  constexpr int64_t kSide = 192;
  for (const DataType half : {kFloat16, kBFloat16}) {
    const Tensor x = Random({1, kSide}, 1), w = Random({kSide, kSide}, 2, half);
    const auto load = [&](std::string_view nodes) {
      Model model = Check(Import(StrCat("g (float[1, 192] x, ", Name(half), "[192, 192] w) => (y) {", nodes, "}")));
      model.graph->ReplaceUses(model.graph->inputs()[1], model.graph->AddConstant(w));
      return Check(Load(std::move(model)));
    };
    EXPECT_EQ(load("h = CastLike(x, w) y = MatMul(h, w)")->memory_use().weight_bytes, w.bytes());
    const auto session = load("wide = Cast<to = 1>(w) y = MatMul(x, wide)");
    EXPECT_EQ(session->memory_use().weight_bytes, w.bytes());
    EXPECT_EQ(Outputs(*session, {{"x", x}, {"w", w}})[0],
              Outputs("g (float[1, K] x, float[K, K] w) => (y) { y = MatMul(x, w) }",
                      {{"x", x}, {"w", Check(w.To(kFloat32))}})[0]);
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
