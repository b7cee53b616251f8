#include "src/onnx/transcript.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/onnx/custom_nodes.h"
#include "src/onnx/type_reader.h"
#include "src/ops/opaque.h"

namespace frit {
namespace {

constexpr std::string_view kCompiledOp = "com.microsoft.EPContext";

HashMap<std::string, Fact> DeclaredFacts(const onnx_GraphProto* graph) {
  HashMap<std::string, Fact> facts;
  if (graph == nullptr) return facts;
  for (const auto field : {onnx_GraphProto_value_info, onnx_GraphProto_output}) {
    for (const auto* value : Repeated(field, graph)) {
      Fact fact = TypeReader().Read(onnx_ValueInfoProto_type(value));
      if (fact.dtype != kUndefined) facts[std::string(View(onnx_ValueInfoProto_name(value)))] = std::move(fact);
    }
  }
  return facts;
}

}  // namespace

const OpDef& UnknownOp() {
  static OpRegistry ops;
  static const OpDef& def = DefineOpaque(ops, "frit.Unknown");
  return def;
}

Status RefuseOperators(const std::set<std::string>& operators, std::string_view offered_to) {
  const std::string uses = StrCat("the model uses unsupported operators: ", absl::StrJoin(operators, ", "),
                                  offered_to.empty() ? "" : StrCat(", which ", offered_to, " did not take either"));
  if (operators.contains(std::string(kCompiledOp))) {
    return Unsupported(uses, ". It was compiled by a plugin, which the attribute 'source' of those nodes names. Add ",
                       "that one as a provider (docs/providers.md), or load the original model");
  }
  if (operators.contains("com.microsoft.PagedAttention") ||
      operators.contains("com.microsoft.VarlenCausalConvWithState")) {
    return Unsupported(uses, ". It was made for onnxruntime-genai's paged engine, and Frit pages the KV cache itself. ",
                       "Export it again without the builder's option use_paged_attention");
  }
  return Unsupported(uses, ". Export it again with standard ONNX operators and no optimiser or converter after it, or ",
                     "supply them as custom operators (docs/api.md). docs/operators.md and docs/contrib-ops.md list ",
                     "the supported ones");
}

Status Transcript::Add(Graph& graph, Entry entry) {
  const std::string_view domain = View(onnx_NodeProto_domain(entry.proto));
  ImportedNode node = {.id = node_count_++,
                       .name = entry.name,
                       .domain = std::string(domain == "ai.onnx" ? "" : domain),
                       .op = std::string(View(onnx_NodeProto_op_type(entry.proto))),
                       .version = entry.version};
  model.opsets.emplace(node.domain, node.version);

  const NodeDraft& draft = entry.draft;
  const size_t captures = draft.attributes.Has("captures") ? draft.attributes.GetInt("captures") : 0;
  node.inputs = Of(Span<Value* const>(draft.inputs).first(draft.inputs.size() - captures));
  node.captures = Of(Span<Value* const>(draft.inputs).last(captures));
  for (const auto& [key, value] : draft.attributes.entries()) {
    if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&value.value())) {
      node.bodies.emplace_back(key, &Close(*bodies_.emplace_back(*body), captures));
    } else if (key != "captures" && key != kDomainVersion && key != kDeclaredTypes) {
      node.attributes.Set(key, value);
    }
  }

  // An application's operator keeps its node, and so does one that an upgrade has answered with an operand.
  if (draft.op.ends_with(kCustomSuffix)) node.taken_by = "Frit";
  const Span<const upb_StringView> names = Repeated(onnx_NodeProto_output, entry.proto);
  for (size_t i = 0; i < entry.results.size(); ++i) {
    Value*& result = entry.results[i];
    if (i >= names.size() || names[i].size == 0) result = nullptr;
    if (result == nullptr || result->id() >= entry.first_new_value) continue;
    node.taken_by = "Frit";
    result = nullptr;
  }
  node.outputs = Of(entry.results);

  if (draft.op == UnknownOp().name()) {
    FRIT_TRY(DeclareResults(entry, node));
  } else {
    for (const AttributeDef& declared : graph.ops().Find(draft.op)->attributes()) {
      if (declared.default_value) node.defaults.Set(declared.name, *declared.default_value);
    }
  }
  graphs_[&graph].nodes.push_back(std::move(node));
  return OkStatus();
}

// Exporters often declare extents wrongly, so only a compiler's are trusted. Each run is held to them.
Status Transcript::DeclareResults(const Entry& entry, const ImportedNode& node) {
  if (!declared_.contains(entry.scope)) declared_[entry.scope] = DeclaredFacts(entry.scope);
  const Span<const upb_StringView> names = Repeated(onnx_NodeProto_output, entry.proto);
  for (size_t i = 0; i < entry.results.size(); ++i) {
    if (entry.results[i] == nullptr) continue;
    Fact& fact = entry.results[i]->fact = declared_[entry.scope][std::string(View(names[i]))];
    if (fact.dtype == kUndefined) {
      return Unsupported("the model uses unsupported operators: ", node.qualified_op(), ". A plugin can take node '",
                         node.name, "' only if the model's value_info declares the type of '", View(names[i]), "'");
    }
    for (size_t axis = 0; fact.shape && axis < fact.shape->size(); ++axis) {
      Dim& extent = (*fact.shape)[axis];
      if (!extent.is_constant() || node.qualified_op() != kCompiledOp) extent = Dim::Unknown();
    }
  }
  return OkStatus();
}

ImportedGraph& Transcript::Close(Graph& graph, size_t captures) {
  ImportedGraph& imported = graphs_[&graph];
  const Span<Value* const> inputs = graph.inputs();
  imported.inputs = Of(inputs.first(inputs.size() - captures));
  imported.captures = Of(inputs.last(captures));
  imported.outputs = Of(graph.outputs());
  graph_twins_[&imported] = &graph;
  return imported;
}

ImportedValues Transcript::Of(Span<Value* const> values) {
  ImportedValues imported(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    ImportedValue*& known = by_twin_[values[i]];
    if (known == nullptr) twins_[known = &values_.emplace_back()] = values[i];
    imported[i] = known;
  }
  return imported;
}

}  // namespace frit
