#pragma once

#include "src/graph/graph.h"

namespace frit {

// Erases the dead nodes, and puts the others back in an order that can run, after nodes were appended that earlier ones
// read. Every node, and every result, is replaced by a copy.
void RestoreOrder(Graph& graph);

}  // namespace frit
