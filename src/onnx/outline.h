#pragma once

#include <map>
#include <memory>

#include "src/graph/graph.h"

namespace frit {

// Empty for ONNX's own.
std::string_view DomainOf(const OpDef& def);

// A fused node as a call: its decomposition in standard operators, with the weights left outside.
struct Outline {
  std::unique_ptr<Graph> body;
  Values arguments;  // In the node's graph, one for each of the body's inputs.
  Values results;    // Those of the node that are read, one for each of the body's outputs.
};

// Prepares one graph, without its bodies, to be written as standard ONNX: spells out its shape expressions, and
// outlines each node that no other runtime would know.
StatusOr<std::map<const Node*, Outline>> Standardize(Graph& graph, bool keeps_contrib_ops);

}  // namespace frit
