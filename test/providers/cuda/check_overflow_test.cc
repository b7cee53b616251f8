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
