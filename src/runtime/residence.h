#pragma once

#include <vector>

#include "src/graph/graph.h"

// Where the tensors that enter and leave the bodies of an If, a Loop or a Scan lie. The host steers such a node, but
// has no need to see what it hands on. A null device is the host.
namespace frit {

// Once the bodies' nodes are placed, sets `device` on their inputs and on the node's results.
void ChooseResidence(const Node& node);

// Where the node's own kernel reads the input.
const Provider* OperandDevice(const Node& node, size_t input);
// The same, but a node with bodies reads where they do. Of any placed node but a view.
const Provider* ReadingDevice(const Node& node, size_t input);
// By output of the body.
std::vector<const Provider*> OutputDevices(const Node& node, const Graph& body);

}  // namespace frit
