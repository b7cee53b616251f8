#include "ort_api/operators/kernel_context.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/operators/entries.h"

namespace frit::ort {
namespace {

using Context = const OrtKernelContext&;

// Null if the node leaves it out.
OrtValue* Output(OrtKernelContext& context, size_t index, std::span<const int64_t> shape) {
  if (index >= context.outputs.size()) return nullptr;
  OrtValue& output = context.outputs[index];
  if (output.tensor == nullptr) output = context.MakeOutput(index, shape);
  if (output.tensor == nullptr) return nullptr;
  Require(std::ranges::equal(output.tensor->shape, shape), "the output has been made already, with another shape");
  return &output;
}

// At most `batches` tasks, unless that is zero.
void ParallelFor(Context context, void (*function)(void*, size_t), size_t total, size_t batches, void* user) {
  const size_t size = batches == 0 || batches >= total ? 1 : (total + batches - 1) / batches;
  context.ParallelFor((total + size - 1) / size, [&](size_t batch) {
    for (size_t i = batch * size; i < std::min(total, (batch + 1) * size); ++i) function(user, i);
  });
}

}  // namespace

void AddKernelContext(OrtApi& api) {
  Serve(api.KernelContext_GetInputCount, [](Context context, size_t& out) { out = context.inputs.size(); });
  Serve(api.KernelContext_GetOutputCount, [](Context context, size_t& out) { out = context.outputs.size(); });
  Serve(api.KernelContext_GetInput, [](Context context, size_t index, const OrtValue*& out) {
    out = index < context.inputs.size() && context.inputs[index].tensor != nullptr ? &context.inputs[index] : nullptr;
  });
  Serve(api.KernelContext_GetOutput, [](OrtKernelContext& context, size_t index, const int64_t* shape, size_t rank,
                                        OrtValue*& out) { out = Output(context, index, Items(shape, rank)); });

  Serve(api.KernelContext_ParallelFor,
        [](Context context, void (*function)(void*, size_t), size_t total, size_t batches, void* user) {
          ParallelFor(context, Required(function), total, batches, user);
        });
  Serve(api.KernelContext_GetLogger, [](Context context, const OrtLogger*& out) { out = context.logger; });
  Serve(api.KernelContext_GetAllocator,
        [](Context context, const OrtMemoryInfo& memory, OrtAllocator*& out) { out = &context.AllocatorFor(memory); });
  Serve(api.KernelContext_GetScratchBuffer, [](Context context, const OrtMemoryInfo& memory, size_t bytes, void*& out) {
    out = AllocateBytes(context.AllocatorFor(memory), bytes);
  });
  Serve(api.KernelContext_GetGPUComputeStream, [](Context context, void*& out) { out = context.native_stream; });
  Serve(api.KernelContext_GetResource, [](Context /*context*/, int /*version*/, int /*id*/, void*& out) {
    out = nullptr;
    Refuse("the kernel has no stream that holds a resource");
  });
}

}  // namespace frit::ort
