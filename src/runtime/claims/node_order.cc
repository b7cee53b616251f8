#include "src/runtime/claims/node_order.h"

#include "src/base/hash_map.h"

namespace frit {
namespace {

const Node* MoveToEnd(Graph& graph, Node* node) {
  Node* copy = graph.AddNode(node->op(), node->def(), node->inputs(), graph.return_node());
  copy->name = node->name;
  copy->attributes = std::move(node->attributes);
  copy->origin = node->origin;
  for (size_t i = 0; i < node->outputs().size(); ++i) {
    Value* result = graph.AddResult(copy);
    if (Value* old = node->output(i)) {
      result->name = old->name;
      result->fact = old->fact;
      graph.ReplaceUses(old, result);
    } else {
      Graph::DropResult(copy, i);
    }
  }
  graph.EraseIfDead(node);
  return copy;
}

}  // namespace

void RestoreOrder(Graph& graph) {
  for (Node* node : graph.nodes()) graph.EraseIfDead(node);
  HashSet<const Node*> placed = {nullptr};
  for (Node* root : graph.nodes()) {
    for (std::vector<Node*> pending = {root}; !pending.empty();) {
      Node* node = pending.back();
      const size_t depth = pending.size();
      for (const Value* input : node->inputs()) {
        if (input != nullptr && !placed.contains(input->producer())) pending.push_back(input->producer());
      }
      if (pending.size() > depth) continue;
      if (!node->erased()) placed.insert(MoveToEnd(graph, node));
      pending.pop_back();
    }
  }
}

}  // namespace frit
