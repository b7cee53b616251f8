#pragma once

#include <vector>

#include "src/graph/graph.h"
#include "src/quantize/settings.h"

namespace frit::quantize {

// A node whose weight can be quantised.
struct Site {
  bool is_lookup() const { return node->is("Gather"); }
  size_t weight_index() const { return is_lookup() ? 0 : 1; }

  Graph* graph;  // The main graph or a body.
  Node* node;
  Method method;  // Where the one that was asked for cannot serve the node, it is dynamic.
  Tensor weight;
  int channel_axis;  // The axis of the weight that has a result, a filter or a table's entry at each index.
};

// Those that the settings select, in running order. Every import of a model gives the same list.
std::vector<Site> FindSites(Graph& graph, const Settings& settings);

// The names in the settings that no node and no operator of the graph has.
Names UnmatchedNames(const Graph& graph, const Settings& settings);

// For each feature that a product reads, the gain of the normalisation before it. Empty if there is none.
std::vector<double> InputGains(const Site& site);

}  // namespace frit::quantize
