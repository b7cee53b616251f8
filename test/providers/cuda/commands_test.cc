#include "providers/cuda/commands.h"

#include <gmock/gmock.h>

#include <thread>

#include "providers/cpu/provider.h"
#include "providers/cuda/provider.h"
#include "providers/cuda/stream.h"
#include "src/runtime/device_set.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulated_device.h"

namespace frit::test {
namespace {

using cuda::Commands;

constexpr int kRunsUntilReplay = Commands::kRunsBeforeRecording + 1;
constexpr const char* kLayer = "g (float[N, 8] x, float[8, 8] w) => (y) { p = MatMul(x, w) y = Softmax(p) }";
// Asinh runs on the CPU, and the size of NonZero's result depends on the data.
constexpr const char* kPieces = R"(g (float[N, 8] x, float[8, 8] w) => (y) {
    p = MatMul(x, w) a = Asinh(p) s = Softmax(a)
    r = Relu(w) z = NonZero(r) c = Cast<to=1>(z) m = ReduceMean(c) y = Mul(s, m) })";

// Fresh tensors each time, so that no address of the caller's recurs by design.
void ExpectRunMatchesCpu(const Session& session, const char* model, int64_t rows, int seed) {
  const Inputs inputs = {{"x", Random({rows, 8}, seed)}, {"w", Random({8, 8}, seed + 1)}};
  EXPECT_TRUE(Close(Outputs(session, inputs)[0], Outputs(model, inputs, {.threads = 1})[0], 1e-5, 1e-5));
}

class Replay : public testing::Test {
 protected:
#if !__has_builtin(__builtin_clear_padding)
  void SetUp() override { GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal"; }
#endif

  std::unique_ptr<Session> LoadOnDevice(const char* model) const {
    return Check(Load(model, {.providers = {cuda::CreateProvider(device_), cpu::CreateProvider()}, .threads = 1}));
  }

  std::shared_ptr<EmulatedDevice> device_ = std::make_shared<EmulatedDevice>();
  const EmulatedDevice::Counts& counts_ = device_->counts;
};

TEST_F(Replay, EachShapeThatRecursLaunchesNothingMore) {
  const auto session = LoadOnDevice(kLayer);
  int launches = 0;
  for (int run = 0; run < kRunsUntilReplay + 2; ++run) {
    if (run == kRunsUntilReplay) launches = counts_.launches;
    for (const int64_t rows : {5, 2}) ExpectRunMatchesCpu(*session, kLayer, rows, run);
  }
  EXPECT_EQ(counts_.recordings, 2);
  EXPECT_EQ(counts_.replays, 2 * 3);
  EXPECT_EQ(counts_.launches, launches);
}

TEST_F(Replay, LinearsOfFewRowsThatReadOneInputShareALaunch) {
  const auto launches = [&](std::string_view nodes) {
    const std::string model = StrCat(R"(g (float[2, 8] x, float[2, 2] r) => (y0, y1, y2, y3) <int64[2] s2 = {2, 8},
        int64[2] s8 = {8, 8}, float[2] b = {1, 2}> {
        u = ConstantOfShape<value = float[1] {2}>(s2) v = ConstantOfShape<value = float[1] {-3}>(s2)
        w = ConstantOfShape<value = float[1] {0.5}>(s8) z = ConstantOfShape<value = float[1] {7}>(s8) )",
                                     nodes, " }");
    const auto session = LoadOnDevice(model.c_str());
    const Inputs inputs = {{"x", Random({2, 8}, 1)}, {"r", Random({2, 2}, 2)}};
    const int before = counts_.launches;
    const std::vector<Tensor> actual = Outputs(*session, inputs), expected = Outputs(model, inputs, {.threads = 1});
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i], 1e-5, 1e-5)) << nodes << i;
    return counts_.launches - before;
  };
  constexpr std::string_view kFirst = "y0 = Gemm<transB = 1>(x, u, b) p = MatMul(x, w) y1 = Relu(p) ";
  // Three at most; none that reads another's result; and none with a residual, whose place a result may take.
  EXPECT_EQ(launches(StrCat(kFirst, "y2 = MatMul(x, z) y3 = Gemm<transB = 1>(x, v)")), 2);
  EXPECT_EQ(launches(StrCat(kFirst, "y2 = MatMul(y1, z) y3 = Gemm<transB = 1>(x, v)")), 3);
  EXPECT_EQ(launches(StrCat(kFirst, "q = Gemm<transB = 1>(x, v) y2 = Add(q, r) y3 = MatMul(x, z)")), 3);
}

TEST_F(Replay, ACpuNodeCutsARunIntoPieces) {
  constexpr const char* kModel =
      "g (float[N, 8] x, float[8, 8] w) => (y) { p = MatMul(x, w) a = Asinh(p) y = MatMul(a, w) }";
  const auto session = LoadOnDevice(kModel);
  for (int run = 0; run <= kRunsUntilReplay; ++run) ExpectRunMatchesCpu(*session, kModel, 3, run);
  EXPECT_EQ(counts_.recordings, 2);
}

TEST_F(Replay, RecordingsAreBounded) {
  const auto session = LoadOnDevice(kLayer);
  const Tensor w = Random({8, 8}, 1);
  for (int64_t rows = Commands::kMaxRemembered + 5; rows > 0; --rows) {
    for (int run = 0; run < kRunsUntilReplay; ++run) Outputs(*session, {{"x", Random({rows, 8}, 2)}, {"w", w}});
  }
  EXPECT_EQ(counts_.recordings, Commands::kMaxRemembered + 5);
  EXPECT_EQ(counts_.live_recordings, Commands::kMaxRemembered);
}

TEST_F(Replay, WorkThatCannotBeRecordedStillRuns) {
  device_->can_record = false;
  const auto session = LoadOnDevice(kLayer);
  for (int run = 0; run <= kRunsUntilReplay; ++run) ExpectRunMatchesCpu(*session, kLayer, 3, run);
  EXPECT_EQ(counts_.replays, 0);
}

TEST_F(Replay, TheSessionOutlivesALackOfMemory) {
  device_->largest_allocation = 1 << 16;
  const auto session = LoadOnDevice(kLayer);
  for (int run = 0; run <= kRunsUntilReplay; ++run) ExpectRunMatchesCpu(*session, kLayer, 3, run);
  EXPECT_TRUE(absl::IsResourceExhausted(
      Evaluate(*session, {{"x", Random({1 << 12, 8}, 1)}, {"w", Random({8, 8}, 2)}}).status()));
  ExpectRunMatchesCpu(*session, kLayer, 3, 9);
}

TEST_F(Replay, ValuesCrossStagesWhoseSizesDependOnData) {
  const auto session = LoadOnDevice(kPieces);
  for (int run = 0; run <= 2 * kRunsUntilReplay; ++run) ExpectRunMatchesCpu(*session, kPieces, 3, run % 2);
}

TEST_F(Replay, AsynchronousRunsKeepTheirPlaceInTheCallersStreamAndNeedNoFixedAddresses) {
  const auto session = LoadOnDevice(kLayer);
  const Provider* gpu = session->options().providers[0].get();
  const std::unique_ptr<cuda::Queue> callers = Check(device_->CreateQueue());
  const Tensor w = Random({8, 8}, 9);
  const auto upload = [&](const Tensor& tensor) {
    Tensor copy = Tensor::Share(tensor.dtype(), tensor.shape(), Check(gpu->Allocate(tensor.bytes()))).On(gpu);
    Check(callers->Copy(tensor.data(), copy.mutable_data(), tensor.bytes()));
    return copy;
  };
  std::vector<Tensor> xs, ys;
  std::vector<Datum> in_flight = {upload(w)};
  for (int run = 0; run < kRunsUntilReplay + 2; ++run) {
    in_flight.emplace_back(upload(xs.emplace_back(Random({3, 8}, run))));
    const Destination destination = {gpu};
    const RunOptions options = {.destinations = {&destination, 1}, .stream = callers.get(), .asynchronous = true};
    const Datum y = Check(session->Run({{"x", &in_flight.back()}, {"w", &in_flight.front()}}, options))[0];
    Check(callers->Copy(y.tensor().data(), ys.emplace_back(Random({3, 8}, 0)).mutable_data(), y.tensor().bytes()));
  }
  EXPECT_TRUE(ys.back() == Random({3, 8}, 0)) << "the host waited";
  Check(callers->Wait());
  Check(session->Synchronize());
  for (size_t i = 0; i < xs.size(); ++i)
    EXPECT_TRUE(Close(ys[i], Outputs(kLayer, {{"x", xs[i]}, {"w", w}})[0], 1e-5, 1e-5));
  EXPECT_EQ(counts_.recordings, 1);
  EXPECT_EQ(counts_.replays, 3);
}

TEST_F(Replay, AnAsynchronousRunsFaultIsReportedLater) {
  const auto session = LoadOnDevice("g (float[4, 8] x, int64[1] i) => (y) { y = Gather(x, i) }");
  const std::unique_ptr<cuda::Queue> callers = Check(device_->CreateQueue());
  const Destination destination = {session->options().providers[0].get()};
  const Datum x = Random({4, 8}, 1), index = Ints({1}, {4});
  const auto outputs = Check(session->Run(
      {{"x", &x}, {"i", &index}}, {.destinations = {&destination, 1}, .stream = callers.get(), .asynchronous = true}));
  session->account().Trim();
  EXPECT_THAT(session->Synchronize().message(), testing::HasSubstr("index 4 is out of range"));
  EXPECT_TRUE(session->Synchronize().ok());
}

TEST_P(Cuda, TensorsMayStayOnTheDevice) {
  for (const char* model : {kLayer, kPieces}) {
    const auto session = Check(Load(model, Options()));
    DeviceSet devices;
    for (int run = 0; run <= 2 * kRunsUntilReplay; ++run) {
      const Tensor x = Random({3, 8}, run), w = Random({8, 8}, 1);
      const Datum x_there = Check(devices.CopyTo(provider_.get(), x)),
                  w_there = Check(devices.CopyTo(provider_.get(), w));
      Check(devices.Synchronize());
      const Destination destination = {provider_.get()};
      // The null stream is CUDA's default one.
      const bool uses_stream = GetParam() >= Backend::kStub && run % 2 == 1;
      const RunOptions options = {.destinations = {&destination, 1},
                                  .stream = uses_stream ? std::optional<void*>(nullptr) : std::nullopt,
                                  .asynchronous = uses_stream};
      const Tensor y = Check(session->Run({{"x", &x_there}, {"w", &w_there}}, options))[0].tensor();
      Check(session->Synchronize());
      EXPECT_EQ(y.device(), provider_.get());
      EXPECT_TRUE(Close(Check(devices.CopyTo(nullptr, y)), Outputs(model, {{"x", x}, {"w", w}})[0], 1e-5, 1e-5));
    }
  }
}

TEST_P(Cuda, ConcurrentRunsOfRecurringShapesAgree) {
  for (const char* model : {kLayer, kPieces}) {
    const auto session = Check(Load(model, Options()));
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int thread = 0; thread < 3; ++thread) {
      threads.emplace_back([&, thread] {
        for (int run = 0; run <= 2 * kRunsUntilReplay; ++run) ExpectRunMatchesCpu(*session, model, 2 + run % 2, thread);
      });
    }
  }
}

// Staged and streamed copies take turns, and the host's memory changes as soon as each upload returns.
TEST_P(Cuda, CopiesMayOutgrowTheStagingMemory) {
  constexpr size_t kStaging = cuda::DeviceStream::kStagingBytes;
  constexpr size_t kSizes[] = {100, kStaging - 4096, 8192, 2 * kStaging + 3, 100};
  const auto pattern = [](size_t bytes, size_t seed) {
    std::string text(bytes, static_cast<char>(seed));
    for (size_t at = 0; at < bytes; at += 1009) text[at] = static_cast<char>(at % 251);
    return text;
  };
  const auto stream = Check(provider_->CreateStream());
  std::vector<Buffer> memory;
  for (const size_t bytes : kSizes) memory.push_back(Check(provider_->Allocate(bytes)));
  for (size_t n = 0; n < memory.size(); ++n) {
    std::string sent = pattern(kSizes[n], n);
    Check(stream->Upload(sent.data(), memory[n].get(), sent.size()));
    sent.assign(sent.size(), '?');
  }
  for (const size_t n : {3, 0, 1, 2, 4}) {
    std::string received(kSizes[n], '?');
    Check(stream->Download(memory[n].get(), received.data(), received.size()));
    EXPECT_TRUE(received == pattern(kSizes[n], n)) << n;
  }
}

}  // namespace
}  // namespace frit::test
