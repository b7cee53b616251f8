#include "src/onnx/graph_reader.h"

#include "src/graph/fixed_extents.h"
#include "src/onnx/custom_nodes.h"
#include "src/onnx/import.h"
#include "src/onnx/transcript.h"
#include "src/onnx/type_reader.h"

namespace frit {
namespace {

constexpr int64_t kMaxNodes = 2'000'000;
// Far above any operator's number. Keeping them sorted takes quadratic time.
constexpr size_t kMaxAttributes = 256;
constexpr size_t kMaxInlinedBytes = size_t{256} << 20;
// What an entry of a list counts besides its text, and a body besides its entries.
constexpr size_t kEntryBytes = 32;
constexpr size_t kBodyBytes = 1024;

Status CheckLimits(int depth, int64_t nodes) {
  if (depth > GraphReader::kMaxDepth) {
    return Unsupported("functions and bodies nest over ", GraphReader::kMaxDepth,
                       " deep; does a function call itself?");
  }
  return nodes > kMaxNodes ? Unsupported("the model has over ", kMaxNodes, " nodes with its functions inlined")
                           : OkStatus();
}

std::string_view NormalizeDomain(upb_StringView domain) { return View(domain) == "ai.onnx" ? "" : View(domain); }

std::string Qualify(upb_StringView domain, upb_StringView name) {
  return StrCat(NormalizeDomain(domain), NormalizeDomain(domain).empty() ? "" : ".", View(name));
}

std::string OperatorName(const onnx_NodeProto* node) {
  return Qualify(onnx_NodeProto_domain(node), onnx_NodeProto_op_type(node));
}

HashMap<std::string_view, int64_t> ReadOpsets(Span<const onnx_OperatorSetIdProto* const> imports) {
  HashMap<std::string_view, int64_t> opsets;
  for (const auto* import : imports) {
    opsets[NormalizeDomain(onnx_OperatorSetIdProto_domain(import))] = onnx_OperatorSetIdProto_version(import);
  }
  return opsets;
}

// Files from before IR version 2 do not say which field of an attribute is set.
int TypeOf(const onnx_AttributeProto* proto) {
  if (onnx_AttributeProto_type(proto) != onnx_AttributeProto_UNDEFINED) return onnx_AttributeProto_type(proto);
  if (onnx_AttributeProto_has_f(proto)) return onnx_AttributeProto_FLOAT;
  if (onnx_AttributeProto_has_i(proto)) return onnx_AttributeProto_INT;
  if (onnx_AttributeProto_has_s(proto)) return onnx_AttributeProto_STRING;
  if (onnx_AttributeProto_has_t(proto)) return onnx_AttributeProto_TENSOR;
  return Repeated(onnx_AttributeProto_floats, proto).empty() ? onnx_AttributeProto_INTS : onnx_AttributeProto_FLOATS;
}

size_t BytesOf(Span<const upb_StringView> texts) {
  size_t bytes = 0;
  for (const upb_StringView text : texts) bytes += kEntryBytes + text.size;
  return bytes;
}

// Tensors are left out, as calls share them.
size_t BytesOf(const onnx_AttributeProto* proto) {
  return onnx_AttributeProto_s(proto).size + BytesOf(Repeated(onnx_AttributeProto_strings, proto)) +
         Repeated(onnx_AttributeProto_ints, proto).size() * sizeof(int64_t) +
         Repeated(onnx_AttributeProto_floats, proto).size() * sizeof(float);
}

// Constants are shared, so that the body's passes and kernels see them as weights.
Value* Capture(const Value& outer, Graph& body) {
  return outer.constant() != nullptr ? body.AddConstant(*outer.constant(), outer.name)
                                     : body.AddInput(outer.name, outer.fact);
}

// What a plan reads is a number or a list, which ONNX Runtime also takes in a matrix.
void FlattenLists(Builder& builder, const OpDef& def, Values& inputs) {
  for (size_t i = 0; i < std::min(inputs.size(), def.inputs().size()); ++i) {
    if (def.inputs()[i].read_at_plan_time && inputs[i] != nullptr && inputs[i]->has_shape() && inputs[i]->rank() > 1)
      inputs[i] = builder.Reshape(inputs[i], {-1});
  }
}

// Before IR version 4 a body, too, had to list its initializers as inputs. Its node passes no operands for those.
std::vector<const onnx_ValueInfoProto*> PassedInputs(const onnx_GraphProto* body,
                                                     const GraphReader::Initializers& constants) {
  HashSet<std::string_view> stored;
  for (const auto& [name, tensor] : constants) stored.insert(name);
  std::vector<const onnx_ValueInfoProto*> passed;
  for (const auto* input : Repeated(onnx_GraphProto_input, body)) {
    if (!stored.contains(View(onnx_ValueInfoProto_name(input)))) passed.push_back(input);
  }
  return passed;
}

// The type that an Optional node names, as {kind, element type}.
Shape DescribeType(const onnx_TypeProto* type) {
  const Fact fact = TypeReader().Read(type);
  return {static_cast<int64_t>(fact.kind), static_cast<int64_t>(fact.dtype)};
}

}  // namespace

Status GraphReader::Scope::Define(std::string_view name, Value* value) {
  FRIT_REQUIRE(values.emplace(name, value).second, "value '", name, "' is defined twice");
  if (value != nullptr && value->name.empty()) value->name = StrCat(prefix, name);
  return OkStatus();
}

StatusOr<Value*> GraphReader::Scope::Find(std::string_view name) const {
  if (name.empty()) return nullptr;
  const auto found = values.find(name);
  FRIT_REQUIRE(found != values.end(), "value '", name, "' is not defined by any input, initializer or node");
  return found->second;
}

GraphReader::GraphReader(const onnx_ModelProto* model, const OpRegistry& ops, TensorReader& tensors,
                         Transcript* transcript)
    : model_(model), ops_(ops), tensors_(tensors), transcript_(transcript) {
  for (const auto* function : Repeated(onnx_ModelProto_functions, model)) {
    const std::string name = Qualify(onnx_FunctionProto_domain(function), onnx_FunctionProto_name(function));
    functions_[StrCat(name, ":", View(onnx_FunctionProto_overload(function)))] = function;
  }
}

const onnx_FunctionProto* GraphReader::FindFunction(const onnx_NodeProto* node) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find(StrCat(OperatorName(node), ":", View(onnx_NodeProto_overload(node))));
  return found == functions_.end() ? nullptr : found->second;
}

void GraphReader::Survey(NodeProtos nodes, Usage& usage) const {
  for (const onnx_NodeProto* node : nodes) {
    if (const onnx_FunctionProto* function = FindFunction(node)) {
      if (usage.called.insert(function).second) usage.pending.push_back(function);
    } else if (FindOperator(ops_, OperatorName(node)) == nullptr) {
      usage.missing.insert(OperatorName(node));
    }
    Survey(Repeated(onnx_NodeProto_attribute, node), usage);
  }
}

void GraphReader::Survey(Span<const onnx_AttributeProto* const> attributes, Usage& usage) const {
  for (const auto* attribute : attributes) {
    if (const auto* body = onnx_AttributeProto_g(attribute)) Survey(Repeated(onnx_GraphProto_node, body), usage);
  }
}

StatusOr<int64_t> GraphReader::CountNodes(NodeProtos nodes, int depth, FunctionSizes& known) const {
  int64_t count = std::ssize(nodes);
  for (const onnx_NodeProto* node : nodes) {
    FRIT_TRY(CheckLimits(depth, count));
    if (const onnx_FunctionProto* function = FindFunction(node)) {
      if (!known.contains(function)) {
        FRIT_ASSIGN(const int64_t size, CountNodes(Repeated(onnx_FunctionProto_node, function), depth + 1, known));
        known[function] = size;
      }
      count += known[function];
    }
    for (const auto* attribute : Repeated(onnx_NodeProto_attribute, node)) {
      if (!onnx_AttributeProto_has_g(attribute)) continue;
      FRIT_ASSIGN(const int64_t size,
                  CountNodes(Repeated(onnx_GraphProto_node, onnx_AttributeProto_g(attribute)), depth + 1, known));
      count += size;
    }
  }
  FRIT_TRY(CheckLimits(depth, count));
  return count;
}

Status GraphReader::CountInlined(const Scope& scope, size_t bytes) {
  if (!scope.prefix.empty()) inlined_bytes_ += bytes;
  if (inlined_bytes_ <= kMaxInlinedBytes) return OkStatus();
  return Unsupported("inlining the model's functions copies over ", kMaxInlinedBytes >> 20,
                     " MiB of names and attributes");
}

Status GraphReader::CheckOperators() const {
  const int64_t opset = ReadOpsets(Repeated(onnx_ModelProto_opset_import, model_))[""];
  if (opset > kNewestOpset) {
    return Unsupported("the model uses opset ", opset, ", but Frit knows opsets up to ", kNewestOpset,
                       ". Export it with an older one, convert it with onnx.version_converter, or upgrade Frit");
  }
  // A function that nothing calls may hold anything.
  Usage usage;
  Survey(Repeated(onnx_GraphProto_node, onnx_ModelProto_graph(model_)), usage);
  while (!usage.pending.empty()) {
    const onnx_FunctionProto* function = usage.pending.back();
    usage.pending.pop_back();
    Survey(Repeated(onnx_FunctionProto_node, function), usage);
    Survey(Repeated(onnx_FunctionProto_attribute_proto, function), usage);
  }
  if (!usage.missing.empty() && transcript_ == nullptr) return RefuseOperators(usage.missing);
  FunctionSizes sizes;
  return CountNodes(Repeated(onnx_GraphProto_node, onnx_ModelProto_graph(model_)), 0, sizes).status();
}

StatusOr<GraphReader::Initializers> GraphReader::ReadInitializers(
    const onnx_GraphProto* proto, const std::map<std::string, Replacement, std::less<>>& replacements) {
  Initializers initializers;
  // Of two with one name, the last wins, as in ONNX Runtime.
  HashMap<std::string_view, size_t> positions;
  const auto add = [&](const onnx_TensorProto* named, Tensor tensor) {
    const auto [position, is_new] = positions.emplace(View(onnx_TensorProto_name(named)), initializers.size());
    if (is_new) initializers.emplace_back(position->first, Tensor());
    initializers[position->second].second = std::move(tensor);
  };
  for (const auto* dense : Repeated(onnx_GraphProto_initializer, proto)) {
    const auto replacement = replacements.find(View(onnx_TensorProto_name(dense)));
    FRIT_ASSIGN(Tensor tensor, replacement == replacements.end() ? tensors_.Read(dense)
                                                                 : CheckReplacement(dense, replacement->second.tensor));
    add(dense, std::move(tensor));
  }
  for (const auto* sparse : Repeated(onnx_GraphProto_sparse_initializer, proto)) {
    FRIT_ASSIGN(Tensor tensor, tensors_.Read(sparse));
    add(onnx_SparseTensorProto_values(sparse), std::move(tensor));
  }
  for (const auto& [name, replacement] : replacements) {
    FRIT_REQUIRE(!replacement.required || positions.contains(name), "the model has no initializer '", name,
                 "' to replace");
  }
  return initializers;
}

Status GraphReader::ReadMainGraph(const Initializers& constants, Graph& graph) {
  const Opsets opsets = ReadOpsets(Repeated(onnx_ModelProto_opset_import, model_));
  const AttributeProtos no_arguments;
  Scope scope{graph, opsets, no_arguments};
  for (Value* input : graph.inputs()) FRIT_TRY(scope.Define(input->name, input));
  return ReadGraph(onnx_ModelProto_graph(model_), constants, scope);
}

Status GraphReader::ReadGraph(const onnx_GraphProto* proto, const Initializers& constants, Scope& scope) {
  scope.proto = proto;
  for (const auto& [name, tensor] : constants) FRIT_TRY(scope.Define(name, scope.graph.AddConstant(tensor)));
  FRIT_TRY(ReadNodes(Repeated(onnx_GraphProto_node, proto), scope));
  for (const auto* output : Repeated(onnx_GraphProto_output, proto)) {
    const std::string_view name = View(onnx_ValueInfoProto_name(output));
    FRIT_ASSIGN(Value * value, scope.Find(name));
    FRIT_REQUIRE(value != nullptr, "output '", name, "' has no value");
    scope.graph.AddOutput(std::string(name), value);
  }
  return OkStatus();
}

Status GraphReader::ReadNodes(NodeProtos nodes, Scope& scope) {
  // Once more, as a body that is passed to a function may be read many times.
  node_count_ += std::ssize(nodes);
  FRIT_TRY(CheckLimits(scope.depth, node_count_));
  FRIT_ASSIGN(const std::vector<const onnx_NodeProto*> sorted, SortNodes(nodes));
  for (const onnx_NodeProto* node : sorted) FRIT_TRY(ReadNode(node, scope));
  return OkStatus();
}

Status GraphReader::ReadNode(const onnx_NodeProto* node, Scope& scope) {
  Span<const upb_StringView> outputs = Repeated(onnx_NodeProto_output, node);
  const bool is_named = onnx_NodeProto_name(node).size > 0 || outputs.empty();
  const std::string name = StrCat(scope.prefix, View(is_named ? onnx_NodeProto_name(node) : outputs[0]));
  const Span<const upb_StringView> inputs = Repeated(onnx_NodeProto_input, node);
  const auto stored = Repeated(onnx_NodeProto_attribute, node);
  FRIT_TRY(CountInlined(scope, name.size() + scope.prefix.size() * outputs.size() + BytesOf(inputs) + BytesOf(outputs) +
                                   kEntryBytes * stored.size()));

  NodeDraft draft{.op = OperatorName(node), .output_count = static_cast<int>(outputs.size())};
  FRIT_REQUIRE(stored.size() <= kMaxAttributes, draft.op, " node '", name, "' has ", stored.size(),
               " attributes; the limit is ", kMaxAttributes);
  for (const upb_StringView input : inputs) {
    const StatusOr<Value*> value = scope.Find(View(input));
    if (!value.ok()) return Annotate(value.status(), StrCat(draft.op, " node '", name, "'"));
    draft.inputs.push_back(*value);
  }
  AttributeProtos attributes;
  for (const onnx_AttributeProto* attribute : stored) {
    const std::string_view reference = View(onnx_AttributeProto_ref_attr_name(attribute));
    if (!reference.empty() && !scope.arguments.contains(reference)) continue;
    attributes[View(onnx_AttributeProto_name(attribute))] =
        reference.empty() ? attribute : scope.arguments.at(reference);
  }

  const onnx_FunctionProto* function = FindFunction(node);
  FRIT_ASSIGN(const Values results, function != nullptr
                                        ? Call(function, draft.inputs, std::move(attributes), name, scope)
                                        : BuildOperator(node, draft, attributes, name, scope));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].size == 0) continue;
    FRIT_REQUIRE(i < results.size(), draft.op, " node '", name, "' has ", outputs.size(), " outputs, expected ",
                 results.size());
    // To ONNX Runtime a Constant is one more initializer: it replaces another of its name, and yields to an input.
    const auto earlier = IsConstant(node) ? scope.values.find(View(outputs[i])) : scope.values.end();
    if (earlier != scope.values.end() && earlier->second != nullptr && earlier->second->producer() == nullptr) {
      if (earlier->second->constant() == nullptr) continue;
      scope.values.erase(earlier);
    }
    FRIT_TRY(scope.Define(View(outputs[i]), results[i]));
  }
  return OkStatus();
}

StatusOr<Values> GraphReader::Call(const onnx_FunctionProto* function, const Values& inputs, AttributeProtos arguments,
                                   const std::string& name, const Scope& caller) {
  for (const auto* fallback : Repeated(onnx_FunctionProto_attribute_proto, function)) {
    arguments.emplace(View(onnx_AttributeProto_name(fallback)), fallback);
  }
  Opsets opsets = ReadOpsets(Repeated(onnx_FunctionProto_opset_import, function));
  opsets.insert(caller.opsets.begin(), caller.opsets.end());
  Scope scope{caller.graph, opsets, arguments, StrCat(name, "/"), caller.depth + 1};

  const Span<const upb_StringView> parameters = Repeated(onnx_FunctionProto_input, function);
  const Span<const upb_StringView> outputs = Repeated(onnx_FunctionProto_output, function);
  FRIT_TRY(
      CountInlined(scope, BytesOf(parameters) + BytesOf(outputs) + kEntryBytes * (opsets.size() + arguments.size())));
  FRIT_REQUIRE(inputs.size() <= parameters.size(), "node '", name, "' has ", inputs.size(),
               " inputs, but its function takes ", parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i)
    FRIT_TRY(scope.Define(View(parameters[i]), i < inputs.size() ? inputs[i] : nullptr));
  FRIT_TRY(ReadNodes(Repeated(onnx_FunctionProto_node, function), scope));
  Values results;
  for (const upb_StringView output : outputs) {
    FRIT_ASSIGN(Value * result, scope.Find(View(output)));
    // The caller's name for the result is the one that users know.
    if (result != nullptr && result->producer() != nullptr && result->name.starts_with(scope.prefix))
      result->name.clear();
    results.push_back(result);
  }
  return results;
}

StatusOr<Values> GraphReader::BuildOperator(const onnx_NodeProto* node, NodeDraft draft,
                                            const AttributeProtos& attributes, const std::string& name,
                                            const Scope& scope) {
  const OpDef* known = FindOperator(ops_, draft.op);
  const OpDef& def = known != nullptr ? *known : UnknownOp();
  const std::string where = StrCat(known != nullptr ? def.name() : draft.op, " node '", name, "'");
  draft.op = def.name();
  const auto opset = scope.opsets.find(NormalizeDomain(onnx_NodeProto_domain(node)));
  const int version = opset == scope.opsets.end() ? 1 : static_cast<int>(std::clamp<int64_t>(opset->second, 1, 1000));
  Builder builder(scope.graph);
  builder.set_name(name);

  // Optional outputs that are left out at the end do not count: an upgrade may read a mode from their number.
  const Span<const upb_StringView> outputs = Repeated(onnx_NodeProto_output, node);
  for (; draft.output_count > 1 && outputs[draft.output_count - 1].size == 0; --draft.output_count) {
    if (const Parameter* last = def.output(draft.output_count - 1); last != nullptr && !last->optional) break;
  }

  const int first_new_value = scope.graph.value_count();
  NodeDraft spelled;
  const auto complete_draft = [&]() -> Status {
    for (const auto& [key, proto] : attributes) {
      // ONNX leaves the names that start with two underscores to tools.
      if (key == "consumed_inputs" || key.starts_with("__") || onnx_AttributeProto_has_g(proto)) continue;
      FRIT_TRY(CountInlined(scope, key.size() + BytesOf(proto)));
      FRIT_ASSIGN(Attribute attribute, ReadAttribute(proto));
      draft.attributes.Set(key, std::move(attribute));
    }
    if (TakesAnyAttribute(def)) {
      draft.attributes.Set(kDomainVersion, version);
      draft.attributes.Set(kDeclaredTypes, DeclaredTypes(outputs, scope));
    }
    FRIT_TRY(AttachBodies(node, attributes, version, scope, draft));
    if (transcript_ != nullptr) spelled = draft;
    for (const auto& [before, upgrade] : def.upgrades()) {
      if (version >= before || !draft.results.empty()) continue;
      // Every version of every operator needs its first input, so upgrades need not check.
      FRIT_REQUIRE(
          def.inputs().empty() || def.inputs()[0].optional || (!draft.inputs.empty() && draft.inputs[0] != nullptr),
          "input '", def.inputs()[0].name, "' is missing");
      FRIT_TRY(upgrade(builder, draft));
    }
    return OkStatus();
  };
  const Status status = complete_draft();
  FRIT_TRY(Annotate(builder.status().ok() ? status : builder.status(), where));
  Values results = std::move(draft.results);
  if (results.empty()) {
    FlattenLists(builder, def, draft.inputs);
    results = known != nullptr
                  ? builder.MultiOp(draft.op, draft.inputs, draft.output_count, std::move(draft.attributes))
                  : builder.MultiOp(def, draft.inputs, draft.output_count);
    FRIT_TRY(builder.status());
  }
  if (transcript_ != nullptr)
    FRIT_TRY(transcript_->Add(scope.graph, {scope.proto, node, name, version, spelled, results, first_new_value}));
  return results;
}

Status GraphReader::AttachBodies(const onnx_NodeProto* node, const AttributeProtos& attributes, int version,
                                 const Scope& outer, NodeDraft& draft) {
  const std::vector<std::string_view> captured_names = CapturedNames(node);
  Values captured;
  for (const std::string_view name : captured_names) {
    FRIT_ASSIGN(captured.emplace_back(), outer.Find(name));
  }

  std::vector<std::pair<std::string_view, std::shared_ptr<Graph>>> bodies;
  for (const auto& [key, attribute] : attributes) {
    const onnx_GraphProto* proto = onnx_AttributeProto_g(attribute);
    if (proto == nullptr) continue;
    if (!body_initializers_.contains(proto)) {
      FRIT_ASSIGN(body_initializers_[proto], ReadInitializers(proto));
    }
    const Initializers& constants = body_initializers_[proto];
    const auto declared = PassedInputs(proto, constants);
    const HashSet<std::string_view> own_names = NamesDefined(proto);
    size_t bytes = kBodyBytes;
    for (const std::string_view name : own_names) bytes += kEntryBytes + outer.prefix.size() + name.size();
    for (const Value* value : captured) bytes += kEntryBytes + (value == nullptr ? 0 : value->name.size());
    for (const auto* output : Repeated(onnx_GraphProto_output, proto))
      bytes += kEntryBytes + onnx_ValueInfoProto_name(output).size;
    FRIT_TRY(CountInlined(outer, bytes));

    std::vector<Fact> facts;
    facts.reserve(declared.size());
    for (const auto* input : declared) facts.push_back(TypeReader().Read(onnx_ValueInfoProto_type(input)));
    if (const OpDef* def = ops_.Find(draft.op); def != nullptr && def->body_rule() != nullptr)
      FRIT_TRY(def->body_rule()(draft, version, absl::MakeSpan(facts)));

    Graph& body = *bodies.emplace_back(key, std::make_shared<Graph>(ops_)).second;
    body.is_body = true;
    Scope scope{body, outer.opsets, outer.arguments, outer.prefix, outer.depth + 1};
    for (size_t i = 0; i < declared.size(); ++i) {
      FRIT_TRY(CheckFixedExtents(facts[i]));
      FRIT_TRY(scope.Define(View(onnx_ValueInfoProto_name(declared[i])), body.AddInput("", facts[i])));
    }
    // All bodies of a node take the same captures, though one may define a name that its sibling captures.
    for (size_t i = 0; i < captured.size(); ++i) {
      Value* inner = captured[i] == nullptr ? nullptr : Capture(*captured[i], body);
      if (!own_names.contains(captured_names[i])) scope.values[captured_names[i]] = inner;
    }
    FRIT_TRY(Annotate(ReadGraph(proto, constants, scope), key));
  }
  FRIT_REQUIRE(!draft.attributes.Has("captures"), "unknown attribute 'captures'");
  if (bodies.empty()) return OkStatus();

  for (auto& [key, body] : bodies) draft.attributes.Set(key, std::move(body));
  std::erase_if(captured, [](const Value* value) { return value == nullptr || value->constant() != nullptr; });
  draft.inputs.insert(draft.inputs.end(), captured.begin(), captured.end());
  draft.attributes.Set("captures", captured.size());
  return OkStatus();
}

Shape GraphReader::DeclaredTypes(Span<const upb_StringView> outputs, const Scope& scope) {
  if (!declared_types_.contains(scope.proto)) declared_types_[scope.proto] = DeclaredElementTypes(scope.proto);
  Shape codes;
  for (const upb_StringView name : outputs)
    codes.push_back(name.size == 0 ? kLeftOut : static_cast<int64_t>(declared_types_[scope.proto][View(name)]));
  return codes;
}

StatusOr<Attribute> GraphReader::ReadAttribute(const onnx_AttributeProto* proto) {
  const auto from_tensor = [&](const auto* stored) -> StatusOr<Attribute> {
    FRIT_REQUIRE(stored != nullptr, "attribute '", View(onnx_AttributeProto_name(proto)), "' holds no tensor");
    Tensor& owned = attribute_tensors_[proto];
    if (!owned.defined()) {
      FRIT_ASSIGN(const Tensor tensor, tensors_.Read(stored));
      FRIT_ASSIGN(owned, tensor.Owned());
    }
    return Attribute(owned);
  };
  switch (TypeOf(proto)) {
    case onnx_AttributeProto_INT:
      return Attribute(onnx_AttributeProto_i(proto));
    case onnx_AttributeProto_FLOAT:
      return Attribute(onnx_AttributeProto_f(proto));
    case onnx_AttributeProto_STRING:
      return Attribute(std::string(View(onnx_AttributeProto_s(proto))));
    case onnx_AttributeProto_TENSOR:
      return from_tensor(onnx_AttributeProto_t(proto));
    case onnx_AttributeProto_SPARSE_TENSOR:
      return from_tensor(onnx_AttributeProto_sparse_tensor(proto));
    case onnx_AttributeProto_TYPE_PROTO:
      return Attribute(DescribeType(onnx_AttributeProto_tp(proto)));
    case onnx_AttributeProto_INTS: {
      const auto ints = Repeated(onnx_AttributeProto_ints, proto);
      return Attribute(Shape(ints.begin(), ints.end()));
    }
    case onnx_AttributeProto_FLOATS: {
      const auto floats = Repeated(onnx_AttributeProto_floats, proto);
      return Attribute(std::vector<float>(floats.begin(), floats.end()));
    }
    case onnx_AttributeProto_STRINGS: {
      std::vector<std::string> strings;
      for (const upb_StringView text : Repeated(onnx_AttributeProto_strings, proto)) strings.emplace_back(View(text));
      return Attribute(std::move(strings));
    }
    default:
      return Unsupported("attribute '", View(onnx_AttributeProto_name(proto)),
                         "' has a type that no supported operator takes");
  }
}

}  // namespace frit
