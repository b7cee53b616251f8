#include "src/generate/long_rope.h"

#include <algorithm>
#include <cstring>

#include "src/generate/network.h"
#include "src/graph/constants.h"
#include "src/ops/builder.h"

namespace frit::generate {
namespace {

// The number that `condition` says the total length exceeds.
std::optional<int64_t> ThresholdOf(const Value* condition, const Value* mask) {
  const Node* greater = condition->ProducedBy("Greater");
  if (greater == nullptr || mask == nullptr || !mask->has_shape() || mask->rank() != 2) return std::nullopt;
  const std::optional<Shape> threshold = IntsOf(greater->input(1));
  const bool is_total = greater->input(0)->fact.elements == Dims{mask->shape()[1]};
  return is_total && threshold && threshold->size() == 1 ? std::optional(threshold->front()) : std::nullopt;
}

const Tensor* TableOf(const Node& choice, std::string_view branch, size_t output) {
  const Tensor* table = choice.attributes.GetGraph(branch).outputs()[output]->constant();
  return table != nullptr && table->rank() == 2 && kFloatTypes.contains(table->dtype()) ? table : nullptr;
}

// Whether the positions, and nothing else, look up rows in the If's results.
bool IsLookedUpOnlyBy(const Node& choice, const Value* positions) {
  const auto is_lookup = [&](const Use& use) {
    const Node& node = *use.node;
    return node.is("Gather") && node.attributes.GetInt("axis") == 0 && node.input(0)->producer() == &choice &&
           node.input(1) == positions;
  };
  return std::ranges::all_of(positions->uses(), is_lookup) &&
         std::ranges::all_of(choice.outputs(), [&](const Value* table) {
           return table != nullptr && std::ranges::all_of(table->uses(), is_lookup);
         });
}

// Undefined unless the short table has a row for each position up to the threshold, and the two fit together.
Tensor Joined(const Tensor* short_table, const Tensor* long_table, int64_t threshold) {
  if (short_table == nullptr || long_table == nullptr || short_table->dtype() != long_table->dtype() ||
      short_table->shape()[1] != long_table->shape()[1] || threshold < 1 || short_table->shape()[0] < threshold) {
    return {};
  }
  StatusOr<Tensor> joined =
      Tensor::Allocate(long_table->dtype(), {threshold + long_table->shape()[0], long_table->shape()[1]});
  if (!joined.ok()) return {};
  const size_t short_bytes = joined->bytes() - long_table->bytes();
  std::memcpy(joined->mutable_data(), short_table->data(), short_bytes);
  std::memcpy(joined->mutable_data<std::byte>() + short_bytes, long_table->data(), long_table->bytes());
  return *std::move(joined);
}

}  // namespace

std::optional<LongRope> JoinRotaryTables(Graph& graph, const Signature& signature) {
  const Value* positions = FindInput(graph, signature.positions);
  if (positions == nullptr || positions->uses().empty() || !positions->uses()[0].node->is("Gather"))
    return std::nullopt;
  Node* choice = positions->uses()[0].node->input(0)->ProducedBy("If");
  if (choice == nullptr || !IsLookedUpOnlyBy(*choice, positions)) return std::nullopt;
  const std::optional<int64_t> threshold = ThresholdOf(choice->input(0), FindInput(graph, signature.mask));
  if (!threshold) return std::nullopt;
  Values tables;
  for (size_t i = 0; i < choice->outputs().size(); ++i) {
    Tensor joined = Joined(TableOf(*choice, "else_branch", i), TableOf(*choice, "then_branch", i), *threshold);
    if (!joined.defined()) return std::nullopt;
    tables.push_back(graph.AddConstant(std::move(joined)));
  }
  Replace(graph, choice, tables);
  return LongRope{*threshold};
}

}  // namespace frit::generate
