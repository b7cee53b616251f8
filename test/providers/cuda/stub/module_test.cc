// What providers/cuda/gpu does on machines, and after failures, that only the stub can stage.

#include <gmock/gmock.h>

#include <thread>

#include "providers/cpu/provider.h"
#include "providers/cuda/stream.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

using testing::HasSubstr;
using testing::Pair;

constexpr int kRunsUntilReplay = cuda::Commands::kRunsBeforeRecording + 1;
// Two GEMMs that are large enough to be tuned, and a generated kernel.
constexpr const char* kLayers = R"(g (float[64, 8] x, float[8, 64] v, float[8, 72] w) => (y, z) {
    p = MatMul(x, v) s = Sin(p) y = Mul(s, p) z = MatMul(x, w) })";

Inputs LayerInputs() { return {{"x", Random({64, 8}, 1)}, {"v", Random({8, 64}, 2)}, {"w", Random({8, 72}, 3)}}; }

class OnTheStub : public testing::Test {
 protected:
  void SetUp() override {
#if !__has_builtin(__builtin_clear_padding)
    GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
    Reset();
  }
  void TearDown() override { ExpectNoReportsOrLeaks(); }
};

SessionOptions On(int gpu = 0) {
  return {.providers = {Check(OpenProvider(gpu)), cpu::CreateProvider()}, .threads = 1};
}

int64_t Counted(const Session& session, std::string_view counter) {
  return session.options().providers[0]->counts().at(counter);
}

void ExpectRightRuns(const Session& session, int runs = kRunsUntilReplay) {
  const std::vector<Tensor> expected = Outputs(kLayers, LayerInputs(), {.threads = 1});
  for (int run = 0; run < runs; ++run) {
    const std::vector<Tensor> actual = Outputs(session, LayerInputs());
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i], 1e-4, 1e-4)) << "run " << run;
  }
}

TEST_F(OnTheStub, TheFactsNameTheCardAndEachLibrary) {
  machine().driver_version = 13020;
  const auto version = testing::MatchesRegex("[0-9]+(\\.[0-9]+)+");
  EXPECT_THAT(
      Check(OpenProvider())->facts(),
      testing::ElementsAre(Pair("card", "Stub"), Pair("compute capability", "9.0"), Pair("memory", "1024 MiB"),
                           Pair("CUDA driver", "13.2"), Pair("CUDA runtime", version), Pair("cuBLASLt", version),
                           Pair("cuDNN", testing::StartsWith("9.")), Pair("NVRTC", "0.1")));
}

TEST_F(OnTheStub, AnUnfitMachineIsExplained) {
  const std::pair<Machine, const char*> cases[] = {{{.driver_version = 0}, "no working NVIDIA driver"},
                                                   {{.driver_version = 11080}, "supports CUDA 11.8"},
                                                   {{.gpus = 0}, "finds no GPU"},
                                                   {{.gpus = 1}, "there is no GPU 1"},
                                                   {{.capability = 75}, "is too old"},
                                                   {{.capability = 86}, "-DCMAKE_CUDA_ARCHITECTURES=86"}};
  for (const auto& [unfit, explanation] : cases) {
    machine() = unfit;
    EXPECT_THAT(OpenProvider(1).status().message(), HasSubstr(explanation));
  }
}

TEST_F(OnTheStub, CodeForAnOlderCardOverlapsNoLaunches) {
  machine().built_for = 80;
  ExpectRightRuns(*Check(Load(kLayers, On())));
}

TEST_F(OnTheStub, ASecondGpuLeavesTheFirstAlone) {
  ExpectRightRuns(*Check(Load(kLayers, On(1))));
  EXPECT_FALSE(HasContext(0));
}

TEST_F(OnTheStub, TheApplicationKeepsItsGpuAndCaptureMode) {
  cudaSetDevice(1);
  ExpectRightRuns(*Check(Load(kLayers, On(0))));
  EXPECT_EQ(CurrentGpu(), 1);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  cudaThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
}

TEST_F(OnTheStub, AnotherThreadsGlobalCaptureSurvivesAWholeSession) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  std::thread([] { ExpectRightRuns(*Check(Load(kLayers, On()))); }).join();
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST_F(OnTheStub, WhatIsRefusedIsCountedAndStillComputed) {
  const std::pair<const char*, const char*> cases[] = {{"cudaStreamBeginCapture", "failed_graph_captures"},
                                                       {"cudaGraphInstantiate", "failed_graph_captures"},
                                                       {"cublasLtMatmulAlgoGetHeuristic", "cublaslt_refusals"},
                                                       {"cublasLtMatmul", "cublaslt_refusals"}};
  for (const auto& [function, counter] : cases) {
    SCOPED_TRACE(function);
    machine().failing = {function};
    const auto session = Check(Load(kLayers, On()));
    ExpectRightRuns(*session);
    EXPECT_GT(Counted(*session, counter), 0);
  }
}

TEST_F(OnTheStub, ASessionOutlivesAFailedCall) {
  for (const char* function : {"cudaMalloc", "cudaHostAlloc", "cudaStreamCreateWithFlags", "cudaLaunchKernelExC"}) {
    SCOPED_TRACE(function);
    const auto session = Check(Load(kLayers, On()));
    machine().failing = {function};
    EXPECT_THAT(Evaluate(*session, LayerInputs()).status().message(), HasSubstr("CUDA could not"));
    machine().failing = {};
    ExpectRightRuns(*session, 1);
  }
}

TEST_F(OnTheStub, AChainThatDoesNotCompileOrLoadFailsTheModel) {
  for (const auto& [function, message] :
       {std::pair{"nvrtcCompileProgram", "the compiler's log"}, {"cudaLibraryLoadData", "load a generated kernel"}}) {
    machine().failing = {function};
    EXPECT_THAT(Load(kLayers, On()).status().message(), HasSubstr(message));
  }
}

TEST_F(OnTheStub, EachDistinctChainIsCompiledOnceAndBeforeAnyIsLoaded) {
  constexpr const char* kModel = R"(g (float[8] a, float[8] b) => (x, y, z) {
      s = Sin(a) x = Mul(s, a) t = Sin(b) y = Mul(t, b) c = Cos(a) z = Sub(c, b) })";
  const SessionOptions options = On();
  machine().failing = {"cudaLibraryLoadData"};
  EXPECT_FALSE(Load(kModel, options).ok());
  EXPECT_EQ(Calls("nvrtcCompileProgram"), 2);
  machine().failing = {};
  Check(Load(kModel, options));
  EXPECT_EQ(Calls("nvrtcCompileProgram"), 2);
}

// The stub's first algorithm takes 1 ms. Faster ones give other bits, and in TF32 so does one more.
TEST_F(OnTheStub, TheTunerPicksTheFastestAlgorithmWithTheSameBits) {
  for (const auto& [tf32, milliseconds] : {std::pair{false, 0.25}, {true, 0.5}}) {
    SessionOptions options = On();
    options.rewrites.allows_tf32 = [tf32](const Node&) { return tf32; };
    const auto session = Check(Load(kLayers, options));
    const std::vector<Tensor> first = Outputs(*session, LayerInputs());
    for (int run = 1; run < kRunsUntilReplay; ++run) Outputs(*session, LayerInputs());
    const double before = BusyMilliseconds();
    EXPECT_TRUE(Outputs(*session, LayerInputs()) == first);
    EXPECT_EQ(BusyMilliseconds() - before, 2 * milliseconds);
  }
}

TEST_F(OnTheStub, AListIsTunedInOneBufferWhichItGivesBack) {
  const auto session = Check(Load(kLayers, On()));
  ExpectRightRuns(*session, kRunsUntilReplay - 1);
  const int allocations = Calls("cudaMalloc"), streams = Calls("cudaStreamCreateWithFlags");
  auto live = LiveObjects();
  ExpectRightRuns(*session, 1);
  EXPECT_EQ(Calls("cudaMalloc") - allocations, 1);
  EXPECT_EQ(Calls("cudaStreamCreateWithFlags") - streams, 1);
  ++live["executable graph"];
  EXPECT_EQ(LiveObjects(), live);
}

TEST_F(OnTheStub, ConcurrentRunsTuneAndRecordWithoutARefusal) {
  const auto session = Check(Load(kLayers, On()));
  std::array<std::thread, 2> threads;
  for (std::thread& thread : threads) thread = std::thread([&] { ExpectRightRuns(*session); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Counted(*session, "graph_captures"), Calls("cudaGraphInstantiate") - Calls("cudaGraphExecDestroy"));
  EXPECT_GT(Counted(*session, "graph_replays"), 0);
  EXPECT_EQ(Counted(*session, "failed_graph_captures"), 0);
  EXPECT_EQ(Counted(*session, "cublaslt_refusals"), 0);
}

TEST_F(OnTheStub, WithoutMemoryToTuneTheFirstAlgorithmIsRecorded) {
  const auto session = Check(Load(kLayers, On()));
  ExpectRightRuns(*session, kRunsUntilReplay - 1);
  machine().failing = {"cudaMalloc"};
  const double before = BusyMilliseconds();
  ExpectRightRuns(*session, 1);
  EXPECT_EQ(BusyMilliseconds() - before, 2);
  EXPECT_EQ(Counted(*session, "graph_replays"), 1);
}

TEST_F(OnTheStub, LargeCopiesNeverDrainTheStreamOnTheWay) {
  constexpr int kChunks = 5;
  std::string bytes(kChunks * cuda::DeviceStream::kChunkBytes, 'x');
  const auto provider = Check(OpenProvider());
  const Buffer memory = Check(provider->Allocate(bytes.size()));
  const auto stream = Check(provider->CreateStream());
  Check(stream->Upload(bytes.data(), memory.get(), bytes.size()));
  // The first two chunks find their memory free, and the last two are left in flight.
  EXPECT_EQ(Calls("cudaEventSynchronize"), kChunks - 2);
  EXPECT_EQ(Calls("cudaStreamSynchronize"), 0);
  Check(stream->Download(memory.get(), bytes.data(), bytes.size()));
  EXPECT_EQ(Calls("cudaStreamSynchronize"), 1);
}

TEST_F(OnTheStub, AsynchronousRunsKeepTheirPlaceInTheCallersStream) {
  constexpr const char* kModel = "g (float[3, 8] x) => (y) { y = Softmax(x) }";
  const auto session = Check(Load(kModel, On()));
  const Provider* gpu = session->options().providers[0].get();
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  std::vector<Tensor> xs, ys;
  std::vector<Datum> in_flight;
  for (int run = 0; run <= kRunsUntilReplay; ++run) {
    const Tensor& x = xs.emplace_back(Random({3, 8}, run));
    const Buffer memory = Check(gpu->Allocate(x.bytes()));
    cudaMemcpyAsync(memory.get(), x.data(), x.bytes(), cudaMemcpyDefault, stream);
    const Datum& there = in_flight.emplace_back(Tensor::Share(kFloat32, x.shape(), memory).On(gpu));
    const Destination destination = {gpu};
    const Datum y = Check(
        session->Run({{"x", &there}}, {.destinations = {&destination, 1}, .stream = stream, .asynchronous = true}))[0];
    cudaMemcpyAsync(ys.emplace_back(Random({3, 8}, 0)).mutable_data(), y.tensor().data(), x.bytes(), cudaMemcpyDefault,
                    stream);
    in_flight.push_back(y);
  }
  EXPECT_TRUE(ys.back() == Random({3, 8}, 0)) << "the host waited";
  cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
  for (size_t i = 0; i < xs.size(); ++i) EXPECT_TRUE(Close(ys[i], Outputs(kModel, {{"x", xs[i]}})[0], 1e-5, 1e-5));
}

}  // namespace
}  // namespace frit::test::stub
