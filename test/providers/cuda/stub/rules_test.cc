// The stub is only worth its silence if it finds these.

#include <cublasLt.h>
#include <gmock/gmock.h>

#include <thread>

#include "test/providers/cuda/harness/emulator.h"
#include "test/providers/cuda/stub/core.h"

#define EXPECT_REPORT(call, problem)                                               \
  do {                                                                             \
    EXPECT_NE(static_cast<int>(call), 0);                                          \
    EXPECT_THAT(TakeReports(), testing::ElementsAre(testing::HasSubstr(problem))); \
  } while (false)

namespace frit::test::stub {
namespace {

constexpr size_t kBytes = 4096;

class StubRules : public testing::Test {
 protected:
  void SetUp() override {
    Reset();
    for (cudaStream_t* stream : {&stream_, &other_}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event_, cudaEventDefault);
    cudaMalloc(reinterpret_cast<void**>(&device_), kBytes);
    cudaHostAlloc(reinterpret_cast<void**>(&host_), kBytes, cudaHostAllocDefault);
  }

  void TearDown() override {
    cudaFreeHost(host_);
    cudaFree(device_);
    cudaEventDestroy(event_);
    for (cudaStream_t stream : {stream_, other_}) cudaStreamDestroy(stream);
    ExpectNoReportsOrLeaks();
  }

  cudaError_t Fill(void* memory, int value = 0) { return cudaMemsetAsync(memory, value, 1, stream_); }

  // Whether the capture is whole.
  bool EndCapture() {
    cudaGraph_t graph = nullptr;
    return cudaStreamEndCapture(stream_, &graph) == cudaSuccess && cudaGraphDestroy(graph) == cudaSuccess;
  }

  cudaError_t Launch(cudaLaunchConfig_t launch, void* argument = nullptr, const void* entry = &kNothing) {
    launch.stream = stream_;
    void* parameters[] = {&argument};
    return cudaLaunchKernelExC(&launch, entry, parameters);
  }

  inline static const HostKernel kNothing = {{[](const void*) {}}, 64, sizeof(void*)};

  cudaStream_t stream_ = nullptr, other_ = nullptr;
  cudaEvent_t event_ = nullptr;
  char *device_ = nullptr, *host_ = nullptr;
};

cudaError_t AllocateAndFree() {
  void* memory = nullptr;
  const cudaError_t error = cudaMalloc(&memory, 1);
  return error != cudaSuccess ? error : cudaFree(memory);
}

TEST_F(StubRules, TheModesOfACaptureAndOfAThreadDecideWhatIsForbidden) {
  constexpr auto kGlobal = cudaStreamCaptureModeGlobal, kLocal = cudaStreamCaptureModeThreadLocal,
                 kRelaxed = cudaStreamCaptureModeRelaxed;
  for (const auto capture : {kGlobal, kLocal, kRelaxed}) {
    for (const auto caller : {kGlobal, kLocal, kRelaxed}) {
      for (const bool same_thread : {true, false}) {
        SCOPED_TRACE(StrCat(capture, caller, same_thread));
        const bool forbidden =
            same_thread ? capture != kRelaxed && caller != kRelaxed : capture == kGlobal && caller == kGlobal;
        const auto allocate = [&] {
          cudaStreamCaptureMode mode = caller;
          cudaThreadExchangeStreamCaptureMode(&mode);
          EXPECT_EQ(AllocateAndFree() != cudaSuccess, forbidden);
          cudaThreadExchangeStreamCaptureMode(&mode);
        };
        cudaStreamBeginCapture(stream_, capture);
        same_thread ? allocate() : std::thread(allocate).join();
        EXPECT_EQ(EndCapture(), !forbidden);
        EXPECT_EQ(TakeReports().size(), forbidden ? 1 : 0);
      }
    }
  }
}

TEST_F(StubRules, ACaptureNeitherWaitsNorRunsNorChangesThreads) {
  EXPECT_REPORT(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeRelaxed), "default stream");
  host_[0] = 1;
  cudaEventRecord(event_, other_);
  cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal);
  EXPECT_EQ(Fill(host_, 2), cudaSuccess);
  EXPECT_REPORT(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "is capturing");
  std::thread([&] { EXPECT_REPORT(!EndCapture(), "another thread began"); }).join();
  EXPECT_REPORT(cudaStreamSynchronize(stream_), "the stream is capturing");
  EXPECT_REPORT(cudaStreamSynchronize(other_), "this thread is capturing");
  EXPECT_REPORT(cudaEventSynchronize(event_), "this thread is capturing");
  EXPECT_REPORT(cudaStreamWaitEvent(stream_, event_), "work outside");
  EXPECT_EQ(Fill(host_), cudaErrorStreamCaptureInvalidated);
  EXPECT_FALSE(EndCapture());
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(host_[0], 1);
}

TEST_F(StubRules, DestroyedObjectsAreFoundOut) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  EXPECT_EQ(LiveObjects().at("stream"), 3);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDefault);
  cudaStreamDestroy(stream);
  cudaEventDestroy(event);
  cudaGraphDestroy(graph);
  cudaGraphExecDestroy(executable);
  EXPECT_REPORT(cudaStreamSynchronize(stream), "the stream has been destroyed");
  EXPECT_REPORT(cudaStreamDestroy(stream), "the stream has been destroyed");
  EXPECT_REPORT(cudaEventRecord(event, stream_), "the event has been destroyed");
  EXPECT_REPORT(cudaGraphLaunch(executable, stream_), "the executable graph has been destroyed");
  EXPECT_REPORT(cudaGraphInstantiate(&executable, graph), "the graph has been destroyed");
  EXPECT_REPORT(cudaStreamSynchronize(reinterpret_cast<cudaStream_t>(event_)), "this is no stream");
}

TEST_F(StubRules, FreedMemoryIsFoundOutEvenInAGraph) {
  void* memory = nullptr;
  cudaMalloc(&memory, 1);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal);
  Launch({1, 32}, memory);
  cudaStreamEndCapture(stream_, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaFree(memory);
  EXPECT_REPORT(cudaFree(memory), "no live device allocation");
  EXPECT_REPORT(cudaFree(host_), "no live device allocation");
  EXPECT_REPORT(Fill(memory), "has been freed");
  EXPECT_REPORT(Launch({1, 32}, memory), "has been freed");
  cudaGraphLaunch(executable, stream_);
  EXPECT_REPORT(cudaStreamSynchronize(stream_), "cudaLaunchKernelExC: an operand has been freed");
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_F(StubRules, AnUnloadedLibraryTakesItsKernelsAlong) {
  const std::string source = cuda::SourceOf({.inputs = {cuda::Element::kFloat32}, .steps = {{}}});
  cudaLibrary_t library = nullptr;
  const auto load = [&](int capability) {
    return cudaLibraryLoadData(&library, CodeOf(source, capability).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  };
  EXPECT_REPORT(load(80), "no code for the card");
  ASSERT_EQ(load(90), cudaSuccess);
  cudaKernel_t kernel = nullptr;
  EXPECT_REPORT(cudaLibraryGetKernel(&kernel, library, "Chain"), "has no Chain");
  ASSERT_EQ(cudaLibraryGetKernel(&kernel, library, cuda::kByPackName), cudaSuccess);
  cudaLibraryUnload(library);
  EXPECT_REPORT(Launch({1, 32}, nullptr, kernel), "the library has been destroyed");
}

TEST_F(StubRules, EachKindOfMemoryHasItsBounds) {
  char pageable = 0;
  EXPECT_REPORT(Fill(&pageable), "not in memory that a GPU can reach");
  EXPECT_REPORT(cudaMemcpyAsync(device_ + 1, host_, kBytes, cudaMemcpyDefault, stream_), "past the end");
  EXPECT_REPORT(cudaMemcpyAsync(device_ + 1, device_, 2, cudaMemcpyDefault, stream_), "overlap");
  EXPECT_DEATH(*static_cast<volatile char*>(device_) = 0, "");
}

TEST_F(StubRules, AMissingWaitGivesAWrongResult) {
  const auto read_in_other_stream = [&] {
    cudaMemcpyAsync(host_, device_, 1, cudaMemcpyDefault, other_);
    cudaStreamSynchronize(other_);
    return host_[0];
  };
  Fill(device_, 1);
  cudaEventRecord(event_, stream_);
  Fill(device_, 2);
  EXPECT_NE(read_in_other_stream(), 1);
  float taken = 0;
  EXPECT_REPORT(cudaEventElapsedTime(&taken, event_, event_), "not been waited for");
  cudaStreamWaitEvent(other_, event_);
  EXPECT_EQ(read_in_other_stream(), 1);

  // The source of a copy is read late too.
  host_[1] = 3;
  cudaMemcpyAsync(device_, host_ + 1, 1, cudaMemcpyDefault, stream_);
  host_[1] = 4;
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(read_in_other_stream(), 4);
}

TEST_F(StubRules, StreamsAndEventsBelongToOneGpu) {
  cudaSetDevice(1);
  EXPECT_REPORT(Fill(device_), "the stream is another GPU's");
  EXPECT_REPORT(cudaEventRecord(event_, nullptr), "the event is another GPU's");
  EXPECT_REPORT(cudaSetDevice(2), "no GPU 2");
}

TEST_F(StubRules, LaunchesHaveLimits) {
  EXPECT_REPORT(Launch({0, 32}), "a grid of 0");
  EXPECT_REPORT(Launch({1U << 31, 32}), "a grid of 2147483648");
  EXPECT_REPORT(Launch({1, 96}), "launch bounds");
  static const HostKernel large = kNothing;
  constexpr int kShared = 49 << 10;
  EXPECT_REPORT(Launch({1, 32, kShared}, nullptr, &large), "has not asked");
  EXPECT_REPORT(cudaFuncSetAttribute(&large, cudaFuncAttributeMaxDynamicSharedMemorySize, 228 << 10), "has less");
  cudaFuncSetAttribute(&large, cudaFuncAttributeMaxDynamicSharedMemorySize, kShared);
  EXPECT_EQ(Launch({1, 32, kShared}, nullptr, &large), cudaSuccess);

  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t dependent{.gridDim = 1, .blockDim = 32, .attrs = &overlap, .numAttrs = 1};
  EXPECT_EQ(Launch(dependent), cudaSuccess);
  Fill(device_);
  EXPECT_REPORT(Launch(dependent), "follows no kernel");
  machine().built_for = 80;
  EXPECT_REPORT(Launch(dependent), "does not wait");
}

TEST_F(StubRules, AGemmKeepsWhatItPromisedTheHeuristic) {
  cublasLtHandle_t handle = nullptr;
  cublasLtCreate(&handle);
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t square;
  cublasLtMatrixLayoutInit(&square, CUDA_R_32F, 4, 4, 4);
  cublasLtMatmulPreferenceOpaque_t preference;
  cublasLtMatmulPreferenceInit(&preference);
  const uint64_t allowed = 512;
  const auto allow = [&](size_t size) {
    return cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &allowed, size);
  };
  EXPECT_REPORT(allow(sizeof(uint32_t)), "another size");
  allow(sizeof(allowed));
  cublasLtMatmulHeuristicResult_t found[3];
  int count = 0;
  const auto suggest = [&] {
    return cublasLtMatmulAlgoGetHeuristic(handle, &operation, &square, &square, &square, &square, &preference, 3, found,
                                          &count);
  };
  EXPECT_REPORT(suggest(), "not initialised");
  cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_16F, CUDA_R_32F);
  EXPECT_REPORT(suggest(), "combination of types");
  cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  ASSERT_EQ(suggest(), CUBLAS_STATUS_SUCCESS);
  ASSERT_EQ(found[2].workspaceSize, allowed);

  const auto multiply = [&](int a, int workspace, size_t workspace_bytes) {
    const float one = 1, zero = 0;
    return cublasLtMatmul(handle, &operation, &one, device_ + a, &square, device_ + 256, &square, &zero, device_,
                          &square, device_, &square, &found[2].algo, device_ + workspace, workspace_bytes, stream_);
  };
  EXPECT_EQ(multiply(512, 1024, 512), CUBLAS_STATUS_SUCCESS);
  EXPECT_REPORT(multiply(528, 1024, 512), "A is not aligned to 256");
  EXPECT_REPORT(multiply(0, 1024, 512), "D overlaps");
  EXPECT_REPORT(multiply(512, 1024, 256), "larger workspace");
  EXPECT_REPORT(multiply(512, 1040, 512), "the workspace is not aligned");
  EXPECT_REPORT(multiply(512, 512, 512), "the workspace overlaps");
  EXPECT_REPORT(multiply(512, 1024, kBytes), "the workspace has been freed, or runs past the end");
  cudaSetDevice(1);
  EXPECT_REPORT(multiply(512, 1024, 512), "the handle is another GPU's");
}

}  // namespace
}  // namespace frit::test::stub
