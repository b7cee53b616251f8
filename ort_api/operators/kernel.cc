#include "ort_api/operators/kernel.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/operators/entries.h"
#include "ort_api/operators/kernel_info.h"
#include "ort_api/table.h"

// One run of a kernel. A value has no tensor if it is left out, or not yet made.
struct OrtKernelContext {
  const OrtKernelInfo& info;
  frit::Call& call;
  std::vector<OrtValue> inputs, outputs;
};

namespace frit::ort {
namespace {

// Strings, and elements narrower than a byte, are stored otherwise in Frit.
bool HasSameLayout(frit_dtype dtype) { return ElementBits(dtype) >= 8; }

// The library's kernel object for one node.
class Kernel {
 public:
  explicit Kernel(OrtKernelInfo info) : info_(std::move(info)), op_(*info_.definition.op) {
    const OrtApi* api = ApiBase().GetApi(std::max(op_.version, 1U));
    if (api == nullptr) Refuse("the operator is made for a newer ONNX Runtime than Frit follows", ORT_NOT_IMPLEMENTED);
    if (const auto create = info_.definition.create) {
      Check(create(&op_, api, &info_, &state_));
    } else {
      state_ = op_.CreateKernel(&op_, api, &info_);
    }
  }
  Kernel(const Kernel&) = delete;
  ~Kernel() { op_.KernelDestroy(state_); }

  void Run(Call& call) const {
    OrtKernelContext context = {info_, call, {}, std::vector<OrtValue>(call.output_count())};
    context.inputs.reserve(call.input_count());
    for (size_t i = 0; i < call.input_count(); ++i) context.inputs.push_back(Lend(call.input(i)));
    if (const auto compute = info_.definition.compute) {
      Check(compute(state_, &context));
    } else {
      op_.KernelCompute(state_, &context);
    }
    for (size_t i = 0; i < context.outputs.size(); ++i) {
      const OrtValue& output = context.outputs[i];
      if (output.tensor != nullptr && !HasSameLayout(output.tensor->dtype)) call.SetOutput(i, output.ToFrit());
    }
  }

 private:
  OrtKernelInfo info_;
  const OrtCustomOp& op_;
  void* state_ = nullptr;
};

// Null if the node leaves it out. The kernel writes straight into Frit's result where it can.
OrtValue* Output(OrtKernelContext& context, size_t index, std::span<const int64_t> shape) {
  const std::optional<Port> port = context.info.node.output(index);
  if (!port) return nullptr;
  OrtValue& output = context.outputs[index];
  if (output.tensor != nullptr) {
    Require(std::ranges::equal(output.tensor->shape, shape), "the output has been made already, with another shape");
  } else if (HasSameLayout(port->dtype())) {
    const auto tensor = std::make_shared<Tensor>(port->dtype(), shape);
    tensor->data = context.call.Allocate(index, tensor->shape);
    output = OrtValue::Of(tensor);
  } else {
    output = OrtValue::Of(Tensor::Allocate(port->dtype(), shape, AllocatorOf()));
  }
  return &output;
}

// At most `batches` tasks, unless that is zero.
void ParallelFor(const Call& call, void (*function)(void*, size_t), size_t total, size_t batches, void* user) {
  const size_t size = batches == 0 || batches >= total ? 1 : (total + batches - 1) / batches;
  call.ParallelFor((total + size - 1) / size, [&](size_t batch) {
    for (size_t i = batch * size; i < std::min(total, (batch + 1) * size); ++i) function(user, i);
  });
}

OrtAllocator& HostAllocator(const OrtMemoryInfo& memory) {
  Require(memory.is_host(), "a custom operator runs on the CPU, and has no allocator for a device");
  return AllocatorOf();
}

}  // namespace

Operator MakeKernel(const std::shared_ptr<const CustomOperator>& op, Node node) {
  const auto kernel = std::make_shared<const Kernel>(OrtKernelInfo{node, op, op->Select(node)});
  return [kernel](Call& call) { ForFrit([&] { kernel->Run(call); }); };
}

OrtValue Lend(const Value& value) {
  if (value.kind() != FRIT_TENSOR || !HasSameLayout(value.dtype())) return OrtValue::From(value);
  const auto tensor = std::make_shared<Tensor>(value.dtype(), value.shape());
  tensor->data = const_cast<void*>(value.data());
  tensor->owner = std::make_shared<Value>(value);
  return OrtValue::Of(tensor);
}

void AddKernelContext(OrtApi& api) {
  using Context = const OrtKernelContext&;
  Serve(api.KernelContext_GetInputCount, [](Context context, size_t& out) { out = context.inputs.size(); });
  Serve(api.KernelContext_GetOutputCount, [](Context context, size_t& out) { out = context.outputs.size(); });
  Serve(api.KernelContext_GetInput, [](Context context, size_t index, const OrtValue*& out) {
    out = index < context.inputs.size() && context.inputs[index].tensor != nullptr ? &context.inputs[index] : nullptr;
  });
  Serve(api.KernelContext_GetOutput, [](OrtKernelContext& context, size_t index, const int64_t* shape, size_t rank,
                                        OrtValue*& out) { out = Output(context, index, Items(shape, rank)); });

  Serve(api.KernelContext_ParallelFor,
        [](Context context, void (*function)(void*, size_t), size_t total, size_t batches, void* user) {
          ParallelFor(context.call, Required(function), total, batches, user);
        });
  Serve(api.KernelContext_GetLogger, [](Context context, const OrtLogger*& out) { out = &context.info.op->logger; });
  Serve(api.KernelContext_GetAllocator,
        [](Context /*context*/, const OrtMemoryInfo& memory, OrtAllocator*& out) { out = &HostAllocator(memory); });
  Serve(api.KernelContext_GetScratchBuffer, [](Context /*context*/, const OrtMemoryInfo& memory, size_t bytes,
                                               void*& out) { out = AllocateBytes(HostAllocator(memory), bytes); });
  Serve(api.KernelContext_GetGPUComputeStream, [](Context /*context*/, void*& out) { out = nullptr; });
  Serve(api.KernelContext_GetResource, [](Context /*context*/, int /*version*/, int /*id*/, void*& out) {
    out = nullptr;
    Refuse("a custom operator runs on the CPU, which has no stream to hold a resource");
  });
}

}  // namespace frit::ort
