#pragma once

#include "src/generate/choice.h"

// What transformers calls logits processors: the settings' rules for one sequence's next token, in transformers' order.
// They keep no state, and know nothing of the model, the batch or the search.
namespace frit::generate {

struct Prefix {
  Span<const int64_t> tokens;  // The prompt, then the new tokens.
  Span<const int64_t> source;  // What the encoder read, or without one the prompt. Empty for sound or images.
  int64_t new_tokens, min_new_tokens, max_new_tokens;
};

// What may follow `prefix`. The question has no row yet, and refers to `settings`.
Question AskNextToken(const Settings& settings, const Prefix& prefix);

// min_p, typical_p, epsilon_cutoff and eta_cutoff, for Questions::narrow. Empty if none of them is set.
Edit SamplingCutoffs(const Settings& settings);

}  // namespace frit::generate
