#include "src/generate/search.h"

#include <algorithm>
#include <cmath>

#include "src/generate/logits_processors.h"

namespace frit::generate {

bool Task::IsEnd(int64_t token) const { return std::ranges::count(settings.eos_token_id, token) > 0; }

bool Task::IsOutOfTime() const {
  return settings.max_time &&
         std::chrono::steady_clock::now() - began > std::chrono::duration<float>(*settings.max_time);
}

Question Task::Ask(int64_t row, size_t prompt, const Tokens& sequence) const {
  const auto step = static_cast<int64_t>(sequence.size() - prompts[prompt].size());
  Question question = AskNextToken(settings, {sequence, sources[prompt], step, min_new_tokens, max_new_tokens});
  question.row = row;
  if (settings.edit_logits) {
    question.edit_logits = [=, this](Span<float> logits) {
      settings.edit_logits(first_prompt + prompt, sequence, logits);
    };
  }
  if (settings.edit_scores) {
    question.last_edits.emplace_back(
        [=, this](Span<float> scores) { settings.edit_scores(first_prompt + prompt, sequence, step, scores); });
  }
  return question;
}

Status CheckBestScore(float best) {
  FRIT_REQUIRE(std::isfinite(best), "no token can be chosen: the settings ban them all, or the logits are not finite");
  return OkStatus();
}

}  // namespace frit::generate
