#pragma once

#include <onnxruntime_c_api.h>

namespace frit::ort {

// The entries that API versions 25 to 32 append to OrtApi, which the header that Frit is built with may lack. Those
// that Frit refuses are declared without their parameters.
struct LaterApi {
  ORT_API2_STATUS(RunOptionsEnableProfiling, void);
  ORT_API2_STATUS(RunOptionsDisableProfiling, OrtRunOptions* options);
  ORT_API2_STATUS(KernelInfoGetAttributeArray_string, const OrtKernelInfo* info, const char* name,
                  OrtAllocator* allocator, char*** out, size_t* count);
  ORT_API2_STATUS(SetPerSessionThreadPoolCallbacks, void);
  ORT_API2_STATUS(GetMemPatternEnabled, const OrtSessionOptions* options, int* out);
  ORT_API2_STATUS(GetSessionExecutionMode, const OrtSessionOptions* options, ExecutionMode* out);
  ORT_API2_STATUS(SessionReleaseCapturedGraph, OrtSession* session, int graph);
  ORT_API_T(const void*, GetExperimentalFunction, const char* name);
  ORT_API2_STATUS(KernelContext_GetSyncStream, const OrtKernelContext* context, OrtSyncStream** out);
  ORT_API2_STATUS(SessionOptionsSetWeightlessSourceModelBuffer, void);
  ORT_API2_STATUS(KernelContext_GetPreallocatedOutput, const OrtKernelContext* context, size_t index, OrtValue** out);
  ORT_API2_STATUS(SessionOptionsSetEpContextDataReadFunc, void);
  ORT_API_T(const void*, GetModelPackageApi, void);
  ORT_API2_STATUS(EpDevice_GetMemoryCapacity, void);
};

// The position of the first in OrtApi.
inline constexpr size_t kFirstLaterEntry = 415;

void AddLaterEntries(LaterApi& api);

}  // namespace frit::ort
