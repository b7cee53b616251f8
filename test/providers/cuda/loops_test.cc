#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

TEST_P(Cuda, ALoopCopiesOnlyTheRowThatItWrites) {
  constexpr const char* kModel = R"(g (int64 n, float[R, 8] x, float[1, 8] v) => (y) <int64[2] outer = {0, 1}> {
      y = Loop(n, , x) <body = b (int64 i, bool c, float[R, 8] old) => (c, next) {
          f = Cast<to = 1>(i) row = Mul(v, f) at = Unsqueeze(i, outer) next = ScatterND(old, at, row) }> })";
  const auto session = Check(Load(kModel, Options()));
  for (const Node* loop : session->graph().nodes()) {
    for (const Graph* body : Subgraphs(*loop)) {
      EXPECT_EQ(body->inputs()[2]->only_user()->op(), "ScatterND");
      EXPECT_EQ(OperatorsOnCpu(*body), "ScatterND");
    }
  }
  EXPECT_EQ(Count(session->graph(), "Loop"), 1);
  const Inputs inputs = {{"n", Ints({}, {3})}, {"x", Random({5, 8}, 1)}, {"v", Random({1, 8}, 2)}};
  EXPECT_TRUE(Close(Outputs(*session, inputs)[0], Outputs(kModel, inputs)[0]));
}

}  // namespace
}  // namespace frit::test
