#include "test/providers/cuda/harness/backends.h"
#include "test/providers/padded_encoder.h"

namespace frit::test {
namespace {

// Sequences end before, in and after their first tile of queries.
constexpr int64_t kLength = 70;

TEST_P(Cuda, AClassifierRunsOnRealTokens) {
  for (const auto& [precision, tolerance] : {std::pair{kFloat32, 1e-4}, {kFloat16, 3e-2}}) {
    for (int seed = 0; seed < 3; ++seed) {
      PaddedEncoder encoder(seed, kLength);
      encoder.Output(encoder.Row(seed - 1));
      SessionOptions options = Options();
      options.passes.precision = precision;
      const auto session = Check(Load(encoder.Text(), options));
      EXPECT_EQ(Count(session->graph(), "frit.PackedAttention"), 2) << session->graph().ToString();
      EXPECT_EQ(OperatorsOnCpu(session->graph()), "frit.FindTokens");
      EXPECT_TRUE(Close(Outputs(*session, encoder.inputs())[0], Outputs(encoder.Text(), encoder.inputs(), Unfused())[0],
                        tolerance, tolerance));
      options.rewrites.disabled = {"skip_padding"};
      EXPECT_EQ(OperatorsOnCpu(Check(Load(encoder.Text(), options))->graph()), "");
    }
  }
}

TEST_P(Cuda, PooledAndZeroedRowsOfPaddingAreSkipped) {
  PaddedEncoder e(1, kLength);
  e.Output(
      e.Op("ReduceSum", {e.Op("Mul", {e.hidden, e.Op("Cast <to = 1>", {e.Unsqueeze(e.flags, {2})})}), e.Ints({1})}));
  e.Output(e.hidden);
  SessionOptions options = Options();
  options.rewrites.zero_padding = true;
  const auto session = Check(Load(e.Text(), options));
  EXPECT_EQ(Count(session->graph(), "frit.PackedAttention"), 3);
  const std::vector<Tensor> expected = Outputs(e.Text(), e.inputs(), {.rewrites = options.rewrites});
  const std::vector<Tensor> actual = Outputs(*session, e.inputs());
  for (const int output : {0, 1}) EXPECT_TRUE(Close(actual[output], expected[output], 1e-4, 1e-4));
}

}  // namespace
}  // namespace frit::test
