#include "providers/plugin/kernel_registry.h"

#include <array>

#include "ort_api/element_type.h"
#include "ort_api/entry.h"
#include "providers/plugin/entries.h"
#include "providers/plugin/schemas.h"

using namespace frit;
using namespace frit::plugin;
using ort::Serve;

namespace {

// ONNX Runtime's rule. A kernel with no last version was written for its first, and knows of no later change.
bool HasVersion(const OrtKernelDef& def, int since) {
  return def.first_version == since ||
         (def.first_version < since && def.last_version != INT_MAX && since <= def.last_version);
}

bool HasTypes(const OrtKernelDef& def, const ImportedNode& node, const Schema& schema) {
  return std::ranges::all_of(def.types, [&](const auto& constraint) {
    const ImportedValue* value = schema.Find(node, constraint.first);
    return value == nullptr || constraint.second.contains(value->fact.dtype);
  });
}

// Without a schema, nothing says which operand has which type parameter. By custom the first has T, or else T1, and
// every type of an operand or a result that is not an integer's must be one that the kernel names.
bool HasTypes(const OrtKernelDef& def, const ImportedNode& node) {
  if (def.types.empty()) return true;
  const auto first = def.types.contains("T") ? def.types.find("T") : def.types.find("T1");
  if (first != def.types.end() && !node.inputs.empty() && node.inputs[0] != nullptr) {
    // Operators that look up embeddings take the indices first.
    const DataType dtype = node.inputs[0]->fact.dtype;
    if (!kIndexTypes.contains(dtype) && !first->second.contains(dtype)) return false;
  }
  TypeSet named = kIntegerTypes | kBool;
  for (const auto& [parameter, types] : def.types) named = named | types;
  const auto is_named = [&](const ImportedValue* value) {
    return value == nullptr || named.contains(value->fact.dtype);
  };
  return std::ranges::all_of(node.inputs, is_named) && std::ranges::all_of(node.outputs, is_named);
}

const OrtDataType* TensorType(ONNXTensorElementDataType type) {
  static constexpr auto kTypes = [] {
    std::array<OrtDataType, kDataTypeCount> types = {};
    for (size_t code = 0; code < types.size(); ++code) types[code].dtype = static_cast<DataType>(code);
    return types;
  }();
  return &kTypes[ort::ToDtype(type)];
}

void AddBuilders(OrtEpApi& ep) {
  using Builder = OrtKernelDefBuilder&;
  using Text = const std::string&;
  Serve(ep.CreateKernelDefBuilder, [](OrtKernelDefBuilder*& out) { out = new OrtKernelDefBuilder; });
  ort::ServeRelease(ep.ReleaseKernelDefBuilder);
  Serve(ep.KernelDefBuilder_SetOperatorType, [](Builder builder, Text op) { builder.def.op = op; });
  Serve(ep.KernelDefBuilder_SetDomain,
        [](Builder builder, Text domain) { builder.def.domain = domain == "ai.onnx" ? "" : domain; });
  Serve(ep.KernelDefBuilder_SetExecutionProvider, [](Builder builder, Text name) { builder.def.provider = name; });
  Serve(ep.KernelDefBuilder_SetSinceVersion, [](Builder builder, int first, int last) {
    builder.def.first_version = first;
    builder.def.last_version = last;
  });
  Serve(ep.KernelDefBuilder_SetInputMemType,
        [](Builder builder, size_t index, OrtMemType memory) { builder.def.inputs[index] = memory; });
  Serve(ep.KernelDefBuilder_SetOutputMemType,
        [](Builder builder, size_t index, OrtMemType memory) { builder.def.outputs[index] = memory; });
  Serve(ep.GetTensorDataType, [](ONNXTensorElementDataType type, const OrtDataType*& out) { out = TensorType(type); });
  Serve(ep.KernelDefBuilder_AddTypeConstraint,
        [](Builder builder, Text parameter, const OrtDataType* const* types, size_t count) {
          TypeSet& allowed = builder.def.types[parameter] = {};
          for (const OrtDataType* type : ort::Items(types, count)) allowed = allowed | ort::Required(type)->dtype;
        });
  Serve(ep.KernelDefBuilder_AddInputOutputAliases,
        [](Builder builder, const int* inputs, const int* outputs, size_t count) {
          for (size_t i = 0; i < count; ++i) builder.def.aliases[ort::Required(outputs)[i]] = ort::Required(inputs)[i];
        });
  // That a kernel could work in place obliges no one.
  ort::Accept(ep.KernelDefBuilder_AddInputOutputMutableAliases);
  Serve(ep.KernelDefBuilder_Build, [](Builder builder, OrtKernelDef*& out) { out = new OrtKernelDef(builder.def); });
}

void AddDefinitions(OrtEpApi& ep) {
  using Def = const OrtKernelDef&;
  ort::ServeRelease(ep.ReleaseKernelDef);
  ep.KernelDef_GetOperatorType = [](const OrtKernelDef* def) noexcept { return def->op.c_str(); };
  ep.KernelDef_GetDomain = [](const OrtKernelDef* def) noexcept { return def->domain.c_str(); };
  ep.KernelDef_GetExecutionProvider = [](const OrtKernelDef* def) noexcept { return def->provider.c_str(); };
  Serve(ep.KernelDef_GetSinceVersion, [](Def def, int& first, int& last) {
    first = def.first_version;
    last = def.last_version;
  });
  Serve(ep.KernelDef_GetInputMemType, [](Def def, size_t index, OrtMemType& out) {
    out = def.ReadsOnHost(index) ? def.inputs.at(index) : OrtMemTypeDefault;
  });
  Serve(ep.KernelDef_GetOutputMemType, [](Def def, size_t index, OrtMemType& out) {
    out = def.WritesOnHost(index) ? def.outputs.at(index) : OrtMemTypeDefault;
  });
}

}  // namespace

const OrtKernelRegistry::Entry* OrtKernelRegistry::Find(const ImportedNode& node) const {
  const auto is_tensor = [](const ImportedValue* value) { return value == nullptr || value->is_tensor(); };
  if (!node.bodies.empty() || !std::ranges::all_of(node.inputs, is_tensor) ||
      !std::ranges::all_of(node.outputs, is_tensor))
    return nullptr;
  const Schema* schema = FindSchema(node);
  for (auto [entry, end] = entries.equal_range(node.op); entry != end; ++entry) {
    const OrtKernelDef& def = entry->second.def;
    if (def.domain != node.domain || !HasVersion(def, SinceVersion(node))) continue;
    if (schema != nullptr ? HasTypes(def, node, *schema) : HasTypes(def, node)) return &entry->second;
  }
  return nullptr;
}

void frit::plugin::AddKernelEntries(OrtEpApi& ep) {
  AddBuilders(ep);
  AddDefinitions(ep);
  Serve(ep.CreateKernelRegistry, [](OrtKernelRegistry*& out) { out = new OrtKernelRegistry; });
  ort::ServeRelease(ep.ReleaseKernelRegistry);
  Serve(ep.KernelRegistry_AddKernel,
        [](OrtKernelRegistry& registry, const OrtKernelDef& def, OrtKernelCreateFunc create, void* state) {
          registry.entries.emplace(def.op, OrtKernelRegistry::Entry{def, ort::Required(create), state});
        });
  ep.ReleaseKernelImpl = [](OrtKernelImpl* kernel) {
    if (kernel != nullptr) kernel->Release(kernel);
  };
}
