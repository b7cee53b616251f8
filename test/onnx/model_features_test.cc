#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include "src/onnx/import.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view kWithFunctions = R"(<ir_version: 10, opset_import: ["": 21, "local": 1]>)";
constexpr std::string_view kFunctionHeader = R"(<domain: "local", opset_import: ["": 21, "local": 1]>)";

TEST(Functions, NestAndPassAttributesOn) {
  const std::string text = StrCat(kWithFunctions, R"(
      g (float[N] x) => (y, z) { y = local.Twice<slope = 0.5>(x)  z = local.Twice(x) })",
                                  kFunctionHeader, R"(
      Twice <slope: float = 0.1> (a) => (c) { b = local.Once<k = @slope>(a)  c = local.Once<k = @slope>(b) })",
                                  kFunctionHeader, "Once <k> (a) => (b) { b = LeakyRelu<alpha: float = @k>(a) }");
  const auto outputs = Outputs(text, {{"x", Floats({2}, {-100, 1})}});
  EXPECT_TRUE(Close(outputs[0], Floats({2}, {-25, 1})));
  EXPECT_TRUE(Close(outputs[1], Floats({2}, {-1, 1})));
}

TEST(Functions, KeepTheirOwnOpsetAndMayLackOptionalInputs) {
  const std::string text = StrCat(kWithFunctions, R"(
      g (float[N] x, float low) => (y) { y = local.Column(x, low) }
      <domain: "local", opset_import: ["": 11]>
      Column (a, low, high) => (c) { b = Clip(a, low, high)  c = Unsqueeze<axes = [1]>(b) })");
  EXPECT_TRUE(Close(Outputs(text, {{"x", Floats({2}, {-5, 9})}, {"low", Floats({}, {0})}})[0], Floats({2, 1}, {0, 9})));
}

TEST(Functions, HaveBodiesThatReadTheirInputsAndAttributes) {
  const std::string text = StrCat(kWithFunctions, R"(
      g (bool c, float x) => (y) { a = local.Pick<other = 3.0>(c, x)  n = Not(c)  y = local.Pick<other = 4.0>(n, a) })",
                                  kFunctionHeader, R"(
      Pick <other> (c, v) => (r) {
        r = If(c) <then_branch = t () => (p) { p = Neg(v) },
                   else_branch = e () => (q) { q = Constant<value_float: float = @other>() }> })");
  for (const auto& [condition, expected] : {std::pair(1.0, 4.0), std::pair(0.0, -3.0)}) {
    EXPECT_TRUE(
        Close(Outputs(text, {{"c", Make(kBool, {}, {condition})}, {"x", Floats({}, {1})}})[0], Floats({}, {expected})));
  }
}

TEST(Functions, MayNotCallThemselves) {
  EXPECT_THAT(Failure(StrCat(kWithFunctions, "g (float x) => (y) { y = local.F(x) }", kFunctionHeader,
                             "F (a) => (b) { b = local.F(a) }")),
              HasSubstr("does a function call itself?"));
}

TEST(Functions, HaveTheOperatorsOfTheirDefaultBodiesChecked) {
  EXPECT_THAT(Failure(StrCat(kWithFunctions, "g (bool c) => (y) { y = local.F(c) }", kFunctionHeader, R"(
      F <branch: graph = b () => (p) { p = Melt() }> (c) => (r) {
        r = If(c) <then_branch: graph = @branch, else_branch: graph = @branch> })")),
              HasSubstr("unsupported operators: Melt"));
}

TEST(Functions, MayHoldAnythingIfNothingCallsThem) {
  const std::string text =
      StrCat(kWithFunctions, "g (float x) => (y) { y = Neg(x) }", kFunctionHeader, "F (a) => (b) { b = Melt(a) }");
  EXPECT_TRUE(Close(Outputs(text, {{"x", Floats({}, {2})}})[0], Floats({}, {-2})));
}

TEST(UnsupportedModels, SayWhatToDoNext) {
  EXPECT_THAT(Failure("g (float x) => (y) { m = Melt(x)  y = Anneal(m) }"),
              testing::AllOf(HasSubstr("operators: Anneal, Melt. Export it again"), HasSubstr("custom operators")));
  EXPECT_THAT(Failure(R"(<ir_version: 10, opset_import: ["": 29]> g (float x) => (y) { y = Neg(x) })"),
              HasSubstr("up to 28. Export it with an older one"));
}

TEST(Functions, ShareTheirTensorsBetweenCalls) {
  const Model model = Check(Import(StrCat(kWithFunctions, "g () => (y, z) { y = local.F()  z = local.F() }",
                                          kFunctionHeader, "F () => (r) { r = Constant<value = float[2] {1, 2}>() }")));
  const Values& outputs = model.graph->outputs();
  EXPECT_EQ(outputs[0]->constant()->data(), outputs[1]->constant()->data());
}

// x + w, where w is [2, 3] and holds 5 and 7 at `indices`.
StatusOr<std::vector<Datum>> AddSparse(const Tensor& indices) {
  onnx::ModelProto proto;
  EXPECT_TRUE(proto.ParseFromString(Serialize("g (float x) => (y) { y = Add(x, w) }")));
  onnx::SparseTensorProto& sparse = *proto.mutable_graph()->add_sparse_initializer();
  for (const int extent : {2, 3}) sparse.add_dims(extent);
  sparse.mutable_values()->set_name("w");
  sparse.mutable_values()->set_data_type(onnx::TensorProto::FLOAT);
  sparse.mutable_values()->add_dims(2);
  for (const float value : {5.0F, 7.0F}) sparse.mutable_values()->add_float_data(value);
  sparse.mutable_indices()->set_data_type(onnx::TensorProto::INT64);
  for (const int64_t extent : indices.shape()) sparse.mutable_indices()->add_dims(extent);
  for (const int64_t index : indices.values<int64_t>()) sparse.mutable_indices()->add_int64_data(index);

  const std::string bytes = proto.SerializeAsString();
  FRIT_ASSIGN(Model model, ImportBytes(bytes));
  return Evaluate(*Check(Load(std::move(model))), {{"x", Floats({}, {1})}});
}

TEST(SparseInitializers, TakePositionsOrCoordinates) {
  const Tensor expected = Floats({2, 3}, {1, 6, 1, 1, 1, 8});
  EXPECT_TRUE(Close(Check(AddSparse(Ints({2}, {1, 5})))[0].tensor(), expected));
  EXPECT_TRUE(Close(Check(AddSparse(Ints({2, 2}, {0, 1, 1, 2})))[0].tensor(), expected));
  for (const Tensor& wrong : {Ints({2}, {1, 6}), Ints({2}, {-1, 0}), Ints({2, 2}, {0, 1, 0, 3}), Ints({1}, {0})}) {
    EXPECT_THAT(AddSparse(wrong).status().message(), HasSubstr("'w'"));
  }
}

constexpr std::string_view kWeightListedAsInput =
    "g (float[2] x, float[2] w = {1, 2}) => (y) { n = Neg(w)  y = Add(x, n) }";

TEST(Initializers, ListedAsInputsAreDefaults) {
  const auto session = Check(Load(kWeightListedAsInput));
  const Tensor x = Floats({2}, {10, 20});
  EXPECT_TRUE(Close(Outputs(*session, {{"x", x}, {"w", x}})[0], Floats({2}, {0, 0})));
  EXPECT_TRUE(Close(Outputs(*session, {{"x", x}})[0], Floats({2}, {9, 18})));
}

TEST(Initializers, AreConstantsBelowIrVersion4) {
  const auto session = Check(Load(StrCat(R"(<ir_version: 3, opset_import: ["": 8]>)", kWeightListedAsInput)));
  EXPECT_EQ(session->inputs().size(), 1);
  EXPECT_EQ(Count(session->graph(), "Neg"), 0);
  EXPECT_TRUE(Close(Outputs(*session, {{"x", Floats({2}, {10, 20})}})[0], Floats({2}, {9, 18})));
}

TEST(Initializers, OfABodyMayBeListedAsItsInputs) {
  constexpr std::string_view kText = R"(<ir_version: 3, opset_import: ["": 8]>
      g (int64 n, bool go, float x) => (y) { y = Loop(n, go, x) <body =
        b (int64 i, bool c, float v, float w = {3}) => (bool d, float u) { d = Identity(c)  u = Mul(v, w) }> })";
  const Inputs inputs = {{"n", Ints({}, {2})}, {"go", Make(kBool, {}, {1})}, {"x", Floats({}, {1})}};
  EXPECT_TRUE(Close(Outputs(kText, inputs)[0], Floats({}, {9})));
}

TEST(Constants, OfOneNameAreTheLastOneToEveryReader) {
  for (const char* rest : {
           "<float k = {1}, float k = {3}> { y = Add(x, k) }",
           "<float k = {1}> { y = Add(x, k)  k = Constant<value_float = 3.0>() }",
           "{ k = Constant<value_float = 1.0>()  y = Add(x, k)  k = Constant<value_float = 3.0>() }",
       }) {
    EXPECT_TRUE(Close(Outputs(StrCat("g (float x) => (y) ", rest), {{"x", Floats({}, {10})}})[0], Floats({}, {13})))
        << rest;
  }
}

TEST(Constants, YieldToAnInputAndToNoOtherNode) {
  const Inputs inputs = {{"x", Floats({}, {10})}};
  EXPECT_TRUE(Close(Outputs("g (float x) => (y) { x = Constant<value_float = 1.0>()  y = Neg(x) }", inputs)[0],
                    Floats({}, {-10})));
  EXPECT_THAT(Failure("g (float x) => (y) { y = Neg(x)  y = Constant<value_float = 1.0>() }"),
              HasSubstr("'y' is defined twice"));
  EXPECT_THAT(Failure("g (float x) => (y) <float y = {1}> { y = Neg(x) }"), HasSubstr("'y' is defined twice"));
}

TEST(EmptyTensors, PassThroughEveryFamily) {
  const auto expect = [](std::string_view nodes, const Tensor& expected) {
    const std::string text = StrCat(
        "g (float[N, 2] x) => (y) <int64[1] zero = {0}, int64[1] one = {1}, "
        "int64[4] pads = {1, 0, 0, 0}, float[2] b = {1, 2}, "
        "float[2, 3] w = {1, 2, 3, 4, 5, 6}, int64[3] image = {-1, 1, 2}, float[1, 1, 2] k = {1, 2}> {",
        nodes, "}");
    EXPECT_TRUE(Close(Outputs(text, {{"x", Floats({0, 2}, {})}})[0], expected)) << nodes;
  };
  expect("a = Add(x, b)  s = Softmax<axis = 0>(a)  y = LayerNormalization(s, b)", Floats({0, 2}, {}));
  expect("y = MatMul(x, w)", Floats({0, 3}, {}));
  expect("y = Gemm<transA = 1>(x, x, b)", Floats({2, 2}, {1, 2, 1, 2}));
  expect("i = Reshape(x, image)  y = Conv(i, k)", Floats({0, 1, 1}, {}));
  expect("y = ReduceProd<keepdims = 0>(x, zero)", Floats({2}, {1, 1}));
  expect("y = ReduceMax<keepdims = 0>(x)", Floats({}, {-INFINITY}));
  expect("y = Pad(x, pads)", Floats({1, 2}, {0, 0}));
  expect("t = Transpose(x)  y = Concat<axis = 1>(t, w, t)", Floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  expect("i = NonZero(x)  y = Gather(b, i)", Floats({2, 0}, {}));
  expect("i = Cast<to = 7>(x)  u = ReduceSum<keepdims = 0>(x, one)  y = ScatterND(w, i, u)",
         Floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  expect("y, i = TopK<axis = 0>(x, zero)", Floats({0, 2}, {}));
  expect("y = Unique(x)", Floats({0}, {}));
}

}  // namespace
}  // namespace frit::test
