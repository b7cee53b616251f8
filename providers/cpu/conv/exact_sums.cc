#include "providers/cpu/conv/exact_sums.h"

#include <cmath>
#include <cstring>

#include "src/ops/vision/conv.h"

namespace frit::cpu {
namespace {

// The weights may be unaligned, as in a model's bytes.
bool AreWhole(const Tensor& weights) {
  for (int64_t i = 0; i < weights.count(); ++i) {
    float weight = 0;
    std::memcpy(&weight, weights.data<std::byte>() + i * sizeof(float), sizeof(float));
    if (weight != std::trunc(weight)) return false;
  }
  return true;
}

bool Counts(const Node& node) {
  const Tensor* weights = node.input(1)->constant();
  if (weights == nullptr || weights->dtype() != kFloat32 || weights->rank() < 3 || node.input(2) != nullptr)
    return false;
  // A single tap is always summed directly, so its weights need not be read.
  return ElementCount(Span<const int64_t>(weights->shape()).subspan(2)) > 1 && AreWhole(*weights);
}

}  // namespace

void KeepCountsExact(Graph& graph, const Provider* provider, RewriteLog& log) {
  for (Node* node : graph.nodes()) {
    if (node->provider != provider || !(node->is("Conv") || node->is("ConvTranspose"))) continue;
    if (node->attributes.Has(kExactSums) || !Counts(*node)) continue;
    node->attributes.Set(kExactSums, 1);
    log.Applied("keep_counts_exact", *node);
  }
}

}  // namespace frit::cpu
