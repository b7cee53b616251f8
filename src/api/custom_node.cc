#include "src/api/custom_node.h"

#include "src/graph/attribute_tensor.h"
#include "src/onnx/custom_nodes.h"

using namespace frit;
using namespace frit::api;

namespace {

// Without a constant's contents, so that the port does not hold a weight.
frit_port PortOf(const Value* value, const Fact& fact) {
  static const Declaration none;
  return {{value != nullptr ? value->name : "", {fact.kind, fact.optional, fact.dtype, fact.shape}}, none};
}

int64_t DeclaredType(const Node& node, size_t output) { return node.attributes.GetInts(kDeclaredTypes)[output]; }

// Two dimensions of one name need not be equal, and then the name means neither.
Dim FindDim(const frit_node& node, std::string_view name) {
  std::optional<Dim> found;
  for (const std::optional<frit_port>& input : node.inputs) {
    for (size_t axis = 0; input && !name.empty() && axis < input->dim_names.size(); ++axis) {
      if (input->dim_names[axis] != name) continue;
      const Dim& dim = (*input->port.fact.shape)[axis];
      if (found && *found != dim) return Dim::Unknown();
      found = dim;
    }
  }
  return found.value_or(Dim::Unknown());
}

}  // namespace

StatusOr<std::unique_ptr<frit_node>> frit_node::Of(const Node& node) {
  FRIT_REQUIRE(Subgraphs(node).empty(), "a custom operator cannot have a graph as an attribute");
  auto result = std::make_unique<frit_node>(frit_node{node});
  for (const Value* input : node.inputs())
    result->inputs.push_back(input != nullptr ? std::optional(PortOf(input, input->fact)) : std::nullopt);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const int64_t code = DeclaredType(node, i);
    result->outputs.push_back(
        PortOf(node.output(i), Fact::OfTensor(code == kLeftOut ? kUndefined : static_cast<DataType>(code))));
  }
  result->like_inputs.assign(node.outputs().size(), -1);
  for (const auto& [name, attribute] : node.attributes.entries()) {
    if (name == kDomainVersion || name == kDeclaredTypes) continue;
    FRIT_ASSIGN(result->attributes[name].datum, ToTensor(attribute));
  }
  return result;
}

void frit_node::Describe(size_t output, const Fact& fact) { outputs[output] = PortOf(node.output(output), fact); }

const char* frit_node_name(const frit_node* node) { return node->node.name.c_str(); }

int frit_node_version(const frit_node* node) { return static_cast<int>(node->node.attributes.GetInt(kDomainVersion)); }

size_t frit_node_input_count(const frit_node* node) { return node->inputs.size(); }

size_t frit_node_output_count(const frit_node* node) { return node->outputs.size(); }

const frit_port* frit_node_input(const frit_node* node, size_t index) {
  return index < node->inputs.size() && node->inputs[index] ? &*node->inputs[index] : nullptr;
}

const frit_port* frit_node_output(const frit_node* node, size_t index) {
  return index < node->outputs.size() && DeclaredType(node->node, index) != kLeftOut ? &node->outputs[index] : nullptr;
}

const frit_value* frit_node_attribute(const frit_node* node, const char* name, int* is_tensor) {
  const auto found = name != nullptr ? node->attributes.find(std::string_view(name)) : node->attributes.end();
  if (found == node->attributes.end()) return nullptr;
  if (is_tensor != nullptr) *is_tensor = node->node.attributes.Find(name)->type() == AttributeType::kTensor;
  return &found->second;
}

frit_status* frit_node_constant(const frit_node* node, size_t index, frit_value** value) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({node, value}));
    Datum constant;
    if (const Value* input = node->node.input(index); input != nullptr && input->constant() != nullptr) {
      FRIT_ASSIGN(constant, input->constant()->Owned());
    }
    *value = new frit_value{std::move(constant)};
    return OkStatus();
  });
}

frit_status* frit_node_describe_output(frit_node* node, size_t index, frit_dtype dtype, int rank, const int64_t* shape,
                                       const char* const* dim_names) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({node, rank > 0 ? static_cast<const void*>(shape) : ""}));
    FRIT_REQUIRE(index < node->outputs.size(), "there is no output ", index, "; the node has ", node->outputs.size());
    FRIT_ASSIGN(const DataType type, DataTypeFromCode(dtype));
    Fact fact = Fact::OfTensor(type);
    if (rank >= 0) fact.shape.emplace();
    for (int axis = 0; axis < rank; ++axis) {
      const char* name = dim_names != nullptr && dim_names[axis] != nullptr ? dim_names[axis] : "";
      fact.shape->push_back(shape[axis] >= 0 ? Dim(shape[axis]) : FindDim(*node, name));
    }
    node->Describe(index, fact);
    return OkStatus();
  });
}
