#include "providers/cuda/operators/families.h"
#include "src/ops/op_def.h"

namespace frit::cuda {
namespace {

constexpr std::string_view kMark = "max_autotune";

}  // namespace

void MarkMaxAutotune(Graph& graph, const Provider* provider, const RewriteOptions& options) {
  if (!options.max_autotune) return;
  for (Node* node : graph.nodes()) {
    const std::string_view op = node->def().short_name();
    // Nodes that the earlier rewrites added are not placed yet.
    const bool is_here = node->provider == provider || node->provider == nullptr;
    if (is_here && (op == "Conv" || op == "ConvTranspose" || op == "Attention")) node->attributes.Set(kMark, 1);
  }
}

bool UsesMaxAutotune(const Node& node) { return node.attributes.Has(kMark); }

}  // namespace frit::cuda
