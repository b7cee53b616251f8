#include "src/generate/search.h"

#include <algorithm>
#include <cmath>

namespace frit::generate {
namespace {

// The tokens that have followed the sequence's last size - 1 tokens before.
Tokens RepeatedNgramEnds(Span<const int64_t> sequence, size_t size) {
  Tokens ends;
  for (size_t start = 0; start + size <= sequence.size(); ++start) {
    if (sequence.subspan(start, size - 1) == sequence.last(size - 1)) ends.push_back(sequence[start + size - 1]);
  }
  return ends;
}

}  // namespace

bool Task::IsEnd(int64_t token) const { return std::ranges::count(settings.eos_token_id, token) > 0; }

Question Task::Ask(int64_t row, size_t prompt, const Tokens& sequence) const {
  const auto step = static_cast<int64_t>(sequence.size() - prompts[prompt].size());
  Question question = {row};
  const auto ban = [&](const Tokens& tokens) { std::ranges::copy(tokens, std::back_inserter(question.banned)); };
  if (sequence.size() == 1) question.forced = settings.forced_bos_token_id;
  if (settings.forced_eos_token_id && step + 1 == max_new_tokens) question.forced = settings.forced_eos_token_id;
  if (!question.forced) {
    if (settings.repetition_penalty != 1) {
      Tokens& seen = question.penalized = sequence;
      std::ranges::sort(seen);
      seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
    }
    if (settings.no_repeat_ngram_size > 0) ban(RepeatedNgramEnds(sequence, settings.no_repeat_ngram_size));
    if (step < min_new_tokens) ban(settings.eos_token_id);
  }
  ban(settings.suppress_tokens);
  if (step == 0) ban(settings.begin_suppress_tokens);
  if (settings.edit_scores) {
    question.amend = [=, this](Span<float> scores) { settings.edit_scores(first_prompt + prompt, step, scores); };
  }
  return question;
}

Status CheckBestScore(float best) {
  FRIT_REQUIRE(std::isfinite(best), "no token can be chosen: the settings ban them all, or the logits are not finite");
  return OkStatus();
}

}  // namespace frit::generate
