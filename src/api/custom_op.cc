#include <algorithm>

#include "src/api/handles.h"
#include "src/graph/attribute_tensor.h"
#include "src/ops/shape_context.h"

using namespace frit;
using namespace frit::api;

namespace {

using AttributeValues = std::map<std::string, frit_value, std::less<>>;

// The application's side of an operator. Options and sessions share it, and the last of them releases it.
struct Callback {
  Callback(const Callback&) = delete;
  Callback(frit_operator run, void* user_data) : run(run), user_data(user_data) {}
  ~Callback() {
    if (release != nullptr) release(user_data);
  }

  frit_operator run;
  void* user_data;
  void (*release)(void*) = nullptr;
};

// A registry with one more operator, which keeps the earlier ones alive.
struct Extension {
  explicit Extension(std::shared_ptr<const OpRegistry> earlier) : parent(std::move(earlier)), ops(parent.get()) {}

  std::shared_ptr<const OpRegistry> parent;
  OpRegistry ops;
};

}  // namespace

struct frit_call {
  const Node& node;
  const std::vector<frit_result>& declared;
  const AttributeValues& attributes;
  std::vector<frit_value> inputs;
  std::vector<Datum> outputs;
};

namespace {

Status InferResults(const std::vector<frit_result>& declared, ShapeContext& context) {
  FRIT_REQUIRE(Subgraphs(context.node()).empty(), "a custom operator cannot have a graph as an attribute");
  for (size_t i = 0; i < context.output_count(); ++i) {
    Fact& result = context.output(i);
    const int like = declared[i].like_input;
    if (like >= 0) {
      FRIT_REQUIRE(
          context.has_input(like) && context.input(like).kind == Kind::kTensor && !context.input(like).optional,
          "output ", i, " is declared like input ", like, ", which must be a tensor");
      result = Fact::OfTensor(context.dtype(like), context.input(like).shape);
    }
    if (declared[i].dtype != FRIT_UNDEFINED) result.dtype = static_cast<DataType>(declared[i].dtype);
  }
  return OkStatus();
}

// The rest of the graph was built on what the application declared, so a result must keep to it.
Status SetOutput(frit_call& call, size_t index, Tensor tensor) {
  const DataType dtype = call.node.output(index)->dtype();
  FRIT_REQUIRE(tensor.dtype() == dtype, "output ", index, " is ", tensor.dtype(), ", but is declared as ", dtype);
  if (const int like = call.declared[index].like_input; like >= 0) {
    const Shape& shape = call.inputs[like].datum.tensor().shape();
    FRIT_REQUIRE(tensor.shape() == shape, "output ", index, " has shape ", ToString(tensor.shape()),
                 ", but is declared like input ", like, ", which has shape ", ToString(shape));
  }
  call.outputs[index] = std::move(tensor);
  return OkStatus();
}

Status RequireOutput(const frit_call& call, size_t index) {
  FRIT_REQUIRE(index < call.outputs.size(), "there is no output ", index, "; the node has ", call.outputs.size());
  return OkStatus();
}

Status TakeStatus(frit_status* status) {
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

class CustomKernel final : public Kernel {
 public:
  CustomKernel(const Node& node, std::shared_ptr<const Callback> callback, std::vector<frit_result> declared,
               AttributeValues attributes)
      : node_(node),
        callback_(std::move(callback)),
        declared_(std::move(declared)),
        attributes_(std::move(attributes)) {}

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& /*pool*/) const override {
    frit_call call{node_, declared_, attributes_, {}, std::vector<Datum>(node_.outputs().size())};
    call.inputs.reserve(inputs.size());
    for (const Datum& input : inputs) call.inputs.push_back({input});
    FRIT_TRY(TakeStatus(callback_->run(callback_->user_data, &call)));
    const auto unset = std::ranges::find(call.outputs, Kind::kNone, &Datum::kind);
    FRIT_REQUIRE(unset == call.outputs.end(), "the operator did not set output ", unset - call.outputs.begin());
    return std::move(call.outputs);
  }

 private:
  const Node& node_;
  std::shared_ptr<const Callback> callback_;
  std::vector<frit_result> declared_;
  AttributeValues attributes_;
};

StatusOr<AttributeValues> ReadAttributes(const Node& node) {
  AttributeValues values;
  for (const auto& [name, attribute] : node.attributes.entries()) {
    FRIT_ASSIGN(values[name].datum, ToTensor(attribute));
  }
  return values;
}

Status CheckDeclarations(const std::vector<frit_result>& declared) {
  FRIT_REQUIRE(!declared.empty(), "an operator needs at least one result");
  for (const frit_result& result : declared) {
    FRIT_REQUIRE(result.dtype != FRIT_UNDEFINED || result.like_input >= 0,
                 "a result needs an element type, or an input to take it from");
    if (result.dtype != FRIT_UNDEFINED) FRIT_TRY(DataTypeFromCode(result.dtype).status());
  }
  return OkStatus();
}

}  // namespace

frit_status* frit_options_add_operator(frit_options* options, const char* domain, const char* name,
                                       const frit_result* results, size_t result_count, frit_operator run,
                                       void* user_data, void (*release)(void* user_data)) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({options, domain, name, result_count > 0 ? static_cast<const void*>(results) : ""}));
    FRIT_REQUIRE(run != nullptr, "the operator's function is NULL");
    const std::string_view prefix = std::string_view(domain) == "ai.onnx" ? "" : domain;
    const std::string op = StrCat(prefix, prefix.empty() ? "" : ".", name);
    FRIT_REQUIRE(options->ops->Find(op) == nullptr && prefix != "frit", "the operator ", op,
                 " is taken; use a domain of your own");
    const std::vector<frit_result> declared(results, results + result_count);
    FRIT_TRY(CheckDeclarations(declared));

    const auto extension = std::make_shared<Extension>(options->ops);
    OpDef& def = extension->ops.Define(op).Input("inputs...").OptionalAttr("...", AttributeType::kTensor);
    // The function may keep state, so its nodes are neither folded nor merged.
    def.Is(Trait::kSelfSized).Is(Trait::kRandom).Types(std::bind_front(InferResults, declared));
    for (size_t i = 0; i < result_count; ++i) def.Output(StrCat("output_", i), kAllTypes);

    const auto callback = std::make_shared<Callback>(run, user_data);
    options->custom_kernels.AddFactory(op, kAllTypes, [=](const Node& node) -> StatusOr<std::unique_ptr<Kernel>> {
      FRIT_ASSIGN(AttributeValues attributes, ReadAttributes(node));
      return std::make_unique<CustomKernel>(node, callback, declared, std::move(attributes));
    });
    options->ops = {extension, &extension->ops};
    callback->release = release;
    return OkStatus();
  });
}

size_t frit_call_input_count(const frit_call* call) { return call->inputs.size(); }

size_t frit_call_output_count(const frit_call* call) { return call->outputs.size(); }

const frit_value* frit_call_input(const frit_call* call, size_t index) {
  return call->node.input(index) != nullptr ? &call->inputs[index] : nullptr;
}

const frit_value* frit_call_attribute(const frit_call* call, const char* name) {
  const auto found = name != nullptr ? call->attributes.find(std::string_view(name)) : call->attributes.end();
  return found != call->attributes.end() ? &found->second : nullptr;
}

frit_status* frit_call_allocate(frit_call* call, size_t index, const int64_t* shape, size_t rank, void** data) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({call, rank > 0 ? static_cast<const void*>(shape) : "", data}));
    FRIT_TRY(RequireOutput(*call, index));
    const DataType dtype = call->node.output(index)->dtype();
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
