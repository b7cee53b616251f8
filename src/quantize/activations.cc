#include "src/quantize/activations.h"

#include <algorithm>
#include <ranges>

namespace frit::quantize {
namespace {

// A kernel clips as it rounds, and the levels then cover only what is left.
const Value* AfterClipping(const Value* value) {
  const Node* reader = value->only_user();
  return reader != nullptr && (reader->is("Relu") || reader->is("Clip")) ? reader->output() : value;
}

}  // namespace

Activations::Activations(const Graph& graph, Span<const Site> sites) {
  HashSet<const Value*> operands;
  HashSet<const Node*> convs;
  for (const Site& site : sites) {
    if (site.method != Method::kStatic) continue;
    operands.insert(site.node->input(0));
    if (!site.node->is("Conv")) continue;
    convs.insert(site.node);
    conv_operands.insert(site.node->input(0));
  }

  const std::vector<Node*> nodes = graph.nodes();
  HashSet<const Value*> before_conv = conv_operands;
  const auto leads_to_conv = [&](const Node* node) {
    return std::ranges::any_of(node->outputs(), [&](const Value* result) { return before_conv.contains(result); });
  };
  for (const Node* node : std::views::reverse(nodes)) {
    if (leads_to_conv(node)) before_conv.insert(node->inputs().begin(), node->inputs().end());
    before_conv.erase(nullptr);
  }
  const auto is_rounded = [&](const Value* x) { return stored.contains(x) || conv_operands.contains(x); };
  for (const Node* node : nodes) {
    if (!leads_to_conv(node)) continue;
    const bool is_residual = node->is("Add") && std::ranges::all_of(node->inputs(), is_rounded);
    if (is_residual) stored.insert(node->inputs().begin(), node->inputs().end());
    if (is_residual || convs.contains(node)) stored.insert(AfterClipping(node->output()));
  }

  HashSet<const Value*> listed;
  for (const Node* node : nodes) {
    for (Value* input : node->inputs()) {
      if ((operands.contains(input) || stored.contains(input)) && listed.insert(input).second) values.push_back(input);
    }
  }
}

}  // namespace frit::quantize
