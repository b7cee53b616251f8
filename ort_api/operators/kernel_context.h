#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ort_api/environment.h"
#include "ort_api/value.h"

// One run of a custom operator's or a plugin's kernel.
struct OrtKernelContext {
  // Has no tensor if the node leaves it out.
  virtual OrtValue MakeOutput(size_t index, std::span<const int64_t> shape) = 0;
  virtual void ParallelFor(size_t count, const std::function<void(size_t)>& task) const = 0;
  virtual OrtAllocator& AllocatorFor(const OrtMemoryInfo& memory) const = 0;

  // A value has no tensor if it is left out, or not yet made.
  std::vector<OrtValue> inputs, outputs;
  const OrtLogger* logger = nullptr;
  OrtSyncStream* stream = nullptr;
  void* native_stream = nullptr;  // Its handle, such as a cudaStream_t.

 protected:
  ~OrtKernelContext() = default;
};
