#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

// The values that are copied between host and device in this graph itself, as "<in >out".
std::string CopiesIn(const Graph& graph) {
  std::string copies;
  for (const Node* node : graph.nodes()) {
    if (!node->is("frit.CopyToDevice") && !node->is("frit.CopyToHost")) continue;
    absl::StrAppend(&copies, copies.empty() ? "" : " ", node->is("frit.CopyToHost") ? ">" : "<", node->input(0)->name);
  }
  return copies;
}

std::vector<Graph*> BodiesIn(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (!Subgraphs(*node).empty()) return Subgraphs(*node);
  }
  return {};
}

SessionOptions Strict(SessionOptions options) {
  options.strict = true;
  return options;
}

TEST_P(Cuda, ALoopKeepsItsOperandsOnTheDevice) {
  constexpr const char* kModel = R"(g (int64 n, float[2, 8] x, float[8, 8] w) => (y) {
      last = Loop(n, , x) <body = b (int64 i, bool c, float[2, 8] h) => (c, next) { p = MatMul(h, w) next = Tanh(p) }>
      y = MatMul(last, w) })";
  const auto session = Check(Load(kModel, Options()));
  EXPECT_EQ(CopiesIn(session->graph()), "<x <w >y");
  EXPECT_EQ(CopiesIn(*BodiesIn(session->graph()).at(0)), "");
  for (const int64_t trips : {0, 1, 12}) {
    const Inputs inputs = {{"n", Ints({}, {trips})}, {"x", Random({2, 8}, 1)}, {"w", Random({8, 8}, 2)}};
    EXPECT_TRUE(Close(Outputs(*session, inputs)[0], Outputs(kModel, inputs)[0], 1e-4, 1e-4)) << trips;
  }
}

TEST_P(Cuda, ALoopMayStartFromAConstantAndStackItsResults) {
  constexpr const char* kModel = R"(g (int64 n, float[2, 2] w) => (y, all) <float[1, 2] start = {1, 2}> {
      last, all = Loop(n, , start) <body = b (int64 i, bool c, float[1, 2] h) => (c, next, item) {
          next = MatMul(h, w) item = Neg(next) }>
      y = MatMul(last, w) })";
  const auto session = Check(Load(kModel, Options()));
  for (const int64_t trips : {0, 3}) {
    const Inputs inputs = {{"n", Ints({}, {trips})}, {"w", Random({2, 2}, 2)}};
    const std::vector<Tensor> actual = Outputs(*session, inputs), expected = Outputs(kModel, inputs);
    EXPECT_TRUE(Close(actual[0], expected[0])) << trips;
    EXPECT_TRUE(Close(actual[1], expected[1])) << trips;
  }
}

TEST_P(Cuda, ALoopUpdatesItsValueOnTheDevice) {
  constexpr const char* kModel = R"(g (int64 n, float[R, 8] x, float[1, 8] v) => (y) <int64[2] outer = {0, 1}> {
      y = Loop(n, , x) <body = b (int64 i, bool c, float[R, 8] old) => (c, next) {
          f = Cast<to = 1>(i) row = Mul(v, f) at = Unsqueeze(i, outer) next = ScatterND(old, at, row) }> })";
  const auto session = Check(Load(kModel, Strict(Options())));
  const Graph& body = *BodiesIn(session->graph()).at(0);
  EXPECT_EQ(body.inputs()[2]->only_user()->op(), "ScatterND");
  EXPECT_TRUE(body.outputs()[1]->producer()->is("ScatterND"));
  EXPECT_EQ(OperatorsOnCpu(body), "");
  const Inputs inputs = {{"n", Ints({}, {3})}, {"x", Random({5, 8}, 1)}, {"v", Random({1, 8}, 2)}};
  EXPECT_TRUE(Close(Outputs(*session, inputs)[0], Outputs(kModel, inputs)[0]));
}

TEST_P(Cuda, AScanKeepsItsStateOnTheDevice) {
  constexpr const char* kModel = R"(g (float[1, 4] first, float[T, 1, 4] xs, float[4, 4] w) => (y) {
      y = Scan(first, xs) <num_scan_inputs = 1, body = b (float[1, 4] h, float[1, 4] x) => (next) {
          p = MatMul(h, w) next = Add(p, x) }> })";
  const auto session = Check(Load(kModel, Options()));
  EXPECT_EQ(CopiesIn(*BodiesIn(session->graph()).at(0)), "<x");
  const Inputs inputs = {{"first", Random({1, 4}, 1)}, {"xs", Random({3, 1, 4}, 2)}, {"w", Random({4, 4}, 3)}};
  EXPECT_TRUE(Close(Outputs(*session, inputs)[0], Outputs(kModel, inputs)[0]));
}

TEST_P(Cuda, BranchesTakeAndGiveTensorsOnTheDevice) {
  constexpr const char* kModel = R"(g (bool c, float[2, 2] x) => (y) {
      h = MatMul(x, x)
      a, b = If(c) <then_branch = t () => (p, q) { p = MatMul(h, h) q = MatMul(p, h) },
                    else_branch = e () => (r, s) <float[2, 2] k = {1, 2, 3, 4}> { r = Identity(h) s = Identity(k) }>
      y = MatMul(a, b) })";
  const auto session = Check(Load(kModel, Options()));
  EXPECT_EQ(CopiesIn(session->graph()), "<x >y");
  for (const Graph* branch : BodiesIn(session->graph())) EXPECT_EQ(CopiesIn(*branch), "");
  for (const bool condition : {true, false}) {
    const Inputs inputs = {{"c", Tensor::Scalar(condition, kBool)}, {"x", Random({2, 2}, 1)}};
    EXPECT_TRUE(Close(Outputs(*session, inputs)[0], Outputs(kModel, inputs)[0])) << condition;
  }
}

}  // namespace
}  // namespace frit::test
