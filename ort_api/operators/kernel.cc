#include "ort_api/operators/kernel.h"

#include <map>
#include <mutex>

#include "ort_api/allocator.h"
#include "ort_api/operators/kernel_context.h"
#include "ort_api/operators/kernel_info.h"
#include "ort_api/table.h"

namespace frit::ort {
namespace {

OrtKernelInfo::Operand OperandOf(std::optional<Port> port) {
  return port ? OrtKernelInfo::Operand{port->name(), OrtTypeInfo::Of(*port)} : OrtKernelInfo::Operand();
}

OrtKernelInfo InfoOf(const CustomOperator& op, const Definition& definition, Node node) {
  OrtKernelInfo info = {.name = node.name(),
                        .domain = op.domain,
                        .op = op.name,
                        .since_version = definition.first_version,
                        .logger = &op.logger,
                        .config = &op.config};
  for (size_t i = 0; i < node.input_count(); ++i) info.inputs.push_back(OperandOf(node.input(i)));
  for (size_t i = 0; i < node.output_count(); ++i) info.outputs.push_back(OperandOf(node.output(i)));
  info.attribute = [node](const std::string& name) { return OrtOpAttr::Of(node, name); };
  // Read when a kernel first asks for them.
  struct Constants {
    std::mutex mutex;
    std::map<size_t, OrtValue> values;
  };
  info.constant = [node, constants = std::make_shared<Constants>()](size_t index) {
    auto& [mutex, values] = *constants;
    const std::scoped_lock lock(mutex);
    if (!values.contains(index)) values[index] = Lend(node.constant(index));
    return values[index].tensor != nullptr ? &values[index] : nullptr;
  };
  return info;
}

class Context final : public OrtKernelContext {
 public:
  Context(Node node, Call& call) : node_(node), call_(call) {
    inputs.reserve(call.input_count());
    for (size_t i = 0; i < call.input_count(); ++i) inputs.push_back(Lend(call.input(i)));
    outputs.resize(call.output_count());
  }

  // The kernel writes straight into Frit's result where it can.
  OrtValue MakeOutput(size_t index, std::span<const int64_t> shape) override {
    const std::optional<Port> port = node_.output(index);
    if (!port) return {};
    if (!HasSameLayout(port->dtype())) return OrtValue::Of(Tensor::Allocate(port->dtype(), shape, AllocatorOf()));
    const auto tensor = std::make_shared<Tensor>(port->dtype(), shape);
    tensor->data = call_.Allocate(index, tensor->shape);
    return OrtValue::Of(tensor);
  }

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    call_.ParallelFor(count, task);
  }

  OrtAllocator& AllocatorFor(const OrtMemoryInfo& memory) const override {
    Require(memory.is_host(), "a custom operator runs on the CPU, and has no allocator for a device");
    return AllocatorOf();
  }

 private:
  Node node_;
  Call& call_;
};

// The library's kernel object for one node.
class Kernel {
 public:
  Kernel(std::shared_ptr<const CustomOperator> owner, Node node)
      : owner_(std::move(owner)),
        node_(node),
        definition_(owner_->Select(node)),
        info_(InfoOf(*owner_, definition_, node)),
        op_(*definition_.op) {
    const OrtApi* api = ApiBase().GetApi(std::max(op_.version, 1U));
    if (api == nullptr) Refuse("the operator is made for a newer ONNX Runtime than Frit follows", ORT_NOT_IMPLEMENTED);
    if (const auto create = definition_.create) {
      Check(create(&op_, api, &info_, &state_));
    } else {
      state_ = op_.CreateKernel(&op_, api, &info_);
    }
  }
  Kernel(const Kernel&) = delete;
  ~Kernel() { op_.KernelDestroy(state_); }

  void Run(Call& call) const {
    Context context(node_, call);
    context.logger = info_.logger;
    if (const auto compute = definition_.compute) {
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
  std::shared_ptr<const CustomOperator> owner_;
  Node node_;
  const Definition& definition_;
  OrtKernelInfo info_;
  const OrtCustomOp& op_;
  void* state_ = nullptr;
};

}  // namespace

Operator MakeKernel(const std::shared_ptr<const CustomOperator>& op, Node node) {
  const auto kernel = std::make_shared<const Kernel>(op, node);
  return [kernel](Call& call) { ForFrit([&] { kernel->Run(call); }); };
}

OrtValue Lend(const Value& value) {
  if (value.kind() != FRIT_TENSOR || !HasSameLayout(value.dtype())) return OrtValue::From(value);
  const auto tensor = std::make_shared<Tensor>(value.dtype(), value.shape());
  tensor->data = const_cast<void*>(value.data());
  tensor->owner = std::make_shared<Value>(value);
  return OrtValue::Of(tensor);
}

}  // namespace frit::ort
