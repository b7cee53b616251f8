#include "src/runtime/claims/offer.h"

#include <algorithm>
#include <ranges>

#include "src/ops/builder.h"
#include "src/ops/inline.h"
#include "src/ops/shape_context.h"
#include "src/runtime/evaluator.h"

namespace frit {
namespace {

// Empty unless the shape rule knows every element.
std::vector<Datum> KnownResults(const Node& node) {
  std::vector<Datum> results;
  for (const Value* output : node.outputs()) {
    if (output == nullptr || !output->fact.elements || !output->has_shape()) return {};
    const std::optional<Shape> shape = ToShape(output->shape()), elements = ToShape(*output->fact.elements);
    if (!shape || !elements) return {};
    StatusOr<Tensor> tensor = Tensor::Of<int64_t>(*shape, *elements).To(output->dtype());
    if (!tensor.ok()) return {};
    results.emplace_back(*std::move(tensor));
  }
  return results;
}

// A quantised weight stays as it is, as that is how a compiler knows that it may compute with integers.
bool IsFoldable(const Node& node) {
  if (node.def().is(Trait::kRandom) || node.op().ends_with("DequantizeLinear") || !Subgraphs(node).empty())
    return false;
  return std::ranges::all_of(node.inputs(), [](const Value* x) { return x == nullptr || x->constant() != nullptr; });
}

// An operator that is only a decomposition has no shape rule, and would leave all that follows it without a rank.
Status InferThroughParts(Node& node) {
  FRIT_TRY(Infer(node));
  if (node.def().shape_rule() || node.def().decomposition() == nullptr) return OkStatus();
  Graph trial(node.graph().ops());
  Node* copy = Isolate(node, trial);
  const Values results = copy != nullptr ? BuildDecomposition(trial, copy).value_or(Values()) : Values();
  if (results.empty()) return OkStatus();
  for (Node* part : trial.nodes()) {
    if (part != copy) FRIT_TRY(InferThroughParts(*part));
  }
  for (size_t i = 0; i < std::min(results.size(), node.outputs().size()); ++i) {
    if (node.output(i) != nullptr && results[i] != nullptr) node.output(i)->fact.shape = results[i]->fact.shape;
  }
  return OkStatus();
}

Status FoldConstants(Graph& graph, const Providers& host, ThreadPool& pool) {
  Evaluator evaluate(graph, host, pool);
  for (Node* node : graph.nodes()) {
    if (&node->def() == &UnknownOp()) continue;
    FRIT_TRY(Annotate(InferThroughParts(*node), node->Describe()));
    std::vector<Datum> results = KnownResults(*node);
    if (results.empty() && IsFoldable(*node)) results = evaluate(*node).value_or(std::vector<Datum>());
    for (size_t i = 0; i < results.size(); ++i) {
      Value* output = node->output(i);
      if (output == nullptr || results[i].kind() != Kind::kTensor || output->fact.optional) continue;
      output->fact = Fact::OfConstant(results[i].tensor());
      graph.ReplaceUses(output, graph.AddConstant(results[i].tensor(), output->name));
    }
  }
  return OkStatus();
}

void DropNeedlessNodes(Transcript& transcript, ImportedGraph& graph) {
  HashSet<const ImportedValue*> read(graph.outputs.begin(), graph.outputs.end());
  const auto is_needed = [&](const ImportedValue* value) {
    return read.contains(value) && transcript.TwinOf(value)->constant() == nullptr;
  };
  std::vector<ImportedNode> kept;
  for (ImportedNode& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (const ImportedValue* operand : node.operands()) read.insert(operand);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

void DescribeValues(Transcript& transcript, const ImportedGraph& graph) {
  HashSet<std::string> names;
  for (const ImportedValue* capture : graph.captures) names.insert(capture->name);
  const auto describe = [&](const ImportedValues& values, bool are_results) {
    for (ImportedValue* value : values) {
      if (value == nullptr || !value->name.empty()) continue;
      Value* twin = transcript.TwinOf(value);
      while (twin->name.empty() || !names.insert(twin->name).second) absl::StrAppend(&twin->name, "_", twin->id());
      *value = {twin->name, twin->fact};
      if (are_results) value->fact.contents = Tensor();
    }
  };
  describe(graph.inputs, false);
  for (const ImportedNode& node : graph.nodes) {
    describe(node.operands(), false);
    describe(node.outputs, true);
  }
  describe(graph.outputs, false);
}

}  // namespace

Status PrepareOffer(Transcript& transcript, ImportedGraph& graph, const Providers& host, ThreadPool& pool) {
  FRIT_TRY(FoldConstants(transcript.TwinOf(graph), host, pool));
  DropNeedlessNodes(transcript, graph);
  DescribeValues(transcript, graph);
  for (const ImportedNode& node : graph.nodes) {
    for (const auto& [name, body] : node.bodies) {
      for (size_t i = 0; i < node.captures.size(); ++i)
        *body->captures[i] = {node.captures[i]->name, transcript.TwinOf(body->captures[i])->fact};
      FRIT_TRY(PrepareOffer(transcript, *body, host, pool));
    }
  }
  return OkStatus();
}

}  // namespace frit
