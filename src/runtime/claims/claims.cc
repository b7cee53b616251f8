#include "src/runtime/claims/claims.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/onnx/custom_nodes.h"
#include "src/ops/builder.h"
#include "src/ops/opaque.h"
#include "src/provider/region.h"
#include "src/runtime/claims/node_order.h"
#include "src/runtime/claims/offer.h"
#include "src/runtime/claims/parts.h"

namespace frit {
namespace {

const OpDef& CompiledOp() {
  static OpRegistry ops;
  static const OpDef& def = DefineOpaque(ops, "com.microsoft.EPContext");
  return def;
}

bool AreTensors(const ImportedValues& values) {
  return std::ranges::all_of(values, [](const ImportedValue* value) { return value == nullptr || value->is_tensor(); });
}

// Drops the claims that cannot stand. A group that goes is left empty, so that the others keep their numbers.
void Settle(const ImportedGraph& graph, Claims& claims) {
  std::vector<bool> taken(graph.nodes.size());
  for (size_t node = 0; node < taken.size(); ++node) taken[node] = !graph.nodes[node].taken_by.empty();
  const Excerpts excerpts(graph);
  for (std::vector<size_t>& group : claims.groups) {
    std::ranges::sort(group);
    group.erase(std::ranges::unique(group).begin(), group.end());
    const ImportedGraph region = excerpts.Of(group);
    const bool is_free = std::ranges::none_of(group, [&](size_t node) -> bool { return taken[node]; });
    if (!is_free || !AreTensors(region.inputs) || !AreTensors(region.outputs)) group.clear();
    for (const size_t node : group) taken[node] = true;
  }
  std::erase_if(claims.singles, [&](size_t node) -> bool { return taken[node]; });
}

// One round of offers, for one model.
class Auction {
 public:
  Auction(Transcript& transcript, const Providers& providers) : transcript_(transcript), providers_(providers) {}

  Status Run(Graph& graph, ThreadPool& pool) {
    for (const auto& provider : providers_) {
      FRIT_ASSIGN(claimants_.emplace_back(), provider->OpenClaimant(transcript_.model));
      if (claimants_.back() != nullptr) names_.push_back(provider->name());
    }
    FRIT_TRY(PrepareOffer(transcript_, transcript_.Of(graph), {providers_.back()}, pool));
    FRIT_TRY(Offer(transcript_.Of(graph), true));
    if (!unknown_.empty()) return RefuseOperators(unknown_, absl::StrJoin(names_, " and "));
    if (!is_saving() || region_count_ > 0) return OkStatus();
    return Unsupported(absl::StrJoin(names_, " and "), " compiled no part of the model into an EPContext node");
  }

 private:
  bool is_saving() const { return !transcript_.model.compiled_path.empty(); }

  // The node of Frit's that gives its first result; null if there is none.
  const Node* TwinOf(const ImportedNode& node) {
    const auto result = std::ranges::find_if(node.outputs, [](const ImportedValue* value) { return value != nullptr; });
    return result != node.outputs.end() ? transcript_.TwinOf(*result)->producer() : nullptr;
  }

  Status Offer(ImportedGraph& graph, bool is_for_sale) {
    for (size_t i = 0; is_for_sale && i + 1 < providers_.size(); ++i) {
      const Provider& provider = *providers_[i];
      if (claimants_[i] != nullptr) {
        FRIT_TRY(Annotate(OfferTo(provider, *claimants_[i], graph), provider.name()));
        continue;
      }
      // One that places its nodes later keeps its rank all the same.
      for (ImportedNode& node : graph.nodes) {
        const Node* twin = TwinOf(node);
        if (node.taken_by.empty() && twin != nullptr && provider.Supports(*twin)) node.taken_by = provider.name();
      }
    }
    Graph& own = transcript_.TwinOf(graph);
    for (Node* node : own.nodes()) own.EraseIfDead(node);
    for (const ImportedNode& node : graph.nodes) {
      const Node* twin = TwinOf(node);
      if (twin != nullptr && !twin->erased() && &twin->def() == &UnknownOp()) unknown_.insert(node.qualified_op());
      // The decoder of a search is no control flow: Frit rewrites it, and has to see inside.
      for (const auto& [name, body] : node.bodies) FRIT_TRY(Offer(*body, is_for_sale && node.domain.empty()));
    }
    RestoreOrder(own);
    own.ReleaseUnusedConstants();
    return OkStatus();
  }

  Status OfferTo(const Provider& provider, Claimant& claimant, ImportedGraph& graph) {
    FRIT_ASSIGN(Claims claims, claimant.Choose(graph));
    if (is_saving()) claims.singles.clear();
    Settle(graph, claims);
    if (!claims.singles.empty()) FRIT_TRY(KeepShapeArithmetic(graph, claims));
    FRIT_ASSIGN(std::vector<Part> parts, ArrangeParts(graph, claims));

    const Excerpts excerpts(graph);
    std::vector<Region> regions;
    for (Part& part : parts) {
      if (!part.is_claimed) continue;
      Region region = {StrCat(provider.name(), "_", named_count_++), excerpts.Of(part.nodes), part.group};
      part.is_claimed = !region.graph.outputs.empty();
      if (part.is_claimed) regions.push_back(std::move(region));
    }
    if (regions.empty()) return OkStatus();
    FRIT_ASSIGN(std::vector<CompiledRegion> compiled, claimant.Compile(regions));

    // The next provider sees each region as one node.
    std::vector<ImportedNode> nodes;
    size_t next = 0;
    for (const Part& part : parts) {
      const size_t index = part.is_claimed ? next++ : 0;
      if (!part.is_claimed || (is_saving() && !compiled[index].saved)) {
        for (const size_t node : part.nodes) nodes.push_back(std::move(graph.nodes[node]));
        continue;
      }
      FRIT_ASSIGN(nodes.emplace_back(),
                  Replace(transcript_.TwinOf(graph), regions[index], provider, std::move(compiled[index])));
    }
    graph.nodes = std::move(nodes);
    return OkStatus();
  }

  // Takes back the nodes whose results follow from the shapes of the graph's inputs. Plans compute those for free, and
  // each would otherwise cut a region in two, between the Shape that it reads and the Reshape that reads it.
  Status KeepShapeArithmetic(ImportedGraph& graph, Claims& claims) {
    Graph& own = transcript_.TwinOf(graph);
    const Dims symbols = own.InputSymbols();
    const auto is_known = [&](const Dim& dim) { return dim.DependsOnlyOn(symbols); };
    std::vector<bool> is_grouped(graph.nodes.size());
    for (const std::vector<size_t>& group : claims.groups) {
      for (const size_t node : group) is_grouped[node] = true;
    }
    Builder builder(own);
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      ImportedNode& node = graph.nodes[position];
      if (is_grouped[position] || !node.taken_by.empty() || node.outputs.size() != 1 || !node.bodies.empty()) continue;
      const Fact& fact = node.outputs[0]->fact;
      if (!fact.elements || !fact.shape || fact.shape->size() > 1 || !std::ranges::all_of(*fact.elements, is_known))
        continue;
      builder.set_name(node.name);
      Value* sizes =
          fact.shape->empty() ? builder.DimScalar(fact.elements->front()) : builder.DimsVector(*fact.elements);
      Retwin(own, node.outputs[0], builder.Cast(sizes, fact.dtype));
      node.inputs.clear();
      node.taken_by = "Frit";
    }
    std::erase_if(claims.singles, [&](size_t node) { return !graph.nodes[node].taken_by.empty(); });
    return builder.status();
  }

  StatusOr<ImportedNode> Replace(Graph& own, const Region& region, const Provider& provider, CompiledRegion compiled) {
    ImportedNode node =
        is_saving() ? *compiled.saved : ImportedNode{.inputs = region.graph.inputs, .outputs = region.graph.outputs};
    node.id = region.graph.nodes[0].id;
    node.taken_by = provider.name();
    Attributes attributes = std::exchange(node.attributes, {});
    if (is_saving()) {
      Shape types;
      for (const ImportedValue* output : node.outputs) types.push_back(static_cast<int64_t>(output->fact.dtype));
      attributes.Set(kDeclaredTypes, types);
    } else {
      node.name = region.name;
      const auto body = std::make_shared<RegionBody>(own.ops(), region.graph, provider, std::move(compiled));
      attributes.Set("body", std::shared_ptr<Graph>(body));
    }

    Values inputs;
    for (const ImportedValue* input : node.inputs) {
      inputs.push_back(input->is_constant() ? own.AddConstant(input->fact.contents, input->name)
                                            : transcript_.TwinOf(input));
    }
    Builder builder(own);
    builder.set_name(node.name);
    const Values results = builder.MultiOp(is_saving() ? CompiledOp() : RegionOp(), inputs,
                                           static_cast<int>(node.outputs.size()), std::move(attributes));
    FRIT_TRY(builder.status());
    for (size_t i = 0; i < results.size(); ++i) {
      results[i]->fact = Fact::OfTensor(node.outputs[i]->fact.dtype, node.outputs[i]->fact.shape);
      Retwin(own, node.outputs[i], results[i]);
    }
    ++region_count_;
    return node;
  }

  void Retwin(Graph& own, const ImportedValue* value, Value* twin) {
    twin->name = value->name;
    own.ReplaceUses(std::exchange(transcript_.TwinOf(value), twin), twin);
  }

  Transcript& transcript_;
  const Providers& providers_;
  std::vector<std::shared_ptr<Claimant>> claimants_;  // By provider; null for one that claims nothing.
  std::vector<std::string_view> names_;
  std::set<std::string> unknown_;
  size_t named_count_ = 0;
  size_t region_count_ = 0;
};

}  // namespace

Status ClaimRegions(Model& model, const Providers& providers, ThreadPool& pool) {
  // It holds weights, and is out of date from here on.
  const std::shared_ptr<Transcript> transcript = std::move(model.transcript);
  return Auction(*transcript, providers).Run(*model.graph, pool);
}

Status PrecompileRegions(Model& model, const Providers& providers, ThreadPool& pool, const std::string& path) {
  model.transcript->model.compiled_path = path;
  return ClaimRegions(model, providers, pool);
}

}  // namespace frit
