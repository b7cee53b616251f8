#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

// Det runs on the CPU alone.
std::string BetweenHostNodes(std::string_view nodes, int64_t batch) {
  return StrCat("g (float[", batch, ", 8, 8, 2, 2] x) => (y) <int64[4] copies = {64, 1, 1, 1}, int64[1] first = {0}> {",
                " a = Det(x) ", nodes, " y = Det(b) }");
}

TEST_P(Cuda, AnIslandStaysOnTheCpuUnlessItIsWorthItsCopies) {
  const auto on_cpu = [&](std::string_view nodes, int64_t batch, bool drops = true) {
    SessionOptions options = Options();
    if (!drops) options.rewrites.disabled = {"drop_islands"};
    return OperatorsOnCpu(Check(Load(BetweenHostNodes(nodes, batch), options))->graph());
  };
  EXPECT_EQ(on_cpu("b = Softmax(a)", 1), "Det Softmax Det");
  EXPECT_EQ(on_cpu("b = Softmax(a)", 10'000), "Det Softmax Det");
  EXPECT_EQ(on_cpu("b = Softmax(a)", 1, false), "Det Det");
  EXPECT_EQ(on_cpu("b = MatMul(a, a)", 1), "Det Det");
  constexpr const char* kMuchWork =
      "u = Unsqueeze(a, first) t = Tile(u, copies) s = Softmax(t) b = ReduceMax(s, first)";
  EXPECT_EQ(on_cpu(kMuchWork, 100), "Det Det");
  EXPECT_NE(on_cpu(kMuchWork, 1), "Det Det");
}

TEST_P(Cuda, AModelThatNeverNeedsTheCpuRunsOnTheDeviceHoweverSmall) {
  ExpectSameAsCpu("y = Neg(x)", {{"x", Random({1}, 1)}});
}

}  // namespace
}  // namespace frit::test
