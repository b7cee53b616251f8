#include "src/quantize/sites.h"

#include <algorithm>

#include "src/ops/op_def.h"

namespace frit::quantize {
namespace {

// A smaller table holds biases or flags, where there is little to save and every error shows.
constexpr int64_t kLeastTableWidth = 16, kLeastTableSize = 1024;
// A longer sum of products of bytes could overflow int32.
constexpr int64_t kMaxDepth = 1 << 16;

// As the sines and cosines of a rotary embedding do, which are looked up by position.
bool ScalesActivations(const Value* rows, int depth) {
  return std::ranges::any_of(rows->uses(), [&](const Use& use) {
    const Node& reader = *use.node;
    if (reader.is_return()) return false;
    if (reader.is("Mul")) {
      const Value* other = reader.input(1 - use.index);
      return other->constant() == nullptr && other->has_shape() && other->rank() > 3;
    }
    return reader.def().short_name() == "RotaryEmbedding" ||
           (depth > 0 && (reader.def().is(Trait::kView) || reader.is("Cast")) &&
            ScalesActivations(reader.output(), depth - 1));
  });
}

// Empty unless the node is of a kind that has a weight.
std::optional<int> ChannelAxis(const Node& node, const Tensor& weight) {
  if (node.is("Conv")) return 0;
  if (weight.rank() != 2) return std::nullopt;
  if (node.is("MatMul")) return 1;
  if (node.is("Gemm")) return node.attributes.GetBool("transB") ? 0 : 1;
  const bool is_embedding = node.attributes.GetInt("axis") % 2 == 0 && weight.shape()[1] >= kLeastTableWidth &&
                            weight.count() >= kLeastTableSize && !ScalesActivations(node.output(), 3);
  return is_embedding ? std::optional(0) : std::nullopt;
}

bool IsSelected(const Node& node, const Settings& settings) {
  return (settings.operators.empty() || settings.operators.contains(node.op())) &&
         (settings.nodes.empty() || settings.nodes.contains(node.name)) && !settings.exclude.contains(node.name) &&
         !settings.exclude.contains(node.op());
}

std::optional<Site> AsSite(Graph& graph, Node& node, const Settings& settings) {
  if (!node.is("MatMul") && !node.is("Gemm") && !node.is("Conv") && !node.is("Gather")) return std::nullopt;
  Site site = {.graph = &graph, .node = &node, .method = settings.method};
  const Tensor* weight = node.input(site.weight_index())->constant();
  if (weight == nullptr || weight->count() == 0 || !(kFloat32 | kFloat16).contains(weight->dtype()))
    return std::nullopt;
  const std::optional<int> axis = ChannelAxis(node, *weight);
  if (!axis || !IsSelected(node, settings)) return std::nullopt;
  site.weight = *weight;
  site.channel_axis = *axis;

  const int64_t depth = weight->count() / weight->shape()[*axis];
  if (site.method == Method::kBlocks) {
    if (node.is("Conv")) return std::nullopt;
    if (site.is_lookup() && depth % settings.block_size != 0) site.method = Method::kDynamic;
  } else if (site.is_lookup() || graph.is_body || weight->dtype() != kFloat32) {
    site.method = Method::kDynamic;
  }
  if (site.method != Method::kBlocks && !site.is_lookup() && depth > kMaxDepth) return std::nullopt;
  return site;
}

void CollectSites(Graph& graph, const Settings& settings, std::vector<Site>& sites) {
  for (Node* node : graph.nodes()) {
    for (Graph* body : Subgraphs(*node)) CollectSites(*body, settings, sites);
    if (std::optional<Site> site = AsSite(graph, *node, settings)) sites.push_back(*std::move(site));
  }
}

void EraseMatched(const Graph& graph, Names& names) {
  for (const Node* node : graph.nodes()) {
    for (const Graph* body : Subgraphs(*node)) EraseMatched(*body, names);
    names.erase(node->name);
    names.erase(std::string(node->op()));
  }
}

}  // namespace

std::vector<Site> FindSites(Graph& graph, const Settings& settings) {
  std::vector<Site> sites;
  CollectSites(graph, settings, sites);
  return sites;
}

Names UnmatchedNames(const Graph& graph, const Settings& settings) {
  Names names = settings.exclude;
  names.insert(settings.nodes.begin(), settings.nodes.end());
  EraseMatched(graph, names);
  return names;
}

std::vector<double> InputGains(const Site& site) {
  const Node* source = site.is_lookup() ? nullptr : site.node->input(0)->producer();
  while (source != nullptr && (source->is("Cast") || source->is("Reshape"))) source = source->input(0)->producer();
  if (source == nullptr || !(source->is("Mul") || source->op().ends_with("Normalization"))) return {};
  const Shape features = {site.weight.shape()[1 - site.channel_axis]};
  for (const Value* input : source->inputs()) {
    const Tensor* gains = input != nullptr ? input->constant() : nullptr;
    if (gains != nullptr && gains->shape() == features) return gains->ToDoubles();
  }
  return {};
}

}  // namespace frit::quantize
