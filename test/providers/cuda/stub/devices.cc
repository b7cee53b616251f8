// GPUs, contexts and versions.

#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

constexpr int kMaxGpus = 8;

bool contexts[kMaxGpus];  // A context is the address of its GPU's flag.
thread_local bool* current = nullptr;

CUresult GetContext(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(current);
  return CUDA_SUCCESS;
}

CUresult SetContext(CUcontext context) {
  current = reinterpret_cast<bool*>(context);
  return CUDA_SUCCESS;
}

cudaError_t RequireGpu(const Call& call, int gpu) {
  return gpu >= 0 && gpu < machine().gpus ? cudaSuccess : call.Refuse(cudaErrorInvalidDevice, "there is no GPU ", gpu);
}

}  // namespace

int CurrentGpu() {
  if (current == nullptr) current = contexts;
  *current = true;
  return static_cast<int>(current - contexts);
}

bool HasContext(int gpu) { return contexts[gpu]; }

void ForgetContexts() {
  std::ranges::fill(contexts, false);
  current = nullptr;
}

}  // namespace frit::test::stub

using namespace frit::test::stub;

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = machine().gpus;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int gpu) {
  const Call call(__func__);
  if (const cudaError_t error = RequireGpu(call, gpu)) return error;
  current = &contexts[gpu];
  *current = true;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = current != nullptr ? static_cast<int>(current - contexts) : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int gpu) {
  const Call call(__func__);
  if (const cudaError_t error = RequireGpu(call, gpu)) return error;
  *card = {.name = "Stub"};
  card->major = machine().capability / 10;
  card->minor = machine().capability % 10;
  card->totalGlobalMem = machine().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  const Call call(__func__);
  if (const cudaError_t error = RequireGpu(call, gpu)) return error;
  if (attribute != cudaDevAttrL2CacheSize) return call.Refuse(cudaErrorInvalidValue, "the stub lacks this attribute");
  *value = machine().cache_bytes;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* /*found*/) {
  const Call call(__func__);
  const std::map<std::string_view, void*> functions = {{"cuCtxGetCurrent", reinterpret_cast<void*>(&GetContext)},
                                                       {"cuCtxSetCurrent", reinterpret_cast<void*>(&SetContext)}};
  if (!functions.contains(symbol)) return call.Refuse(cudaErrorInvalidValue, "the stub lacks ", symbol);
  *function = functions.at(symbol);
  return cudaSuccess;
}

// Each call returns its own error, and none is kept.
cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the stub refused";
}
