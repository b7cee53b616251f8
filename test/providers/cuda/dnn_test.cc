#include <cmath>

#include "providers/cpu/provider.h"
#include "providers/cuda/commands.h"
#include "providers/cuda/provider.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulated_device.h"

namespace frit::test {
namespace {

constexpr int kRunsUntilTuned = cuda::Commands::kRunsBeforeRecording + 1;

SessionOptions WithMaxAutotune(SessionOptions options, bool enabled = true) {
  options.rewrites.max_autotune = enabled;
  return options;
}

void ExpectRightRuns(const std::string& body, const Inputs& inputs, const SessionOptions& options, int runs) {
  const std::string model = ModelOf(body, inputs);
  const auto session = Check(Load(model, options));
  const Tensor expected = Outputs(model, inputs, {.threads = 1})[0];
  const double tolerance = 4 * ToleranceOf(expected.dtype());
  const Tensor first = Outputs(*session, inputs)[0];
  EXPECT_TRUE(Close(first, expected, tolerance, tolerance)) << body;
  for (int run = 1; run < runs; ++run) {
    const Tensor later = Outputs(*session, inputs)[0];
    EXPECT_TRUE(options.rewrites.max_autotune ? Close(later, expected, tolerance, tolerance) : later == first) << body;
  }
}

// Large enough to be tuned, and in whole vectors, as the fast engines want.
TEST_P(Cuda, TunedConvolutionsKeepNanThroughEachEpilogue) {
  const Shape shape = {1, 8, 16, 32};
  std::vector<double> pixels = Random(shape, 1).ToDoubles();
  pixels[100] = NAN;
  const Inputs inputs = {{"x", Make(kFloat16, shape, pixels)}};
  const std::string convolution = R"(
      sizes = Constant<value = int64[4] {8, 8, 1, 3}>() w32 = ConstantOfShape<value = float[1] {2}>(sizes)
      b32 = Constant<value = float[8] {1, -2, 3, -4, 5, -6, 7, -8}>() w = CastLike(w32, x) b = CastLike(b32, x)
      c = Conv<pads = [0, 1, 0, 1]>(x, w, b) )";
  // Only a GPU is tuned here. The stub's engines have tests of their own.
  const int runs = GetParam() == Backend::kGpu ? kRunsUntilTuned : 1;
  for (const char* ending : {"s = Add(c, x) y = Relu(s)", "y = Add(c, x)", "s = Sigmoid(c) y = Mul(c, s)",
                             "l = Constant<value_float = 0.0>() h = Constant<value_float = 6.0>() "
                             "low = CastLike(l, x) high = CastLike(h, x) y = Clip(c, low, high)"}) {
    for (const bool enabled : {false, true}) {
      ExpectRightRuns(convolution + ending, inputs, WithMaxAutotune(Options(), enabled), runs);
    }
  }
}

TEST_P(Cuda, ConvolutionsRoundToTf32OnlyOnRequest) {
  constexpr double kAboveOne = 1 + 0x1p-12;
  constexpr int64_t kChannels = 64;
  const Inputs inputs = {{"x", Floats({1, kChannels, 2, 2}, std::vector(kChannels * 4, kAboveOne))},
                         {"w", Floats({8, kChannels, 2, 2}, std::vector(8 * kChannels * 4, 1.0))}};
  const auto factor_seen = [&](bool tf32) {
    SessionOptions options = Options();
    options.rewrites.allows_tf32 = [tf32](const Node&) { return tf32; };
    return Outputs(ModelOf("y = Conv(x, w)", inputs), inputs, options)[0].ToDoubles()[0] / (kChannels * 4);
  };
  EXPECT_EQ(factor_seen(false), kAboveOne);
  // A GPU may prefer an exact engine at this size, and the emulator has no other.
  if (GetParam() != Backend::kStub) return;
  EXPECT_EQ(factor_seen(true), 1);
}

TEST_P(Cuda, OfferedAttentionTakesEachLayoutOfHeads) {
  const int runs = GetParam() == Backend::kGpu ? kRunsUntilTuned : 1;
  for (const DataType dtype : {kFloat16, kBFloat16}) {
    ExpectRightRuns("y = frit.Attention<heads=4, kv_heads=2, head_size=16, value_size=32, scale=0.2>(q, k, v)",
                    {{"q", Random({2, 4, 17, 16}, 1, dtype)},
                     {"k", Random({2, 2, 9, 16}, 2, dtype)},
                     {"v", Random({2, 2, 9, 32}, 3, dtype)}},
                    WithMaxAutotune(Options()), runs);
    ExpectRightRuns(
        "y = frit.Attention<heads=2, kv_heads=2, head_size=64, value_size=64, scale=0.125, offsets=[0, 128, 256], "
        "merge_heads=1>(x, x, x)",
        {{"x", Random({1, 33, 384}, 1, dtype)}}, WithMaxAutotune(Options()), runs);
  }
}

TEST(OfferedAttention, IsOnlyWhatTheLibraryDefinesAsFritDoes) {
  const auto is_offered = [](std::string_view attributes, std::string_view rest, Inputs inputs = {},
                             DataType dtype = kFloat16) {
    for (const char* name : {"q", "k", "v"}) inputs.emplace(name, Random({2, 1, 4, 8}, *name, dtype));
    const auto device = std::make_shared<EmulatedDevice>();
    ExpectRightRuns(StrCat("y = frit.Attention<heads=1, kv_heads=1, head_size=8, value_size=8, scale=0.5", attributes,
                           ">(q, k, v", rest, ")"),
                    inputs, WithMaxAutotune({.providers = {cuda::CreateProvider(device), cpu::CreateProvider()}}), 1);
    return device->counts.offers > 0;
  };
  const auto band = [](double low, double high) { return Inputs{{"band", Make(kInt64, {2}, {low, high})}}; };
  EXPECT_TRUE(is_offered("", ""));
  EXPECT_TRUE(is_offered("", ", , , band", band(-3, 3)));
  EXPECT_FALSE(is_offered("", ", , , band", band(-2, 3)));
  EXPECT_FALSE(is_offered("", ", , , band", band(-3, 2)));
  EXPECT_FALSE(is_offered("", "", {}, kFloat32));
  EXPECT_FALSE(is_offered(", softcap=2.0", ""));
  EXPECT_FALSE(is_offered(", nan_to_zero=1", ""));
  EXPECT_FALSE(is_offered("", ", bias", {{"bias", Random({1, 1, 4, 4}, 1, kFloat16)}}));
  EXPECT_FALSE(is_offered("", ", , mask", {{"mask", Make(kBool, {1, 1, 1, 4}, {1, 1, 0, 1})}}));
  EXPECT_FALSE(is_offered("", ", , , , sink", {{"sink", Random({1}, 1, kFloat16)}}));
  EXPECT_FALSE(is_offered("", "", {{"k", Random({1, 1, 4, 8}, 1, kFloat16)}}));
}

}  // namespace
}  // namespace frit::test
