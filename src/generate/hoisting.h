#pragma once

#include <memory>

#include "src/generate/rewrites.h"

// Each of these moves part of a decoder to a graph of its own, which takes the same inputs. That graph's outputs become
// inputs of the decoder under the same names. It is null if there is nothing to move.
namespace frit::generate {

// Moves all that depends on the context alone, such as cross-attention's keys and values.
StatusOr<std::shared_ptr<Graph>> HoistContext(Graph& graph, const Signature& signature);

// Moves all that depends on the sequence's length but not on its tokens: masks, positions and relative biases. What
// remains loses the inputs in `growing`, whose shapes tell that length, unless it reads their elements.
StatusOr<std::shared_ptr<Graph>> HoistLengths(Graph& graph, const Signature& signature,
                                              Span<const std::string> growing);

// The outputs of `lengths` that are the masks and biases of the decoder's paged attentions, and are nothing else.
std::vector<std::string> PerKeyInputs(const Graph& graph, const Graph& lengths);

}  // namespace frit::generate
