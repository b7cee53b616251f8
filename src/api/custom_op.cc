#include "contrib_ops/contrib_ops.h"
#include "src/api/custom_kernel.h"
#include "src/base/modules.h"
#include "src/onnx/custom_nodes.h"
#include "src/ops/opaque.h"
#include "src/ops/shape_context.h"

using namespace frit;
using namespace frit::api;

namespace {

// The application's side of an operator.
struct Factory {
  std::function<Status(frit_node&)> infer;
  std::function<Status(const frit_node&, frit_kernel&)> compile;
};

// A registry with one more operator, which keeps the earlier ones alive. Options and sessions share it, and the last
// of them releases the application's data.
struct Extension {
  Extension(std::shared_ptr<const OpRegistry> earlier, Factory factory)
      : parent(std::move(earlier)), ops(parent.get()), factory(std::move(factory)) {}
  ~Extension() {
    if (release != nullptr) release(user_data);
  }

  std::shared_ptr<const OpRegistry> parent;
  OpRegistry ops;
  Factory factory;
  void* user_data = nullptr;
  void (*release)(void*) = nullptr;
};

StatusOr<std::unique_ptr<frit_node>> Describe(const Factory& factory, const Node& node) {
  FRIT_ASSIGN(std::unique_ptr<frit_node> described, frit_node::Of(node));
  FRIT_TRY(factory.infer(*described));
  for (size_t i = 0; i < described->outputs.size(); ++i) {
    const frit_port* output = frit_node_output(described.get(), i);
    FRIT_REQUIRE(output == nullptr || output->port.fact.dtype != kUndefined, "the element type of output ", i,
                 " is unknown; declare it in the model's value_info");
  }
  return described;
}

// The node sizes its own results, so this runs only as a model loads, on the facts of the node's own inputs.
Status InferResults(const Factory& factory, ShapeContext& context) {
  FRIT_ASSIGN(const std::unique_ptr<frit_node> node, Describe(factory, context.node()));
  for (size_t i = 0; i < context.output_count(); ++i) context.output(i) = node->outputs[i].port.fact;
  return OkStatus();
}

StatusOr<std::unique_ptr<Kernel>> Compile(const Factory& factory, const Node& node) {
  FRIT_ASSIGN(std::unique_ptr<frit_node> described, Describe(factory, node));
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    FRIT_REQUIRE(node.output(i) == nullptr || node.output(i)->dtype() == described->outputs[i].port.fact.dtype,
                 "the operator changed the element type of output ", i);
  }
  frit_kernel kernel = {};
  FRIT_TRY(factory.compile(*described, kernel));
  std::unique_ptr<Kernel> result = MakeCustomKernel(std::move(described), kernel);
  FRIT_REQUIRE(kernel.run != nullptr, "the kernel's function is NULL");
  return result;
}

StatusOr<std::string> Qualify(std::string_view domain, std::string_view name) {
  FRIT_REQUIRE(domain != "frit", "the domain frit is taken; use a domain of your own");
  return domain.empty() || domain == "ai.onnx" ? std::string(name) : StrCat(domain, ".", name);
}

void Define(frit_options& options, std::string op, std::string_view name, Factory factory, void* user_data,
            void (*release)(void*)) {
  if (contrib::AllOps().Find(op) != nullptr || StandardOps().Find(name) != nullptr) op += kCustomSuffix;
  const auto extension = std::make_shared<Extension>(options.ops, std::move(factory));
  DefineOpaque(extension->ops, op).Types(std::bind_front(InferResults, std::cref(extension->factory)));
  options.custom_kernels.AddFactory(op, kAllTypes, [=](const Node& node) { return Compile(extension->factory, node); });
  options.ops = {extension, &extension->ops};
  extension->user_data = user_data;
  extension->release = release;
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

Status DescribeAsDeclared(const std::vector<frit_result>& declared, frit_node& node) {
  FRIT_REQUIRE(node.outputs.size() <= declared.size(), "has ", node.outputs.size(), " outputs, expected at most ",
               declared.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Fact result;
    if (const int like = node.like_inputs[i] = declared[i].like_input; like >= 0) {
      const frit_port* input = frit_node_input(&node, like);
      FRIT_REQUIRE(input != nullptr && input->port.fact.kind == Kind::kTensor && !input->port.fact.optional, "output ",
                   i, " is declared like input ", like, ", which must be a tensor");
      result = input->port.fact;
    }
    if (declared[i].dtype != FRIT_UNDEFINED) result.dtype = static_cast<DataType>(declared[i].dtype);
    node.Describe(i, result);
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
    FRIT_ASSIGN(const std::string op, Qualify(domain, name));
    FRIT_REQUIRE(FindOperator(*options->ops, op) == nullptr, "the operator ", op,
                 " is taken; use a domain of your own");
    const std::vector<frit_result> declared(results, results + result_count);
    FRIT_TRY(CheckDeclarations(declared));
    const auto compile = [=](const frit_node& /*node*/, frit_kernel& kernel) {
      kernel = {run, user_data, nullptr};
      return OkStatus();
    };
    Define(*options, op, name, {std::bind_front(DescribeAsDeclared, declared), compile}, user_data, release);
    return OkStatus();
  });
}

frit_status* frit_options_add_operator_factory(frit_options* options, const char* domain, const char* name,
                                               frit_infer infer, frit_compile compile, void* user_data,
                                               void (*release)(void* user_data)) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({options, domain, name}));
    FRIT_REQUIRE(infer != nullptr && compile != nullptr, "a function of the operator is NULL");
    FRIT_ASSIGN(const std::string op, Qualify(domain, name));
    Factory factory = {
        [=](frit_node& node) { return TakeStatus(infer(user_data, &node)); },
        [=](const frit_node& node, frit_kernel& kernel) { return TakeStatus(compile(user_data, &node, &kernel)); }};
    Define(*options, op, name, std::move(factory), user_data, release);
    return OkStatus();
  });
}

// ONNX Runtime's types are in a module, so that only those who need them carry them.
frit_status* frit_options_add_operator_library(frit_options* options, const char* path) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({options, path}));
    const StatusOr<void*> entry = FindEntryPoint("ort", "frit_register_operator_library");
    if (!entry.ok()) {
      return Unsupported("cannot load ", path,
                         ": that takes a module which Frit builds only if it finds ONNX Runtime's ",
                         "header, onnxruntime_c_api.h (", entry.status().message(), ")");
    }
    return TakeStatus(reinterpret_cast<decltype(&frit_options_add_operator_library)>(*entry)(options, path));
  });
}
