#pragma once

#include "src/generate/long_rope.h"
#include "src/runtime/providers.h"

// To a causal decoder, a token of a prompt is what it would be in a step of its own. So if nothing but attention looks
// from one token to another, and nothing knows a length but through the positions, then any tokens of any sequences can
// be the rows of one step, [tokens, 1]. That step needs no padding and no mask, and its shapes do not grow.
//
// A recurrent layer must take a sequence's tokens in order. With one, a row is a sequence, and all rows of a step bring
// equally many tokens.
namespace frit::generate {

struct Shareable {
  // It takes only tokens, positions, states, stores and spans, and gives only logits and states.
  std::shared_ptr<Graph> graph;
  std::optional<LongRope> long_rope;
};

// A copy of a decoder with paged attention, for such steps. Empty unless it is certain to give what the decoder gives.
std::optional<Shareable> MakeShareable(const Graph& graph, const Signature& signature, const Providers& providers);

}  // namespace frit::generate
