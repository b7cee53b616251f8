#pragma once

#include <chrono>
#include <memory>

#include "src/generate/choice.h"

namespace frit::generate {

// What the model runs next. Row i continues row sources[i] of the step before with tokens[i]. The first step has one
// row per prompt. Later the rows of a prompt lie side by side, and a sequence that has ended has none.
struct Continuation {
  Shape sources;
  Tokens tokens;
};

// The prompts of one batch, and the rules for their new tokens.
struct Task {
  // With the penalties, bans and forced tokens for what may follow `sequence`, which continues a prompt.
  Question Ask(int64_t row, size_t prompt, const Tokens& sequence) const;
  bool IsEnd(int64_t token) const;
  bool IsOutOfTime() const;

  const Settings& settings;
  Span<const Tokens> prompts;
  Span<const Tokens> sources;  // For each prompt, as in Prefix.
  size_t first_prompt;         // The place of prompts[0] among all that the caller gave.
  int64_t min_new_tokens, max_new_tokens;
  std::chrono::steady_clock::time_point began;
};

// A way to choose tokens. It knows nothing of the model.
class Search {
 public:
  virtual ~Search() = default;

  // What it needs to know of the next step's logits.
  virtual Questions Ask() = 0;
  // The continuation is empty once every sequence has ended.
  virtual StatusOr<Continuation> Advance(const Answers& answers) = 0;
  // For each result, its newest token or kNoToken. A beam's may still be revised.
  virtual Tokens Newest() const = 0;
  // The results so far.
  virtual void Finish(Results& results) = 0;
};

// Greedy or sampling: each sequence on its own.
std::unique_ptr<Search> MakeIndependentSearch(const Task& task);
std::unique_ptr<Search> MakeBeamSearch(const Task& task);

// Fails if the best of a row's scores shows that there is nothing to choose.
Status CheckBestScore(float best);

}  // namespace frit::generate
