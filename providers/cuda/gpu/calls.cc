#include "providers/cuda/gpu/calls.h"

#include <cuda.h>

#include "providers/cuda/gpu/trial_bench.h"

namespace frit::cuda {
namespace {

// A kernel must ask for more.
constexpr int kDefaultSharedBytes = 48 << 10;

class GpuGraph final : public Recording {
 public:
  GpuGraph(int ordinal, cudaGraphExec_t graph) : graph_(Own(ordinal, graph, cudaGraphExecDestroy)) {}

  Status Replay(Queue& queue) const override {
    auto& gpu_queue = static_cast<GpuQueue&>(queue);
    const UsingGpu gpu(gpu_queue.ordinal());
    return Check(cudaGraphLaunch(graph_.get(), gpu_queue.Stream()), "launch a graph");
  }

 private:
  std::shared_ptr<CUgraphExec_st> graph_;
};

// Found at run time, so that the module loads without a driver. Null if there is none.
template <class Function>
Function* DriverFunction(const char* name) {
  constexpr unsigned kCudaVersion = 12000;
  void* address = nullptr;
  cudaGetDriverEntryPointByVersion(name, &address, kCudaVersion, cudaEnableDefault, nullptr);
  return reinterpret_cast<Function*>(address);
}

CUcontext CurrentContext() {
  static auto* const get = DriverFunction<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  if (get != nullptr) get(&context);
  return context;
}

void SetCurrentContext(CUcontext context) {
  static auto* const set = DriverFunction<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  if (set != nullptr) set(context);
}

}  // namespace

Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return OkStatus();
  cudaGetLastError();  // Clears it, so that it is not blamed on a later call.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          StrCat("CUDA could not ", action, ": ", cudaGetErrorString(error))};
}

// A failure here shows in the call that follows. It is the context that is saved, since going back with cudaSetDevice
// would take memory on GPU 0 for a thread that has used no GPU, and would drop a context of the application's own.
UsingGpu::UsingGpu(int ordinal) {
  CUctx_st* const previous = CurrentContext();
  cudaSetDevice(ordinal);
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  // A thread without a context is on GPU 0 already.
  if (previous != CurrentContext() && (previous != nullptr || ordinal != 0)) previous_ = previous;
}

UsingGpu::~UsingGpu() {
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  if (previous_) SetCurrentContext(*previous_);
}

StatusOr<std::shared_ptr<CUevent_st>> CreateEvent(int ordinal, unsigned flags) {
  const UsingGpu gpu(ordinal);
  cudaEvent_t event = nullptr;
  FRIT_TRY(Check(cudaEventCreateWithFlags(&event, flags), "create an event"));
  return Own(ordinal, event, cudaEventDestroy);
}

StatusOr<std::unique_ptr<Queue>> GpuQueue::Create(int ordinal, bool overlaps_launches) {
  const UsingGpu gpu(ordinal);
  cudaStream_t stream = nullptr;
  // Non-blocking: it never waits for the default stream, nor holds that up.
  FRIT_TRY(Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream"));
  return std::make_unique<GpuQueue>(ordinal, stream, overlaps_launches);
}

Status GpuQueue::Launch(const KernelCode& kernel, int64_t items, const void* args) {
  const UsingGpu gpu(ordinal_);
  if (kernel.shared_bytes > kDefaultSharedBytes) {
    FRIT_TRY(Check(cudaFuncSetAttribute(kernel.entry, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes),
                   "reserve shared memory"));
  }
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const bool overlaps = overlaps_launches_ && ends_in_kernel_;
  const cudaLaunchConfig_t launch{.gridDim = dim3(BlocksFor(kernel, items)),
                                  .blockDim = dim3(kernel.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(kernel.shared_bytes),
                                  .stream = StreamForKernel(),
                                  .attrs = &overlap,
                                  .numAttrs = overlaps ? 1U : 0U};
  void* parameters[] = {const_cast<void*>(args)};
  return Check(cudaLaunchKernelExC(&launch, kernel.entry, parameters), "launch a kernel");
}

Status GpuQueue::Copy(const void* source, void* target, size_t bytes) {
  const UsingGpu gpu(ordinal_);
  return Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, Stream()), "copy memory");
}

Status GpuQueue::RecordEvent(std::shared_ptr<CUevent_st>& event, cudaStream_t stream) const {
  const UsingGpu gpu(ordinal_);
  if (event == nullptr) {
    FRIT_ASSIGN(event, CreateEvent(ordinal_, cudaEventDisableTiming));
  }
  return Check(cudaEventRecord(event.get(), stream), "mark a stream of this GPU");
}

// A wait holds on to what the event stood for at the time, so one event serves them all.
Status GpuQueue::Order(cudaStream_t first, cudaStream_t second) {
  const UsingGpu gpu(ordinal_);
  FRIT_TRY(RecordEvent(event_, first));
  return Check(cudaStreamWaitEvent(second, event_.get(), 0), "order two streams");
}

Status GpuQueue::Wait() {
  const UsingGpu gpu(ordinal_);
  return Check(cudaStreamSynchronize(Stream()), "finish its work");
}

Status GpuQueue::WaitForMark(int mark) {
  if (marks_[mark] == nullptr) return OkStatus();
  const UsingGpu gpu(ordinal_);
  return Check(cudaEventSynchronize(marks_[mark].get()), "finish its work");
}

void GpuQueue::Tune(Span<const std::shared_ptr<const Product>> products) {
  if (products.empty()) return;
  const UsingGpu gpu(ordinal_);
  const TrialBench::Scope shared;
  for (const auto& product : products) product->Tune();
}

StatusOr<std::unique_ptr<Recording>> GpuQueue::Record(absl::FunctionRef<Status()> add_work) {
  const UsingGpu gpu(ordinal_);
  // In this mode other threads may go on allocating and waiting for streams, though not for the whole GPU.
  FRIT_TRY(Check(cudaStreamBeginCapture(Stream(), cudaStreamCaptureModeThreadLocal), "start a graph"));
  Status status = add_work();
  cudaGraph_t graph = nullptr;
  status.Update(Check(cudaStreamEndCapture(Stream(), &graph), "finish a graph"));
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
  FRIT_TRY(status);
  cudaGraphExec_t executable = nullptr;
  FRIT_TRY(Check(cudaGraphInstantiate(&executable, graph, 0), "prepare a graph"));
  return std::make_unique<GpuGraph>(ordinal_, executable);
}

}  // namespace frit::cuda
