// In a body, moves an update of a tensor or a sequence behind the other readers of the old value. It is then the last
// to hold that value, and can change it in place.

#include <algorithm>
#include <map>
#include <ranges>

#include "src/passes/passes.h"
#include "src/passes/rewrite.h"

namespace frit::passes {

Status DelayUpdates(Graph& graph, const PassContext& context) {
  constexpr std::string_view kRule = "delay_updates";
  if (!graph.is_body) return OkStatus();
  const std::vector<Node*> nodes = graph.nodes();
  std::map<const Node*, size_t> positions = {{graph.return_node(), nodes.size()}};
  for (size_t i = 0; i < nodes.size(); ++i) positions[nodes[i]] = i;
  const auto position_of = [&](const Use& use) { return positions.at(use.node); };

  for (Node* update : std::views::reverse(nodes)) {
    const bool updates =
        update->def().is(Trait::kUpdate) || update->is("SequenceInsert") || update->is("SequenceErase");
    if (!updates || update->output()->uses().empty()) continue;
    const Use last = std::ranges::max(update->input(0)->uses(), {}, position_of);
    const Use first = std::ranges::min(update->output()->uses(), {}, position_of);
    if (position_of(last) <= positions.at(update) || position_of(last) >= position_of(first)) continue;
    Builder builder(graph, last.node->next(), kRule);
    const Values results = Rebuild(builder, *update, update->inputs());
    FRIT_TRY(builder.status());
    positions[results[0]->producer()] = position_of(last);
    context.log.Applied(kRule, *update);
    Replace(graph, update, results);
  }
  return OkStatus();
}

}  // namespace frit::passes
