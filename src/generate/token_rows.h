#pragma once

#include "src/generate/signature.h"
#include "src/runtime/providers.h"

// To a causal decoder, a token of a prompt is what it would be in a step of its own. So if nothing but attention looks
// from one token to another, and nothing knows a length but through the positions, then any tokens of any sequences can
// be the rows of one step, [tokens, 1]. That step needs no padding and no mask, and its shapes do not grow.
namespace frit::generate {

// A copy of a decoder with paged attention, for rows of one token. It takes only tokens, positions, stores and spans,
// and gives only logits. Null unless it is certain to give what the decoder gives.
std::shared_ptr<Graph> TokensAsRows(const Graph& graph, const Signature& signature, const Providers& providers);

}  // namespace frit::generate
