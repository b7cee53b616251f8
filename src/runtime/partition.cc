#include "src/runtime/partition.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "src/ops/builder.h"
#include "src/ops/deferred.h"
#include "src/ops/inline.h"
#include "src/runtime/islands.h"
#include "src/runtime/plan_time.h"
#include "src/runtime/residence.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

// The nodes between `after` and `before`.
std::vector<Node*> NodesBetween(const Node* after, const Node* before) {
  std::vector<Node*> nodes;
  for (Node* node = after->next(); node != before; node = node->next()) nodes.push_back(node);
  return nodes;
}

// Whether the provider can run all that the node decomposes into. The trial is made on a copy of the node.
bool SupportsDecomposition(const Provider& provider, const Node& node) {
  if (node.def().decomposition() == nullptr) return false;
  Graph trial(node.graph().ops());
  Node* copy = Isolate(node, trial);
  if (copy == nullptr || !BuildDecomposition(trial, copy).ok()) return false;
  const PlanTimeNodes plan_time(trial);
  return std::ranges::all_of(NodesBetween(trial.return_node(), copy), [&](const Node* part) {
    return RunsInRuntime(*part) || plan_time.contains(*part) || provider.Supports(*part) ||
           SupportsDecomposition(provider, *part);
  });
}

StatusOr<Values> DecomposeOrDefer(Graph& graph, Node* node) {
  const Node* previous = node->previous();
  StatusOr<Values> results = BuildDecomposition(graph, node);
  if (results.ok() || !NeedsMoreShapes(*node, results.status())) return results;
  for (Node* part : NodesBetween(previous, node)) graph.EraseIfDead(part);
  Builder builder(graph, node, node->op());
  results = Defer(builder, *node);
  FRIT_TRY(builder.status());
  return results;
}

// Decomposes the nodes that a provider can run only that way, so that placement has no choice left to make.
Status DecomposeForProviders(Graph& graph, const Providers& providers) {
  std::vector<Node*> pending = graph.nodes();
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node->erased() || node->def().decomposition() == nullptr) continue;
    const auto first = std::ranges::find_if(providers, [&](const auto& provider) {
      return provider->Supports(*node) || SupportsDecomposition(*provider, *node);
    });
    if (first != providers.end() && (*first)->Supports(*node)) continue;
    const Node* previous = node->previous();
    FRIT_ASSIGN(const Values results, DecomposeOrDefer(graph, node));
    std::ranges::copy(NodesBetween(previous, node), std::back_inserter(pending));
    Replace(graph, node, results);
  }
  return OkStatus();
}

bool StaysOnHost(const Node& node, const PlanTimeNodes& plan_time) {
  return plan_time.contains(node) || node.def().is(Trait::kSelfSized);
}

Status Place(Graph& graph, const Providers& providers) {
  const PlanTimeNodes plan_time(graph);
  std::set<std::string> missing;
  for (Node* node : graph.nodes()) {
    for (const auto& provider : providers) {
      if (provider->has_own_memory() && StaysOnHost(*node, plan_time)) continue;
      if (RunsInRuntime(*node) ? provider == providers.back() : provider->Supports(*node)) {
        node->provider = provider.get();
        break;
      }
    }
    // A view follows its operand, so that a provider's region is not cut in two by a Reshape.
    if (node->def().is(Trait::kView) && node->input(0)->producer() != nullptr)
      node->provider = node->input(0)->producer()->provider;
    if (node->provider == nullptr && !RunsInRuntime(*node))
      missing.insert(StrCat(node->op(), " on ", KernelType(*node)));
  }
  if (missing.empty()) return OkStatus();
  return Unsupported("the model uses unsupported operators: ", absl::StrJoin(missing, ", "),
                     ". Cast their inputs to a type that docs/operators.md lists for them, and export it again");
}

Status ForbidFallback(const Graph& graph, const Providers& providers) {
  const PlanTimeNodes plan_time(graph);
  std::set<std::string_view> operators;
  const Node* first = nullptr;
  for (const Node* node : graph.nodes()) {
    if (node->def().is(Trait::kView) || plan_time.contains(*node) || HasBodies(*node)) continue;
    if (node->provider != providers.back().get()) continue;
    if (node->is("frit.Elementwise")) {
      operators.insert(node->absorbed.begin(), node->absorbed.end());
    } else {
      operators.insert(node->def().short_name());
    }
    if (first == nullptr) first = node;
  }
  if (first == nullptr) return OkStatus();
  return Unsupported("falling back to the CPU is forbidden, but ", providers.front()->name(), " cannot run ",
                     absl::StrJoin(operators, ", "), " as the model has them; the first is ", first->Describe());
}

class CopyInserter {
 public:
  CopyInserter(Graph& graph, const Provider* host) : graph_(graph), host_(host), first_(graph.return_node()->next()) {}

  // `output_devices` has an entry for each of the graph's outputs.
  Status Run(Span<const Provider* const> output_devices) {
    for (Node* node : graph_.nodes()) {
      if (node->def().is(Trait::kShapeOnly)) continue;
      if (node->def().is(Trait::kView))
        node->provider = node->input(0)->device != nullptr ? node->input(0)->device : host_;
      for (size_t i = 0; i < node->inputs().size(); ++i) FRIT_TRY(Deliver(node, i, ReadingDevice(*node, i)));
      if (HasBodies(*node)) {
        for (Graph* body : Subgraphs(*node)) FRIT_TRY(CopyInserter(*body, host_).Run(OutputDevices(*node, *body)));
        continue;
      }
      for (Value* output : node->outputs()) {
        if (output != nullptr) output->device = node->provider->has_own_memory() ? node->provider : nullptr;
      }
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) FRIT_TRY(Deliver(graph_.return_node(), i, output_devices[i]));
    return OkStatus();
  }

 private:
  // Constants need no node: they are moved once, when the kernels are compiled.
  Status Deliver(Node* reader, size_t index, const Provider* device) {
    Value* value = reader->input(index);
    if (value == nullptr || value->constant() != nullptr || value->device == device) return OkStatus();
    // Inputs are copied first, so that a device's work is one unbroken list.
    Builder builder(graph_, value->producer() == nullptr ? first_ : reader);
    if (value->device != nullptr) value = Copy(builder, value, nullptr);
    if (device != nullptr) value = Copy(builder, value, device);
    graph_.SetInput(reader, index, value);
    return builder.status();
  }

  Value* Copy(Builder& builder, Value* source, const Provider* device) {
    Value*& copy = copies_[{source, device}];
    if (copy != nullptr) return copy;
    builder.set_name(source->name);
    copy = builder.Op(device == nullptr ? "frit.CopyToHost" : "frit.CopyToDevice", {source});
    copy->device = device;
    if (Node* node = copy->producer()) node->provider = device == nullptr ? source->device : device;
    return copy;
  }

  Graph& graph_;
  const Provider* host_;
  Node* first_;
  std::map<std::pair<const Value*, const Provider*>, Value*> copies_;
};

// Gives each node its provider, in the bodies too.
Status Assign(Graph& graph, const CompileContext& context) {
  FRIT_TRY(DecomposeForProviders(graph, context.providers));
  FRIT_TRY(Place(graph, context.providers));
  if (context.strict && context.providers.size() > 1) FRIT_TRY(ForbidFallback(graph, context.providers));
  const Provider* host = context.providers.back().get();
  const bool drops_islands = !context.strict && !context.rewrites.disabled.contains("drop_islands");
  for (const auto& provider : context.providers) {
    if (drops_islands && provider->round_trip_cost() > 0) DropIslands(graph, *provider, *host, context.log);
    FRIT_TRY(provider->Rewrite(graph, context.rewrites, context.log));
    const PlanTimeNodes plan_time(graph);
    for (Node* node : graph.nodes()) {
      if (node->provider == nullptr) node->provider = StaysOnHost(*node, plan_time) ? host : provider.get();
    }
  }
  for (const Node* node : graph.nodes()) {
    if (!HasBodies(*node)) continue;
    for (const auto& [name, attribute] : node->attributes.entries()) {
      if (attribute.type() != AttributeType::kGraph) continue;
      FRIT_TRY(Annotate(Annotate(Assign(node->attributes.GetGraph(name), context), name), node->Describe()));
    }
    ChooseResidence(*node);
  }
  return OkStatus();
}

}  // namespace

Status Partition(Graph& graph, const CompileContext& context) {
  FRIT_TRY(Assign(graph, context));
  return CopyInserter(graph, context.providers.back().get()).Run(std::vector<const Provider*>(graph.outputs().size()));
}

}  // namespace frit
