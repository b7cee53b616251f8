// The beams of a prompt attend to the same keys of the encoder. As the queries of one attention they read those once,
// and need no copy each.

#include <algorithm>
#include <set>

#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/ops/attention.h"
#include "src/ops/builder.h"

namespace frit::generate {
namespace {

// Whether the node is an attention to the context in which a query's place does not matter.
bool IsCrossAttention(const Node& node, const std::set<Value*>& context, const Dim& rows) {
  if (!node.is("frit.Attention") || node.input(kBand) != nullptr || !node.attributes.GetBool("merge_heads"))
    return false;
  const auto is_per_key = [&](Value* x) {
    return x == nullptr || (x->has_shape() && x->shape()[2] == 1 && (context.contains(x) || x->shape()[0] == 1));
  };
  Value* query = node.input(kQuery);
  return node.output()->has_shape() && query->has_shape() && query->rank() == 3 && query->shape()[0] == rows &&
         query->shape()[2].is_constant() && !context.contains(query) && context.contains(node.input(kKey)) &&
         context.contains(node.input(kValue)) && is_per_key(node.input(kMask)) && is_per_key(node.input(kBias));
}

Status StackQueries(Graph& graph, Node* attention, const Dim& groups) {
  Builder b(graph, attention, "group_context");
  Values inputs = attention->inputs();
  Value* query = inputs[kQuery];
  inputs[kQuery] = b.Op("Reshape", {query, b.DimsVector({groups, -1, query->shape()[2]})});
  Value* stacked = b.MultiOp(attention->def(), inputs, 1, attention->attributes)[0];
  Value* output = b.Op("Reshape", {stacked, b.DimsVector({query->shape()[0], -1, attention->output()->shape()[2]})});
  FRIT_TRY(b.status());
  Replace(graph, attention, {output});
  return OkStatus();
}

}  // namespace

StatusOr<bool> GroupContext(Graph& graph, const Signature& signature, Span<const std::string> context) {
  const Value* tokens = FindInput(graph, signature.tokens);
  if (context.empty() || !tokens->has_shape() || tokens->rank() != 2 || !tokens->shape()[0].is_symbol()) return false;
  const Dim rows = tokens->shape()[0];
  std::set<Value*> inputs;
  for (const std::string& name : context) {
    Value* input = FindInput(graph, name);
    if (input->has_shape() && input->rank() > 0 && input->shape()[0] == rows) {
      inputs.insert(input);
    } else if (!input->has_shape() || !ToShape(input->shape())) {
      return false;
    }
  }
  std::set<const Node*> readers;
  for (const Value* input : inputs) {
    for (const Use& use : input->uses()) readers.insert(use.node);
  }
  if (!std::ranges::all_of(readers, [&](const Node* node) { return IsCrossAttention(*node, inputs, rows); }))
    return false;

  const Dim groups = Dim::Symbol("groups");
  for (Value* input : inputs) (*input->fact.shape)[0] = groups;
  for (Node* node : graph.nodes()) {
    if (readers.contains(node)) FRIT_TRY(StackQueries(graph, node, groups));
  }
  return true;
}

}  // namespace frit::generate
