#include "providers/plugin/graph_view.h"

#include "providers/plugin/errors.h"
#include "providers/plugin/schemas.h"
#include "providers/plugin/values.h"

using namespace frit;
using namespace frit::plugin;

OrtTypeInfo ModelView::TypeOf(const Fact& fact) {
  OrtTypeInfo type = {.kind = ONNX_TYPE_TENSOR, .tensor = {ort::ToElementType(static_cast<frit_dtype>(fact.dtype))}};
  type.tensor.has_shape = fact.shape && fact.kind == Kind::kTensor;
  for (const Dim& dim : type.tensor.has_shape ? *fact.shape : Dims()) {
    type.tensor.shape.push_back(dim.is_constant() ? dim.value() : -1);
    const auto [name, is_new] = dim_names_.try_emplace(dim);
    if (const std::string text = is_new && !dim.is_constant() ? dim.ToString() : "?"; text.find('?') == text.npos) {
      for (name->second = text; !used_names_.insert(name->second).second;) name->second += '_';
    }
    type.tensor.names.push_back(name->second);
  }
  const auto inner = [&] { return std::make_shared<OrtTypeInfo>(type); };
  if (fact.kind == Kind::kSequence) type = {.kind = ONNX_TYPE_SEQUENCE, .sequence = {inner()}};
  if (fact.kind == Kind::kMap) type = {.kind = ONNX_TYPE_MAP, .map = {.value = inner()}};
  if (fact.optional) type = {.kind = ONNX_TYPE_OPTIONAL, .optional = {inner()}};
  return type;
}

const OrtValue& ModelView::ConstantOf(const ImportedValue& value) {
  OrtValue& constant = constants_[&value];
  if (constant.tensor == nullptr) constant = Lend(Take(value.fact.contents.Owned()));
  return constant;
}

OrtGraph::OrtGraph(ImportedGraph imported, ModelView& model, std::string name, const OrtNode* parent)
    : source(std::move(imported)), model(model), name(std::move(name)), parent(parent) {
  for (const ImportedValue* input : source.inputs) inputs.push_back(Find(input));
  for (const ImportedValue* capture : source.captures) {
    // A body that is offered by itself is closed.
    if (parent == nullptr) inputs.push_back(Find(capture));
    Find(capture)->is_captured = parent != nullptr;
  }
  for (const OrtValueInfo* input : inputs) Find(input->source)->is_input = true;
  for (const ImportedNode& node : source.nodes) Add(node);
  for (const ImportedValue* output : source.outputs) {
    outputs.push_back(Find(output));
    Find(output)->is_output = true;
  }
}

std::vector<size_t> OrtGraph::PositionsOf(std::span<const OrtNode* const> chosen) const {
  std::vector<size_t> positions;
  for (const OrtNode* node : chosen) {
    const auto found = ort::Required(node)->graph != nullptr ? positions_.find(node->source.id) : positions_.end();
    if (found == positions_.end()) ort::Refuse("the node '" + node->source.name + "' is not in the graph");
    positions.push_back(found->second);
  }
  return positions;
}

OrtValueInfo* OrtGraph::Find(const ImportedValue* value) {
  if (value == nullptr) return nullptr;
  OrtValueInfo& info = values_[value];
  if (info.source != nullptr) return &info;
  info = {.source = value, .model = &model, .type = model.TypeOf(value->fact)};
  if (value->is_constant()) constants.push_back(&info);
  return &info;
}

void OrtGraph::Add(const ImportedNode& imported) {
  OrtNode& node = storage_.emplace_back(OrtNode{.source = imported, .graph = this});
  positions_[imported.id] = nodes.size();
  nodes.push_back(&node);
  for (const ImportedValue* input : imported.inputs) {
    if (input != nullptr) Find(input)->consumers.push_back({&node, std::ssize(node.inputs)});
    node.inputs.push_back(Find(input));
  }
  for (const ImportedValue* capture : imported.captures) {
    Find(capture)->consumers.push_back({&node, -1});
    node.captures.push_back(Find(capture));
  }
  for (const ImportedValue* output : imported.outputs) {
    if (output != nullptr)
      std::tie(Find(output)->producer, Find(output)->producer_index) = std::pair(&node, node.outputs.size());
    node.outputs.push_back(Find(output));
  }

  // Plugins that compile do not look at who has a node, so one that is taken gets an operator that none knows.
  if (!imported.taken_by.empty()) {
    node.source = {
        .id = imported.id, .name = imported.name, .domain = "frit", .op = "Taken", .taken_by = imported.taken_by};
    return;
  }
  const Schema* schema = FindSchema(imported);
  Attributes attributes = schema != nullptr ? schema->Defaults() : Attributes();
  for (const auto& [key, value] : imported.attributes.entries()) attributes.Set(key, value);
  for (const Attributes::Entry& attribute : attributes.entries()) node.attributes.push_back(ToOrt(attribute));
  for (const auto& [key, body] : imported.bodies) {
    node.attributes.push_back({key, ORT_OP_ATTR_GRAPH});
    node.bodies.push_back(std::make_unique<OrtGraph>(*body, model, key, &node));
  }
}
