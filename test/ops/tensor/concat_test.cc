#include <gmock/gmock.h>

#include "test/support/models.h"
#include "test/support/tensors.h"

// An operand of length zero may have any other extents, as in ONNX Runtime.
namespace frit::test {
namespace {

using testing::HasSubstr;

Inputs EmptyAndMatrix(Shape empty) { return {{"e", Floats(std::move(empty), {})}, {"x", Floats({1, 2}, {1, 2})}}; }

Dims LoadedShape(std::string_view text) { return Check(Import(text)).graph->outputs()[0]->shape(); }

TEST(Concat, SkipsAnEmptyOperandHoweverItIsDeclared) {
  for (const char* empty : {"[0, 7]", "[A, 7]", "[0, B]", "[A, B]", "[]"}) {
    for (const char* matrix : {"[1, 2]", "[M, 2]", "[1, N]", "[M, N]"}) {
      for (const char* operands : {"e, x, x", "x, e, x", "x, x, e", "e, e, x, e, x"}) {
        const std::string text = StrCat("g (float", empty, " e, float", matrix, " x) => (y, s) { y = Concat<axis = 0>(",
                                        operands, ") s = Shape(y) }");
        const std::vector<Tensor> outputs = Outputs(text, EmptyAndMatrix({0, 7}));
        EXPECT_EQ(outputs[0], Floats({2, 2}, {1, 2, 1, 2})) << text;
        EXPECT_EQ(outputs[1], Ints({2}, {2, 2})) << text;
      }
    }
  }
}

TEST(Concat, SkipsAnEmptyOperandThatIsComputedConstantOrInASequence) {
  for (const char* nodes :
       {"n = Neg(e) y = Concat<axis = 1>(n, x)", "y = Concat<axis = -1>(none, x)",
        "s = SequenceConstruct(e, x) y = ConcatFromSequence<axis = 1>(s)",
        "s = SequenceConstruct(x) t = SequenceInsert(s, e, i) y = ConcatFromSequence<axis = 1>(t)"}) {
    Inputs inputs = EmptyAndMatrix({5, 0});
    inputs["i"] = Ints({}, {0});
    const std::string text =
        StrCat("g (float[A, B] e, float[M, N] x, int64 i) => (y) <float[3, 0] none = {}> { ", nodes, " }");
    EXPECT_EQ(Outputs(text, inputs)[0], Floats({1, 2}, {1, 2})) << nodes;
  }
}

TEST(Concat, SkipsAnEmptyOperandOfAnyRankIfNoneIsDeclared) {
  for (const Shape& empty : {Shape{0}, Shape{0, 1, 2}}) {
    EXPECT_EQ(Outputs("g (float[] e, float[] x) => (y) { y = Concat<axis = 0>(e, x) }", EmptyAndMatrix(empty))[0],
              Floats({1, 2}, {1, 2}));
  }
}

TEST(Concat, OfEmptyOperandsAloneHasTheFirstOnesExtents) {
  const std::vector<Tensor> outputs =
      Outputs("g (float[A, B] e, float[M, N] x) => (y, s) { y = Concat<axis = 0>(e, x) s = Shape(y) }",
              {{"e", Floats({0, 2}, {})}, {"x", Floats({0, 3}, {})}});
  EXPECT_EQ(outputs[0].shape(), (Shape{0, 2}));
  EXPECT_EQ(outputs[1], Ints({2}, {0, 2}));
}

TEST(Concat, RefusesOtherExtentsInAnOperandThatHasALength) {
  constexpr std::string_view kText = "g (float[A, B] e, float[M, N] x) => (y) { y = Concat<axis = 0>(e, x) }";
  EXPECT_THAT(Failure(kText, EmptyAndMatrix({3, 0})), HasSubstr("outside the joined axis"));
}

TEST(Concat, KeepsTheShapeOfAKvCache) {
  const Model model = Check(Import(R"(g (float[N, H, P, D] past, float[B, 4, S, 8] x) => (y)
      { key = Neg(x)  y = Concat<axis = 2>(past, key) })"));
  const Dims& past = model.graph->inputs()[0]->shape();
  const Dims& x = model.graph->inputs()[1]->shape();
  EXPECT_EQ(model.graph->outputs()[0]->shape(), (Dims{x[0], 4, past[2] + x[2], 8}));
}

TEST(Concat, RefusesToOverturnAnExtentThatLaterNodesRelyOn) {
  constexpr std::string_view kText =
      "g (float[A, 7] e, float[M, N] x) => (y) { n = Neg(e) y = Concat<axis = 0>(n, x) }";
  EXPECT_EQ(LoadedShape(kText)[1], 7);
  EXPECT_THAT(Failure(kText, EmptyAndMatrix({0, 7})), HasSubstr("give it the extent of the others, 2"));
}

}  // namespace
}  // namespace frit::test
