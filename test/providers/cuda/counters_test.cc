#include <gmock/gmock.h>

#include "providers/cuda/commands.h"
#include "providers/cuda/provider.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulated_device.h"

namespace frit::test {
namespace {

constexpr int kRuns = cuda::Commands::kRunsBeforeRecording + 3;
// An ordinary convolution and GEMM, for which the libraries must have algorithms.
constexpr std::string_view kLayers = R"(
    sizes = Constant<value = int64[4] {16, 16, 3, 3}>() filters = ConstantOfShape<value = float[1] {0.125}>(sizes)
    width = Constant<value = int64[1] {16}>() bias = ConstantOfShape<value = float[1] {1}>(width)
    square = Constant<value = int64[2] {16, 16}>() weights = ConstantOfShape<value = float[1] {0.25}>(square)
    c = Conv<pads = [1, 1, 1, 1]>(x, filters, bias) r = Relu(c) p = MatMul(r, weights) s = Add(p, bias) y = Softmax(s))";

// What the runs add to each counter, since a GPU's are shared by all tests.
Provider::Counts CountRuns(const std::shared_ptr<const Provider>& provider, SessionOptions options) {
  options.providers[0] = provider;
  const Provider::Counts before = provider->counts();
  const Inputs inputs = {{"x", Random({1, 16, 16, 16}, 1)}};
  const std::unique_ptr<Session> session = Check(Load(ModelOf(kLayers, inputs), options));
  for (int run = 0; run < kRuns; ++run) Outputs(*session, inputs);
  Provider::Counts counts = provider->counts();
  for (auto& [name, count] : counts) count -= before.at(name);
  return counts;
}

TEST_P(Cuda, NothingFallsBackUncounted) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
  // The guards of the emulated backends would give each run other addresses.
  const bool refuses = GetParam() == Backend::kAwkward;
  const auto device = std::make_shared<EmulatedDevice>();
  device->has_epilogues = device->can_record = !refuses;
  const auto provider = GetParam() >= Backend::kStub ? provider_ : cuda::CreateProvider(device);
  for (const DataType precision : {kFloat32, kFloat16}) {
    SessionOptions options = Options();
    options.passes.precision = precision;
    const Provider::Counts expected = {{"graph_captures", refuses ? 0 : 1},
                                       {"failed_graph_captures", refuses ? 3 : 0},
                                       {"graph_replays", refuses ? 0 : 3},
                                       {"cublaslt_refusals", refuses ? 1 : 0},
                                       {"cudnn_refusals", 0}};
    EXPECT_EQ(CountRuns(provider, options), expected) << Name(precision);
  }
}

}  // namespace
}  // namespace frit::test
