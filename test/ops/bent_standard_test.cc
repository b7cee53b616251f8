#include <gmock/gmock.h>

#include <ranges>

#include "absl/strings/str_join.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

// Nodes that the standard forbids or leaves open, and that ONNX Runtime runs. The expected values are its results.
namespace frit::test {
namespace {

using testing::HasSubstr;

enum class Declared : uint8_t { kFixed, kSymbolic, kWithoutRank };

struct Case {
  std::string nodes;
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> expected;
  int opset = 17;

  std::string Text(Declared declared) const {
    std::vector<std::string> ports;
    for (const auto& [name, tensor] : inputs) {
      std::vector<std::string> extents;
      for (const int64_t extent : tensor.shape())
        extents.push_back(declared == Declared::kFixed ? StrCat(extent) : "?");
      const std::string shape = extents.empty() ? "" : StrCat("[", absl::StrJoin(extents, ", "), "]");
      ports.push_back(StrCat(tensor.dtype() == kFloat32 ? "float" : Name(tensor.dtype()),
                             declared == Declared::kWithoutRank ? "[]" : shape, " ", name));
    }
    return StrCat(R"(<ir_version: 10, opset_import: ["": )", opset, "]> g (", absl::StrJoin(ports, ", "), ") => (",
                  absl::StrJoin(std::views::keys(expected), ", "), ") { ", nodes, " }");
  }
};

void Expect(const Case& c) {
  for (const Declared declared : {Declared::kFixed, Declared::kSymbolic, Declared::kWithoutRank}) {
    SCOPED_TRACE(c.Text(declared));
    const std::vector<Tensor> outputs = Outputs(c.Text(declared), Inputs(c.inputs.begin(), c.inputs.end()));
    for (size_t i = 0; const auto& [name, tensor] : c.expected) EXPECT_TRUE(Close(outputs[i++], tensor)) << name;
  }
}

TEST(BentStandard, OldBatchNormalizationGivesFiveResultsOrOne) {
  const std::map<std::string, Tensor> inputs = {
      {"x", Floats({2, 1, 1}, {1, 5})}, {"s", Floats({1}, {2})}, {"b", Floats({1}, {1})}, {"v", Floats({1}, {16})}};
  Expect({"y, mean, var, saved_mean, saved_var = BatchNormalization<epsilon = 0.0>(x, s, b, b, v)",
          inputs,
          {{"y", Floats({2, 1, 1}, {-1, 3})},
           {"mean", Floats({1}, {1.2})},
           {"var", Floats({1}, {14.8})},
           {"saved_mean", Floats({1}, {3})},
           {"saved_var", Floats({1}, {0.5})}},
          11});
  // As the standard has it: ONNX Runtime crashes.
  Expect({R"(y, "", "", "", "" = BatchNormalization<epsilon = 0.0>(x, s, b, b, v))",
          inputs,
          {{"y", Floats({2, 1, 1}, {1, 3})}},
          11});
}

TEST(BentStandard, EinsumBroadcastsASummedAxis) {
  const Tensor column = Floats({2, 1}, {1, 2}), pair = Floats({2}, {3, 4}), one = Floats({1}, {10});
  Expect({R"(y = Einsum<equation = "ij,j->i">(a, b))", {{"a", column}, {"b", pair}}, {{"y", Floats({2}, {7, 14})}}});
  Expect({R"(y = Einsum<equation = "ij,ik->jk">(a, b))",
          {{"a", column}, {"b", Floats({1, 2}, {3, 4})}},
          {{"y", Floats({1, 2}, {9, 12})}}});
  Expect({R"(y = Einsum<equation = "ij,j,j->i">(a, b, c))",
          {{"a", column}, {"b", pair}, {"c", one}},
          {{"y", Floats({2}, {70, 140})}}});
}

TEST(BentStandard, APoolKeepsAWindowThatOverhangsByLessThanItsStride) {
  const auto expect = [](std::string_view op, std::string_view more, int opset, double y) {
    Expect({StrCat("y = ", op, "<kernel_shape = [3], strides = [2]", more, ">(x) s = Shape(y)"),
            {{"x", Floats({1, 1, 2}, {3, 4})}},
            {{"y", Floats({1, 1, 1}, {y})}, {"s", Ints({3}, {1, 1, 1})}},
            opset});
  };
  expect("MaxPool", "", 17, 4);
  expect("LpPool", "", 18, 5);
  expect("AveragePool", "", 17, 3.5);
  expect("AveragePool", ", count_include_pad = 1", 17, 7.0 / 3);
  expect("AveragePool", ", count_include_pad = 1", 19, 3.5);
  Expect({"y = MaxPool<kernel_shape = [3]>(x)", {{"x", Floats({1, 1, 2}, {3, 4})}}, {{"y", Floats({1, 1, 0}, {})}}});
}

TEST(BentStandard, APoolThatWasCountedOnToHaveAWindowMustHaveOne) {
  const auto text = [](std::string_view length) {
    return StrCat("g (float[1, 1, ", length, "] x) => (y) { y = MaxPool<kernel_shape = [3], strides = [2]>(x) }");
  };
  const Inputs inputs = {{"x", Floats({1, 1, 1}, {1})}};
  EXPECT_EQ(Outputs(text("1"), inputs)[0].shape(), (Shape{1, 1, 0}));
  EXPECT_THAT(Failure(text("N"), inputs), HasSubstr("a window of 3 does not fit"));
}

TEST(BentStandard, AScalarIsReducedAlongAnyAxis) {
  const std::map<std::string, Tensor> x = {{"x", Floats({}, {-2})}};
  for (const auto& [op, y] : {std::pair{"Mean", -2.0},
                              {"Prod", -2},
                              {"Max", -2},
                              {"Min", -2},
                              {"L1", 2},
                              {"L2", 2},
                              {"SumSquare", 4},
                              {"LogSumExp", -2}}) {
    Expect({StrCat("y = Reduce", op, "<axes = [-1]>(x)"), x, {{"y", Floats({}, {y})}}});
    Expect({StrCat("y = Reduce", op, "<axes = [1], keepdims = 0>(x)"), x, {{"y", Floats({}, {y})}}});
  }
  Expect({"y = ArgMax<axis = -1>(x) z = ArgMin<keepdims = 0>(x)", x, {{"y", Ints({}, {0})}, {"z", Ints({}, {0})}}});
}

TEST(BentStandard, ListsMayRepeatBeEmptyOrBeMatrices) {
  const std::map<std::string, Tensor> x = {{"x", Floats({1, 2}, {1, 2})}};
  Expect({"y = Squeeze<axes = [0, -2]>(x)", x, {{"y", Floats({2}, {1, 2})}}, 11});
  Expect({"n = Constant<value = int64[0] {}>() y, z = Split<axis = 1>(x, n)",
          x,
          {{"y", Floats({1, 1}, {1})}, {"z", Floats({1, 1}, {2})}}});
  Expect({"s = Constant<value = int64[1, 2] {2, 2}>() y = Expand(x, s)", x, {{"y", Floats({2, 2}, {1, 2, 1, 2})}}});
  Expect({"s = Constant<value = float[1, 2] {1, 2}>() y = Resize(x, , s)", x, {{"y", Floats({1, 4}, {1, 1, 2, 2})}}});
}

TEST(BentStandard, ASliceRunsBackwardsToTheLargestInteger) {
  Expect(
      {"m = Constant<value_ints = [-1]>() e = Constant<value_ints = [9223372036854775807]>() y = Slice(x, m, e, m, m)",
       {{"x", Floats({3}, {1, 2, 3})}},
       {{"y", Floats({3}, {3, 2, 1})}}});
}

TEST(BentStandard, OperandsMayHaveOtherRanks) {
  const Tensor pair = Floats({2}, {-1, 2});
  Expect({"y = Compress(x, c)", {{"x", pair}, {"c", Make(kBool, {2, 2}, {0, 1, 1, 1})}}, {{"y", Floats({1}, {2})}}});
  Expect({"y = PRelu(x, s)", {{"x", pair}, {"s", Floats({2, 1}, {3, 4})}}, {{"y", Floats({2, 2}, {-3, 2, -4, 2})}}});
  Expect({"y = Gemm(x, w)", {{"x", pair}, {"w", Floats({2, 1}, {3, 4})}}, {{"y", Floats({1, 1}, {5})}}});
  Expect({"y = MeanVarianceNormalization(x)", {{"x", pair.Reshaped({1, 1, 2})}}, {{"y", Floats({1, 1, 2}, {-1, 1})}}});
}

TEST(BentStandard, AnOldDropoutMaskHasTheDatasType) {
  Expect({"d, mask = Dropout<ratio = 0.5>(x) unread = Mul(mask, x) y = Neg(d)",
          {{"x", Floats({1}, {2})}},
          {{"y", Floats({1}, {-2})}},
          7});
}

TEST(BentStandard, AttributesMayBeSpelledOddly) {
  const Tensor pair = Floats({2}, {-1, 1});
  Expect({"y = Relu<__note = 1>(x)", {{"x", pair}}, {{"y", Floats({2}, {0, 1})}}});
  Expect({"y = LayerNormalization<stash_type = 0, epsilon = 0.0>(x, x)", {{"x", pair}}, {{"y", Floats({2}, {1, 1})}}});
  Expect({R"(y = RoiAlign<mode = "AVG", coordinate_transformation_mode = "asymmetric">(x, r, i))",
          {{"x", Floats({1, 1, 2, 2}, {1, 2, 3, 4})}, {"r", Floats({1, 4}, {0, 0, 1, 1})}, {"i", Ints({1}, {0})}},
          {{"y", Floats({1, 1, 1, 1}, {2.5})}}});
}

}  // namespace
}  // namespace frit::test
