#include <gmock/gmock.h>

#include <cmath>

#include "src/onnx/opsets.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

// What opset 28 added. The values are ONNX Runtime's, but for SwiGLU, which it has no kernel for.
namespace frit::test {
namespace {

std::string Text(std::string_view inputs, std::string_view nodes) {
  return StrCat(R"(<ir_version: 10, opset_import: ["": 28]> g ()", inputs, ") => (y) { ", nodes, " }");
}

TEST(Opset28, SwiGluGatesItsSecondOperand) {
  const std::string text = Text("float[N] a, float[M] b", "y = SwiGLU<alpha = 0.5>(a, b)");
  const auto swish = [](double a) { return a / (1 + std::exp(-0.5 * a)); };
  EXPECT_TRUE(Close(Outputs(text, {{"a", Floats({2}, {-1, 2})}, {"b", Floats({2}, {2, 3})}})[0],
                    Floats({2}, {swish(-1) * 2, swish(2) * 3})));
  EXPECT_THAT(Failure(Text("float[2, 3] a, float[3] b", "y = SwiGLU(a, b)")), testing::HasSubstr("expected [2, 3]"));
}

TEST(Opset28, SpaceToDepthKeepsEachChannelTogetherInCrdMode) {
  const Inputs inputs = {{"x", Floats({1, 2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7})}};
  const auto result = [&](std::string_view mode) {
    return Outputs(Text("float[N, C, H, W] x", StrCat("y = SpaceToDepth<blocksize = 2", mode, ">(x)")), inputs)[0];
  };
  EXPECT_EQ(result(R"(, mode = "CRD")"), Floats({1, 8, 1, 1}, {0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(result(""), Floats({1, 8, 1, 1}, {0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST(Opset28, BitShiftExtendsTheSign) {
  const auto shifted = [](DataType dtype, std::string_view direction) {
    const std::string text =
        Text(StrCat(dtype, "[N] x, ", dtype, "[N] n"), StrCat("y = BitShift<direction = \"", direction, "\">(x, n)"));
    return Outputs(
        text, {{"x", Make(dtype, {6}, {-8, -8, -8, 8, 8, 64})}, {"n", Make(dtype, {6}, {1, 64, -1, -1, 100, 1})}})[0];
  };
  for (const DataType dtype : {kInt8, kInt16, kInt32, kInt64}) {
    EXPECT_EQ(shifted(dtype, "RIGHT"), Make(dtype, {6}, {-4, -1, -1, 0, 0, 32}));
    EXPECT_EQ(shifted(dtype, "LEFT"), Make(dtype, {6}, {-16, 0, 0, 0, 0, dtype == kInt8 ? -128.0 : 128.0}));
  }
}

TEST(Opset28, ModOfFloatsTakesTheDivisorsSignEvenAtZero) {
  const Inputs inputs = {{"a", Floats({6}, {-0.0, 4, -4, -1, 1, 3})}, {"b", Floats({6}, {2, -2, 2, 5, -INFINITY, 0})}};
  EXPECT_TRUE(Close(Outputs(Text("float[N] a, float[N] b", "m = Mod(a, b) y = Reciprocal(m)"), inputs)[0],
                    Floats({6}, {INFINITY, -INFINITY, INFINITY, 0.25, 0, NAN})));
}

TEST(Opset28, IsWrittenOnlyForWhatNeedsIt) {
  const auto opset = [](std::string_view inputs, std::string_view node) {
    const Model model = Check(Import(Text(inputs, node)));
    Opsets opsets({});
    opsets.Admit(*model.graph->nodes()[0]);
    return opsets.versions().at("");
  };
  EXPECT_EQ(opset("int8 x", R"(y = BitShift<direction = "LEFT">(x, x))"), 28);
  EXPECT_EQ(opset("uint8 x", R"(y = BitShift<direction = "LEFT">(x, x))"), 21);
  EXPECT_EQ(opset("float x", "y = Mod(x, x)"), 28);
  EXPECT_EQ(opset("float x", "y = Mod<fmod = 1>(x, x)"), 21);
  EXPECT_EQ(opset("double x", "y = Celu(x)"), 28);
}

}  // namespace
}  // namespace frit::test
