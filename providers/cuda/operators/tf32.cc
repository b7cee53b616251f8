#include <algorithm>

#include "providers/cuda/operators/families.h"
#include "src/ops/op_def.h"

namespace frit::cuda {
namespace {

constexpr std::string_view kMark = "tf32";

bool HasTensorCoreForm(const Node& node) {
  constexpr std::string_view kOperators[] = {"MatMul",        "TransposedMatMul", "Linear",    "BlockQuantizedLinear",
                                             "Conv",          "ConvTranspose",    "Attention", "PackedAttention",
                                             "PagedAttention"};
  return std::ranges::count(kOperators, node.def().short_name()) > 0 && node.input(0)->dtype() == kFloat32;
}

}  // namespace

void MarkTf32(Graph& graph, const Provider* provider, const RewriteOptions& options, RewriteLog& log) {
  if (!options.allows_tf32) return;
  for (Node* node : graph.nodes()) {
    // Nodes that the earlier rewrites added are not placed yet.
    const bool is_here = node->provider == provider || node->provider == nullptr;
    if (!is_here || !HasTensorCoreForm(*node) || !options.allows_tf32(*node)) continue;
    node->attributes.Set(kMark, 1);
    log.Applied("use_tf32", *node);
  }
}

bool UsesTf32(const Node& node) { return node.attributes.Has(kMark); }

}  // namespace frit::cuda
