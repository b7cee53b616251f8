#include "providers/cpu/provider.h"
#include "providers/cuda/commands.h"
#include "providers/cuda/provider.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulated_device.h"
#include "test/providers/overflowing_models.h"
#include "test/providers/padded_encoder.h"

namespace frit::test {
namespace {

TEST_P(Cuda, AnOverflowIsAnErrorThatNamesItsPlace) { ExpectOverflowsAreErrors(Options()); }

TEST_P(Cuda, MasksAreNoOverflow) { ExpectMasksAreNoOverflow(Options()); }

TEST_P(Cuda, AnEncodersChecksDoNotGrowWithItsDepth) {
  for (int seed = 0; seed < 4; ++seed) {
    PaddedEncoder encoder(seed);
    encoder.Output(encoder.Row(0));
    const auto session = Check(Load(encoder.Text(), InFloat16(Options())));
    // The input, the first attention's operands, and the stream before and after all but one row are dropped.
    EXPECT_LE(Count(session->graph(), "frit.CheckOverflow"), 4) << session->graph().ToString();
  }
}

// Three layers of one tap, with a pool after the first. `middle` holds the second's two filters.
std::string ReluNetwork(std::string_view middle) {
  return StrCat("g (float[1, 2, 4, 4] x) => (y) <float[2, 2, 1, 1] up = {64, 0, 0, 1}, float[2, 2, 1, 1] w = {", middle,
                R"(}> {
      a = Conv(x, up) b = Relu(a) c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
      d = Conv(c, w) e = Relu(d) f = Conv(e, up) y = Relu(f) })");
}

TEST_P(Cuda, AReluLayerIsCheckedOnlyIfTheNextCouldHideItsOverflow) {
  // Besides the input and the last layer. In the second, both filters turn the first channel's infinity negative.
  for (const auto& [middle, more_checks] : {std::pair{"-1, 1, 0.001, 1", 0}, {"-1, 1, -0.001, 1", 1}}) {
    const auto session = Check(Load(ReluNetwork(middle), InFloat16(Options())));
    EXPECT_EQ(Count(session->graph(), "frit.CheckOverflow"), 2 + more_checks) << session->graph().ToString();
    Tensor x = Constantly({1, 2, 4, 4}, 1);
    EXPECT_TRUE(Evaluate(*session, {{"x", x}}).ok());
    x.mutable_data<float>()[5] = 2000;
    EXPECT_TRUE(IsOverflow(Evaluate(*session, {{"x", x}}).status())) << middle;
  }
}

TEST_P(Cuda, AResidualThatMayBeNegativeIsCheckedBeforeARelu) {
  const auto session = Check(Load(WithWeights("float[1, 8, 3, 3] x, float[1, 8, 3, 3] z",
                                              "a = Conv(x, k) b = Conv(z, k) s = Add(a, b) y = Relu(s)"),
                                  InFloat16(Options())));
  const Tensor small = Constantly({1, 8, 3, 3}, 1), large = Constantly({1, 8, 3, 3}, -8000);
  // One of the two is the residual. The other's sums stay float32 until the Relu, which rightly gives zero.
  const auto overflows = [&](const Tensor& x, const Tensor& z) {
    return IsOverflow(Evaluate(*session, {{"x", x}, {"z", z}}).status());
  };
  EXPECT_TRUE(overflows(large, small) || overflows(small, large));
  EXPECT_FALSE(overflows(small, small));
}

TEST(CheckOverflow, AReplayedGraphStillReportsIt) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
  const auto device = std::make_shared<EmulatedDevice>();
  const auto session =
      Check(Load(WithWeights("float[2, 8] x", "h = MatMul(x, gain) r = Relu(h) y = MatMul(r, w)"),
                 InFloat16({.providers = {cuda::CreateProvider(device), cpu::CreateProvider()}, .threads = 1})));
  const auto run = [&](double value) { return Evaluate(*session, {{"x", Constantly({2, 8}, value)}}).status(); };
  for (int i = 0; i <= cuda::Commands::kRunsBeforeRecording; ++i) Check(run(255));
  const int launches = device->counts.launches;
  EXPECT_TRUE(IsOverflow(run(32767)));
  Check(run(255));
  EXPECT_EQ(device->counts.recordings, 1);
  EXPECT_EQ(device->counts.launches, launches);
}

}  // namespace
}  // namespace frit::test
