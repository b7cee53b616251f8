#include "src/onnx/graph_writer.h"

#include <algorithm>
#include <set>

#include "absl/strings/strip.h"
#include "src/onnx/custom_nodes.h"
#include "src/onnx/dimension_guard.h"
#include "src/ops/op_def.h"

namespace frit {
namespace {

constexpr std::string_view kFunctionDomain = "frit";

// Inferred extents are true, but where they are expressions or unknown the file's names are the ones that users know.
Fact DescribeOutput(Fact inferred, const Fact& declared) {
  if (inferred.dtype == kUndefined) inferred.dtype = declared.dtype;
  if (!inferred.shape) inferred.shape = declared.shape;
  if (!declared.shape || declared.shape->size() != inferred.shape->size()) return inferred;
  for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
    Dim& dim = (*inferred.shape)[axis];
    const bool is_plain = dim.is_constant() || (dim.is_symbol() && dim.ToString() != "?");
    if (!is_plain && !(*declared.shape)[axis].is_constant()) dim = (*declared.shape)[axis];
  }
  return inferred;
}

}  // namespace

std::string GraphWriter::Names::Claim(const std::string& wanted) {
  std::string name = wanted;
  while (!claims_.emplace(name, 1).second) name = StrCat(wanted, "_", ++claims_[wanted]);
  return name;
}

StatusOr<onnx_ModelProto*> GraphWriter::Write(bool guards_inputs) {
  proto_ = Must(onnx_ModelProto_new(arena()));
  FRIT_TRY(WriteMainGraph(guards_inputs));
  onnx_ModelProto_set_ir_version(proto_, opsets_.ir_version());
  for (const auto& [domain, version] : opsets_.versions()) {
    std::vector<onnx_OperatorSetIdProto*> imports = {Must(onnx_ModelProto_add_opset_import(proto_, arena()))};
    for (onnx_FunctionProto* function : functions_) {
      if (domain != kFunctionDomain) imports.push_back(Must(onnx_FunctionProto_add_opset_import(function, arena())));
    }
    for (onnx_OperatorSetIdProto* import : imports) {
      onnx_OperatorSetIdProto_set_domain(import, Text(domain));
      onnx_OperatorSetIdProto_set_version(import, version);
    }
  }
  if (!functions_.empty())
    std::ranges::copy(functions_, Must(onnx_ModelProto_resize_functions(proto_, functions_.size(), arena())));
  return proto_;
}

Status GraphWriter::WriteMainGraph(bool guards_inputs) {
  Graph& graph = *model_.graph;
  onnx_GraphProto* proto = Must(onnx_ModelProto_mutable_graph(proto_, arena()));
  onnx_GraphProto_set_name(proto, Text(model_.metadata.graph_name.empty() ? "main" : model_.metadata.graph_name));
  if (!model_.metadata.graph_description.empty())
    onnx_GraphProto_set_doc_string(proto, Text(model_.metadata.graph_description));
  Namespace space;
  Scope scope{.space = space, .graph = proto};
  for (const Value* input : graph.inputs()) {
    scope.names[input] = space.values.Claim(input->name);
    Fact declared = input->fact;
    if (model_.source.loosened_scalars.contains(input->name)) declared.shape.emplace();
    WritePort(input->name, declared, Must(onnx_GraphProto_add_input(proto, arena())));
  }
  for (const auto& [name, tensor] : model_.defaults) AddWeight(name, tensor);
  model_.declared_outputs.resize(graph.outputs().size());
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const std::string& name = graph.output_names()[i];
    space.values.Claim(name);
    WritePort(name, DescribeOutput(graph.outputs()[i]->fact, model_.declared_outputs[i]),
              Must(onnx_GraphProto_add_output(proto, arena())));
  }
  return guards_inputs ? WriteGuardedNodes(graph, scope) : WriteNodes(graph, graph.output_names(), scope);
}

// The check comes first, on the inputs. Where no node reads one of those any more, as when its shape was folded, it
// comes last too, on the outputs.
Status GraphWriter::WriteGuardedNodes(Graph& graph, Scope& scope) {
  const Values inputs = InputsToGuard(graph);
  const std::vector<std::string> input_names = NamesOf(inputs, scope);
  const auto unread = std::ranges::count_if(inputs, [](const Value* input) { return input->uses().empty(); });
  if (unread < std::ssize(inputs)) {
    std::vector<std::string> checked;
    for (const Value* input : inputs) {
      checked.push_back(scope.space.values.Claim(StrCat(input->name, "_checked")));
      // An output of the same name can only be the input itself.
      if (std::ranges::count(graph.output_names(), input->name) == 0) scope.names[input] = checked.back();
    }
    FRIT_TRY(WriteGuard(inputs, {}, input_names, checked, scope));
  }

  Values carriers;
  std::vector<std::string> results = graph.output_names(), operands = input_names, checked;
  for (size_t i = 0; i < results.size() && unread > 0; ++i) {
    Value* output = graph.outputs()[i];
    const bool is_named = std::ranges::count(graph.inputs(), results[i], &Value::name) > 0;
    if (output->fact.kind != Kind::kTensor || output->fact.optional || is_named) continue;
    const auto earlier = std::ranges::find(checked, results[i]);
    if (earlier != checked.end()) {
      results[i] = operands[inputs.size() + (earlier - checked.begin())];
      continue;
    }
    carriers.push_back(output);
    checked.push_back(results[i]);
    results[i] = operands.emplace_back(scope.space.values.Claim(StrCat(results[i], "_unchecked")));
  }
  FRIT_TRY(WriteNodes(graph, results, scope));
  return carriers.empty() ? OkStatus() : WriteGuard(inputs, carriers, operands, checked, scope);
}

Status GraphWriter::WriteGuard(const Values& inputs, const Values& carriers, Span<const std::string> operands,
                               Span<const std::string> results, Scope& scope) {
  FRIT_ASSIGN(const std::unique_ptr<Graph> guard, GuardDimensions(model_.graph->ops(), inputs, carriers));
  FRIT_ASSIGN(const std::string function, WriteFunction("CheckDimensions", *guard));
  // Any runtime's error names the node.
  const std::string name =
      "in this optimized file dimensions of one name must be equal, and scalars have no axes; run the original instead";
  onnx_NodeProto_set_name(AddNode(kFunctionDomain, function, operands, results, scope),
                          Text(scope.space.nodes.Claim(name)));
  return OkStatus();
}

Status GraphWriter::WriteBody(Graph& body, Span<const std::string> captures, Namespace& space, onnx_GraphProto* proto) {
  onnx_GraphProto_set_name(proto, Text(space.nodes.Claim("body")));
  const auto declare = [&](const std::string& name, const Fact& fact, onnx_ValueInfoProto* port) {
    onnx_ValueInfoProto_set_name(port, Text(name));
    if (fact.dtype != kUndefined) WriteType(fact, false, Must(onnx_ValueInfoProto_mutable_type(port, arena())));
  };
  Scope scope{.space = space, .graph = proto};
  const size_t own_count = body.inputs().size() - captures.size();
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    Value* input = body.inputs()[i];
    if (i >= own_count) {
      scope.names[input] = captures[i - own_count];
    } else {
      declare(NamesOf({input}, scope)[0], input->fact, Must(onnx_GraphProto_add_input(proto, arena())));
    }
  }
  std::vector<std::string> output_names;
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const std::string& wanted = body.output_names()[i];
    output_names.push_back(space.values.Claim(wanted.empty() ? "result" : wanted));
    declare(output_names[i], body.outputs()[i]->fact, Must(onnx_GraphProto_add_output(proto, arena())));
  }
  return WriteNodes(body, output_names, scope);
}

// Names inside a function say nothing of its caller, so that the layers of a model share one function.
StatusOr<std::string> GraphWriter::WriteFunction(std::string_view wanted_name, Graph& body) {
  onnx_FunctionProto* proto = Must(onnx_FunctionProto_new(arena()));
  Namespace space{.is_function = true};
  Scope scope{.space = space, .function = proto};
  for (const Value* input : body.inputs()) {
    scope.names[input] = space.values.Claim("input");
    Must(onnx_FunctionProto_add_input(proto, Text(scope.names[input]), arena()));
  }
  std::vector<std::string> output_names(body.outputs().size());
  for (std::string& name : output_names) {
    name = space.values.Claim("output");
    Must(onnx_FunctionProto_add_output(proto, Text(name), arena()));
  }
  FRIT_TRY(WriteNodes(body, output_names, scope));

  FRIT_ASSIGN(const std::string_view text, Encode(onnx_FunctionProto_serialize, proto));
  std::string& name = functions_by_text_[StrCat(wanted_name, ":", text)];
  if (name.empty()) {
    name = function_names_.Claim(std::string(wanted_name));
    onnx_FunctionProto_set_name(proto, Text(name));
    onnx_FunctionProto_set_domain(proto, Text(kFunctionDomain));
    functions_.push_back(proto);
    opsets_.Require(kFunctionDomain, 1);
  }
  return name;
}

Status GraphWriter::WriteNodes(Graph& graph, Span<const std::string> output_names, Scope& scope) {
  FRIT_ASSIGN(const auto outlines, Standardize(graph, keeps_contrib_ops_));
  for (size_t i = 0; i < output_names.size(); ++i) {
    if (graph.outputs()[i]->producer() != nullptr) scope.names.emplace(graph.outputs()[i], output_names[i]);
  }
  for (const Node* node : graph.nodes()) {
    const auto outline = outlines.find(node);
    FRIT_TRY(outline == outlines.end() ? WriteNode(*node, scope) : WriteCall(*node, outline->second, scope));
  }
  // An output that is an input, a constant or another output needs a node of its own.
  const std::vector<std::string> names = NamesOf(graph.outputs(), scope);
  std::set<std::string_view> written;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == output_names[i] || !written.insert(output_names[i]).second) continue;
    AddNode("", "Identity", {names[i]}, {output_names[i]}, scope);
  }
  return OkStatus();
}

Status GraphWriter::WriteNode(const Node& node, Scope& scope) {
  opsets_.Admit(node);
  const std::vector<std::string> operands = NamesOf(node.inputs(), scope);
  const size_t capture_count = node.attributes.Has("captures") ? node.attributes.GetInt("captures") : 0;
  const Span<const std::string> inputs = Span<const std::string>(operands).first(operands.size() - capture_count);
  const Span<const std::string> captures = Span<const std::string>(operands).last(capture_count);
  std::vector<std::string> outputs = NamesOf(node.outputs(), scope);
  while (outputs.size() > 1 && outputs.back().empty()) outputs.pop_back();
  if (node.attributes.Has(kDeclaredTypes)) DeclareCustomResults(node, outputs, scope);

  const std::string_view op = absl::StripSuffix(node.def().short_name(), kCustomSuffix);
  onnx_NodeProto* proto = AddNode(DomainOf(node.def()), op, inputs, outputs, scope);
  if (!scope.space.is_function && !node.name.empty())
    onnx_NodeProto_set_name(proto, Text(scope.space.nodes.Claim(node.name)));
  Attributes attributes = node.attributes;
  // ONNX wants equal parts counted, which Frit does from the results.
  if (node.is("Split") && node.input(1) == nullptr) attributes.Set("num_outputs", outputs.size());
  for (const Attributes::Entry& attribute : attributes.entries()) {
    if (attribute.name == "captures" || attribute.name.starts_with("frit.")) continue;
    if (IsDefault(node.def(), attribute)) continue;
    if (node.is("Optional") && node.input(0) != nullptr) continue;  // Its type is then neither needed nor checked.
    onnx_AttributeProto* field = Must(onnx_NodeProto_add_attribute(proto, arena()));
    onnx_AttributeProto_set_name(field, Text(attribute.name));
    if (attribute.value.type() == AttributeType::kGraph) {
      onnx_AttributeProto_set_type(field, onnx_AttributeProto_GRAPH);
      FRIT_TRY(WriteBody(node.attributes.GetGraph(attribute.name), captures, scope.space,
                         Must(onnx_AttributeProto_mutable_g(field, arena()))));
    } else if (node.is("Optional")) {
      const Shape& type = node.attributes.GetInts(attribute.name);
      onnx_AttributeProto_set_type(field, onnx_AttributeProto_TYPE_PROTO);
      WriteType({.kind = static_cast<Kind>(type[0]), .dtype = static_cast<DataType>(type[1])}, false,
                Must(onnx_AttributeProto_mutable_tp(field, arena())));
    } else {
      FRIT_TRY(Annotate(WriteAttribute(attribute, field), node.Describe()));
    }
  }
  return OkStatus();
}

// A custom operator may take its results' types from the file, and may look at which are left out.
void GraphWriter::DeclareCustomResults(const Node& node, std::vector<std::string>& names, Scope& scope) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (node.attributes.GetInts(kDeclaredTypes)[i] == kLeftOut) names[i].clear();
    if (names[i].empty() || scope.graph == nullptr) continue;
    onnx_ValueInfoProto* info = Must(onnx_GraphProto_add_value_info(scope.graph, arena()));
    onnx_ValueInfoProto_set_name(info, Text(names[i]));
    WriteType(node.output(i)->fact, false, Must(onnx_ValueInfoProto_mutable_type(info, arena())));
  }
}

Status GraphWriter::WriteCall(const Node& node, const Outline& outline, Scope& scope) {
  FRIT_ASSIGN(const std::string function, WriteFunction(node.def().short_name(), *outline.body));
  const std::vector<std::string> inputs = NamesOf(outline.arguments, scope);
  onnx_NodeProto* proto = AddNode(kFunctionDomain, function, inputs, NamesOf(outline.results, scope), scope);
  onnx_NodeProto_set_name(proto, Text(scope.space.nodes.Claim(node.name.empty() ? function : node.name)));
  return OkStatus();
}

Status GraphWriter::WriteAttribute(const Attributes::Entry& attribute, onnx_AttributeProto* proto) {
  const Attribute::Variant& value = attribute.value.value();
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_INT);
    onnx_AttributeProto_set_i(proto, *integer);
  } else if (const auto* number = std::get_if<float>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_FLOAT);
    onnx_AttributeProto_set_f(proto, *number);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_STRING);
    onnx_AttributeProto_set_s(proto, Text(*text));
  } else if (const auto* integers = std::get_if<Shape>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_INTS);
    for (const int64_t item : *integers) Must(onnx_AttributeProto_add_ints(proto, item, arena()));
  } else if (const auto* numbers = std::get_if<std::vector<float>>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_FLOATS);
    for (const float item : *numbers) Must(onnx_AttributeProto_add_floats(proto, item, arena()));
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_STRINGS);
    for (const std::string& item : *texts) Must(onnx_AttributeProto_add_strings(proto, Text(item), arena()));
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    onnx_AttributeProto_set_type(proto, onnx_AttributeProto_TENSOR);
    SetTensor(Must(onnx_AttributeProto_mutable_t(proto, arena())), embedded_.emplace_back(*tensor));
  } else {
    return Unsupported("attribute '", attribute.name, "' has no form in standard ONNX");
  }
  return OkStatus();
}

onnx_NodeProto* GraphWriter::AddNode(std::string_view domain, std::string_view op, Span<const std::string> inputs,
                                     Span<const std::string> outputs, Scope& scope) {
  onnx_NodeProto* proto = Must(scope.graph != nullptr ? onnx_GraphProto_add_node(scope.graph, arena())
                                                      : onnx_FunctionProto_add_node(scope.function, arena()));
  if (!domain.empty()) onnx_NodeProto_set_domain(proto, Text(domain));
  onnx_NodeProto_set_op_type(proto, Text(op));
  for (const std::string& name : inputs) Must(onnx_NodeProto_add_input(proto, Text(name), arena()));
  for (const std::string& name : outputs) Must(onnx_NodeProto_add_output(proto, Text(name), arena()));
  return proto;
}

void GraphWriter::AddWeight(const std::string& name, const Tensor& tensor) {
  onnx_TensorProto* proto =
      Must(onnx_GraphProto_add_initializer(onnx_ModelProto_mutable_graph(proto_, arena()), arena()));
  onnx_TensorProto_set_name(proto, Text(name));
  weights_.push_back({proto, tensor});
}

void GraphWriter::WritePort(const std::string& name, const Fact& fact, onnx_ValueInfoProto* proto) {
  onnx_ValueInfoProto_set_name(proto, Text(name));
  opsets_.Admit(fact.dtype);
  if (const auto type = model_.source.container_types.find(name); type != model_.source.container_types.end()) {
    onnx_ValueInfoProto_set_type(proto, Must(onnx_TypeProto_parse(type->second.data(), type->second.size(), arena())));
  } else {
    WriteType(fact, true, Must(onnx_ValueInfoProto_mutable_type(proto, arena())));
  }
}

void GraphWriter::WriteType(const Fact& fact, bool with_dim_names, onnx_TypeProto* proto) {
  if (fact.optional) {
    proto = Must(
        onnx_TypeProto_Optional_mutable_elem_type(Must(onnx_TypeProto_mutable_optional_type(proto, arena())), arena()));
  }
  if (fact.kind == Kind::kSequence) {
    proto = Must(
        onnx_TypeProto_Sequence_mutable_elem_type(Must(onnx_TypeProto_mutable_sequence_type(proto, arena())), arena()));
  }
  onnx_TypeProto_Tensor* tensor = Must(onnx_TypeProto_mutable_tensor_type(proto, arena()));
  onnx_TypeProto_Tensor_set_elem_type(tensor, static_cast<int32_t>(fact.dtype));
  if (!fact.shape || fact.kind != Kind::kTensor) return;
  onnx_TensorShapeProto* shape = Must(onnx_TypeProto_Tensor_mutable_shape(tensor, arena()));
  for (const Dim& dim : *fact.shape) {
    onnx_TensorShapeProto_Dimension* field = Must(onnx_TensorShapeProto_add_dim(shape, arena()));
    if (dim.is_constant()) {
      onnx_TensorShapeProto_Dimension_set_dim_value(field, dim.value());
    } else if (const std::string text = dim.ToString(); with_dim_names && text.find('?') == std::string::npos) {
      onnx_TensorShapeProto_Dimension_set_dim_param(field, Text(text));
    }
  }
}

std::vector<std::string> GraphWriter::NamesOf(Span<Value* const> values, Scope& scope) {
  std::vector<std::string> names(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Value* value = values[i];
    if (value == nullptr) continue;
    opsets_.Admit(value->dtype());
    std::string& name = scope.names[value];
    if (name.empty() && value->producer() == nullptr && value->constant() != nullptr)
      name = WriteConstant(*value, scope);
    if (name.empty())
      name = scope.space.values.Claim(value->name.empty() || scope.space.is_function ? "value" : value->name);
    names[i] = name;
  }
  return names;
}

// Weights go into the main graph, once, since the branches of an If often share them. A function cannot see it.
std::string GraphWriter::WriteConstant(const Value& value, Scope& scope) {
  const Tensor& tensor = *value.constant();
  if (scope.space.is_function) {
    std::string name = scope.space.values.Claim("constant");
    onnx_AttributeProto* field =
        Must(onnx_NodeProto_add_attribute(AddNode("", "Constant", {}, {name}, scope), arena()));
    onnx_AttributeProto_set_name(field, Text("value"));
    WriteAttribute({"value", tensor}, field).IgnoreError();
    return name;
  }
  std::string& name = weight_names_[{tensor.data(), tensor.dtype(), tensor.shape()}];
  if (name.empty()) {
    name = scope.space.values.Claim(value.name.empty() ? "constant" : value.name);
    AddWeight(name, tensor);
  }
  return name;
}

}  // namespace frit
