#include "ort_api/later_api.h"

#include "ort_api/entry.h"
#include "ort_api/operators/entries.h"
#include "ort_api/operators/kernel_context.h"
#include "ort_api/session_options.h"

namespace frit::ort {

void AddLaterEntries(LaterApi& api) {
  AddLaterKernelInfo(api);
  using Chosen = const OrtSessionOptions&;
  Serve(api.GetMemPatternEnabled, [](Chosen options, int& out) { out = options.memory_pattern ? 1 : 0; });
  Serve(api.GetSessionExecutionMode, [](Chosen options, ExecutionMode& out) { out = options.execution_mode; });
  // Neither a run's profile nor a graph of the caller's can have been started.
  Accept(api.RunOptionsDisableProfiling, api.SessionReleaseCapturedGraph);

  // Callers ask for these before they decide, and null means that there is none.
  api.GetExperimentalFunction = [](const char* /*name*/) noexcept -> const void* { return nullptr; };
  Serve(api.KernelContext_GetSyncStream,
        [](const OrtKernelContext& context, OrtSyncStream*& out) { out = context.stream; });
  Serve(api.KernelContext_GetPreallocatedOutput,
        [](const OrtKernelContext*, size_t, OrtValue*& out) { out = nullptr; });
}

}  // namespace frit::ort
