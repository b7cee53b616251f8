#include <gmock/gmock.h>

#include "test/support/models.h"
#include "test/support/tensors.h"

// Nodes that would crash or hang a kernel, or a rule itself, if the rules let them through.
namespace frit::test {
namespace {

using testing::HasSubstr;

std::string GraphText(std::string_view inputs, std::string_view nodes) {
  return StrCat("g (", inputs, ") => (y) { ", nodes, " }");
}

TEST(BadNodes, OperatorsWithShapeRulesTakeNoSequence) {
  for (const char* node : {"y = NonZero(s)", "y = Unique(s)", "y = NonMaxSuppression(s, s)"}) {
    EXPECT_THAT(Failure(GraphText("seq(float) s", node)), HasSubstr("is a sequence, expected a tensor")) << node;
  }
}

TEST(BadNodes, FilesCannotNameTheRuntimesOwnOperators) {
  for (const char* op : {"CopyToDevice", "CopyToHost", "Deferred", "Search"}) {
    EXPECT_THAT(Failure(GraphText("float[2] x", StrCat("y = frit.", op, "(x)"))), HasSubstr("only Frit makes")) << op;
  }
}

// `list` holds 1 and 2, but has the length of x.
std::string WithListOfFreeLength(std::string_view node) {
  return StrCat(
      R"(g (float[N] x, float[2, 2] m) => (y) <int64[2] pair = {1, 2}, int64[1] zero = {0}, int64[1] one = {1}>
      { n = Shape(x) list = Reshape(pair, n) )",
      node, "}");
}

TEST(BadNodes, KnownElementsAreNotReadThroughAFreeShape) {
  const Inputs inputs = {{"x", Random({2}, 1)}, {"m", Random({2, 2}, 2)}};
  EXPECT_EQ(Outputs(WithListOfFreeLength("y = Slice(list, zero, one)"), inputs)[0], Ints({1}, {1}));
  EXPECT_THAT(Failure(WithListOfFreeLength("y = Pad(m, list)"), inputs), HasSubstr("expected [4]"));
}

TEST(BadNodes, EmptyListsBroadcastWithoutOverflow) {
  EXPECT_THAT(Failure(R"(g () => (y) <int64[1099511627776, 1, 0] a = {}, int64[1099511627776, 0] b = {}>
                         { y = Add(a, b) })"),
              HasSubstr("too large to address"));
}

TEST(BadNodes, AttributesCannotAskForEndlessWork) {
  EXPECT_THAT(Failure(GraphText("float[1, 1, 2, 2] x, float[1, 4] r, int64[1] i",
                                "y = RoiAlign<sampling_ratio = 2147483647>(x, r, i)")),
              HasSubstr("sampling_ratio is 2147483647"));
  EXPECT_THAT(Failure(GraphText("float[2] x", StrCat("y = Einsum<equation = \"", std::string(300, 'a'), "\">(x)")),
                      {{"x", Random({2}, 1)}}),
              HasSubstr("has 300 letters"));
}

TEST(BadNodes, EmptyOperandsCannotHideGiantExtents) {
  EXPECT_THAT(Failure(GraphText("float[1, 0, 65536, 65536] x", "y = Conv(x, x)")), HasSubstr("the weights are empty"));
  EXPECT_THAT(Failure(GraphText("float[1, 0, 1099511627776] x, float[0, 1, 1] w",
                                "y = ConvTranspose<strides = [1073741824], output_shape = [1]>(x, w)")),
              HasSubstr("too long for a stride"));
  EXPECT_THAT(Failure(GraphText("float[1, 0, 2, 2] x, float[1, 2, 1, 1] offsets",
                                "y = DeformConv<offset_group = 4611686018427387904>(x, x, offsets)")),
              HasSubstr("offset_group is"));
}

TEST(BadNodes, AnOverflowedCountMatchesNoExtent) {
  EXPECT_THAT(Failure(R"(g (float[1, 1, 1] x) => (y) <int64[3] ones = {1, 1, 1}>
                         { y = Col2Im<pads = [1073741824, 1073741824, 1073741824, 0, 0, 0]>(x, ones, ones) })"),
              HasSubstr("are too many"));
}

TEST(BadNodes, TheLargestAxisDoesNotOverflow) {
  const std::string model = GraphText("int8[4] x, float[N] scale",
                                      "y = DequantizeLinear<axis = 9223372036854775807, block_size = 2>(x, scale)");
  EXPECT_THAT(Failure(model, {{"x", Make(kInt8, {4}, {1, 2, 3, 4})}, {"scale", Random({2}, 1)}}),
              HasSubstr("DequantizeLinear node"));
}

}  // namespace
}  // namespace frit::test
