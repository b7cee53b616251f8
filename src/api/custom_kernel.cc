#include "src/api/custom_kernel.h"

using namespace frit;
using namespace frit::api;

struct frit_call {
  const frit_node& node;
  ThreadPool& pool;
  std::vector<frit_value> inputs;
  std::vector<Datum> outputs;
};

namespace {

// What a dimension of an output's description stands for in this call; empty if the operator decides.
std::optional<int64_t> ExtentOf(const frit_call& call, const Dim& dim) {
  if (dim.is_constant()) return dim.value();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::optional<frit_port>& input = call.node.inputs[i];
    const Shape& shape = call.inputs[i].datum.tensor().shape();
    for (size_t axis = 0; input && axis < std::min(input->dim_names.size(), shape.size()); ++axis) {
      if ((*input->port.fact.shape)[axis] == dim) return shape[axis];
    }
  }
  return std::nullopt;
}

// The rest of the graph was built on what the application declared, so a result must keep to it.
Status SetOutput(frit_call& call, size_t index, Tensor tensor) {
  const Fact& declared = call.node.outputs[index].port.fact;
  FRIT_REQUIRE(tensor.dtype() == declared.dtype, "output ", index, " is ", tensor.dtype(), ", but is declared as ",
               declared.dtype);
  if (const int like = call.node.like_inputs[index]; like >= 0) {
    const Shape& shape = call.inputs[like].datum.tensor().shape();
    FRIT_REQUIRE(tensor.shape() == shape, "output ", index, " has shape ", ToString(tensor.shape()),
                 ", but is declared like input ", like, ", which has shape ", ToString(shape));
  } else if (declared.shape) {
    const auto fits = [&](const Dim& dim, int64_t extent) { return ExtentOf(call, dim).value_or(extent) == extent; };
    FRIT_REQUIRE(std::ranges::equal(*declared.shape, tensor.shape(), fits), "output ", index, " has shape ",
                 ToString(tensor.shape()), ", but the operator described it as ", ToString(*declared.shape));
  }
  call.outputs[index] = std::move(tensor);
  return OkStatus();
}

Status RequireOutput(const frit_call& call, size_t index) {
  FRIT_REQUIRE(index < call.outputs.size(), "there is no output ", index, "; the node has ", call.outputs.size());
  FRIT_REQUIRE(call.node.outputs[index].port.fact.dtype != kUndefined, "the node leaves out output ", index);
  return OkStatus();
}

class CustomKernel final : public Kernel {
 public:
  CustomKernel(std::unique_ptr<const frit_node> node, const frit_kernel& kernel)
      : node_(std::move(node)), kernel_(kernel) {}
  ~CustomKernel() override {
    if (kernel_.release != nullptr) kernel_.release(kernel_.user_data);
  }

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& pool) const override {
    frit_call call{*node_, pool, {}, std::vector<Datum>(node_->outputs.size())};
    call.inputs.reserve(inputs.size());
    for (const Datum& input : inputs) call.inputs.push_back({input});
    FRIT_TRY(TakeStatus(kernel_.run(kernel_.user_data, &call)));
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Value* output = node_->node.output(i);
      FRIT_REQUIRE(call.outputs[i].kind() != Kind::kNone || output == nullptr || output->uses().empty(),
                   "the operator did not set output ", i);
    }
    return std::move(call.outputs);
  }

 private:
  std::unique_ptr<const frit_node> node_;
  frit_kernel kernel_;
};

}  // namespace

Status api::TakeStatus(frit_status* status) {
  if (status == nullptr) return OkStatus();
  const std::unique_ptr<frit_status, void (*)(frit_status*)> owner(status, frit_status_free);
  switch (status->code) {
    case FRIT_INVALID:
      return Invalid(status->message);
    case FRIT_UNSUPPORTED:
      return Unsupported(status->message);
    case FRIT_NOT_FOUND:
      return absl::NotFoundError(status->message);
    case FRIT_OUT_OF_MEMORY:
      return absl::ResourceExhaustedError(status->message);
    default:
      return absl::UnknownError(status->message);
  }
}

std::unique_ptr<Kernel> api::MakeCustomKernel(std::unique_ptr<const frit_node> node, const frit_kernel& kernel) {
  return std::make_unique<CustomKernel>(std::move(node), kernel);
}

size_t frit_call_input_count(const frit_call* call) { return call->inputs.size(); }

size_t frit_call_output_count(const frit_call* call) { return call->outputs.size(); }

const frit_value* frit_call_input(const frit_call* call, size_t index) {
  return frit_node_input(&call->node, index) != nullptr ? &call->inputs[index] : nullptr;
}

const frit_value* frit_call_attribute(const frit_call* call, const char* name) {
  return frit_node_attribute(&call->node, name, nullptr);
}

frit_status* frit_call_allocate(frit_call* call, size_t index, const int64_t* shape, size_t rank, void** data) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({call, rank > 0 ? static_cast<const void*>(shape) : "", data}));
    FRIT_TRY(RequireOutput(*call, index));
    const DataType dtype = call->node.outputs[index].port.fact.dtype;
    FRIT_REQUIRE(dtype != kString, "output ", index, " holds strings; give it with frit_call_set_output");
    FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(dtype, Shape(shape, shape + rank)));
    FRIT_TRY(SetOutput(*call, index, tensor));
    *data = tensor.mutable_data();
    return OkStatus();
  });
}

frit_status* frit_call_set_output(frit_call* call, size_t index, const frit_value* value) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({call, value}));
    FRIT_TRY(RequireOutput(*call, index));
    FRIT_REQUIRE(value->datum.kind() == Kind::kTensor, "output ", index, " must be a tensor");
    FRIT_TRY(RequireHost(value));
    FRIT_ASSIGN(Tensor tensor, value->datum.tensor().Owned());
    return SetOutput(*call, index, std::move(tensor));
  });
}

void frit_call_parallel_for(const frit_call* call, size_t count, void (*task)(void* user, size_t index), void* user) {
  call->pool.ForEach(static_cast<int64_t>(count), [&](int64_t index, int /*worker*/) { task(user, index); });
}
