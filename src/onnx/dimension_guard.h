#pragma once

#include <memory>

#include "src/graph/graph.h"

namespace frit {

// The inputs that have a symbol in common with another input, or have one twice.
Values InputsThatShareSymbols(const Graph& graph);

// Those, and the scalars. A check that nothing reads is dropped, so one more input may be there to carry it.
Values InputsToGuard(const Graph& graph);

// The passes take dimensions of one symbol to be equal, and scalars to have no axes. A saved model must check that
// itself, or it would give wrong results otherwise. This graph gives those inputs back as they are, or fails. It
// simplifies to nothing when the model is loaded with the same declarations.
StatusOr<std::unique_ptr<Graph>> GuardDimensions(const OpRegistry& ops, const Values& inputs);

}  // namespace frit
