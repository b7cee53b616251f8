#pragma once

#include <memory>

#include "src/graph/graph.h"

namespace frit {

// The inputs that have a symbol in common with another input, or have one twice.
Values InputsThatShareSymbols(const Graph& graph);

// Those, and the scalars.
Values InputsToGuard(const Graph& graph);

// The passes take dimensions of one symbol to be equal, and scalars to have no axes. A saved model must check that
// itself, or it would give wrong results otherwise. This graph gives those inputs back as they are, or fails. It
// simplifies to nothing when the model is loaded with the same declarations.
//
// A runtime drops a check whose results nothing reads. So the graph may take `carriers` after the inputs, and give back
// those instead.
StatusOr<std::unique_ptr<Graph>> GuardDimensions(const OpRegistry& ops, const Values& inputs, const Values& carriers);

}  // namespace frit
