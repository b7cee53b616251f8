#pragma once

#include <memory>

#include "src/graph/graph.h"

namespace frit {

// The inputs that have a symbol in common with another input, or have one twice.
Values InputsThatShareSymbols(const Graph& graph);

// The passes take dimensions of one symbol to be equal. A saved model must check that itself, or it would give wrong
// results where they are not. This graph gives those inputs back as they are, or fails. It simplifies to nothing when
// the model is loaded with the same names.
StatusOr<std::unique_ptr<Graph>> GuardDimensions(const OpRegistry& ops, const Values& inputs);

}  // namespace frit
