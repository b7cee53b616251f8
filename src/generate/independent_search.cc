#include <algorithm>
#include <random>

#include "src/generate/logits_processors.h"
#include "src/generate/search.h"

namespace frit::generate {
namespace {

class IndependentSearch final : public Search {
 public:
  explicit IndependentSearch(const Task& task) : task_(task) {
    const uint64_t seed = task.settings.seed ? *task.settings.seed : std::random_device()();
    for (size_t prompt = 0; prompt < task.prompts.size(); ++prompt) {
      for (int64_t copy = 0; copy < task.settings.num_return_sequences; ++copy) {
        // A stream for each sequence, so that its draws do not depend on the others'.
        std::seed_seq key{seed & UINT32_MAX, seed >> 32, uint64_t{task.first_prompt + prompt},
                          static_cast<uint64_t>(copy)};
        sequences_.push_back({prompt, static_cast<int64_t>(prompt), task.prompts[prompt], std::mt19937_64(key)});
      }
    }
  }

  Questions Ask() override {
    const Settings& settings = task_.settings;
    Questions questions = {{.repetition_penalty = settings.repetition_penalty,
                            .samples = settings.do_sample,
                            .temperature = settings.temperature,
                            .top_k = settings.top_k,
                            .top_p = settings.top_p,
                            .min_tokens_to_keep = settings.min_tokens_to_keep}};
    questions.narrow = SamplingCutoffs(settings);
    for (Sequence& sequence : sequences_) {
      questions.each.push_back(sequence.ended ? Question() : task_.Ask(sequence.row, sequence.prompt, sequence.tokens));
      // The standard library's distributions differ between implementations.
      questions.each.back().draw = sequence.random() >> 11;
    }
    return questions;
  }

  StatusOr<Continuation> Advance(const Answers& answers) override {
    Continuation next;
    for (size_t i = 0; i < sequences_.size(); ++i) {
      Sequence& sequence = sequences_[i];
      sequence.newest = kNoToken;
      if (!sequence.ended) {
        FRIT_TRY(CheckBestScore(answers[i][0].score));
        sequence.tokens.push_back(sequence.newest = answers[i][0].token);
        sequence.ended = task_.IsEnd(sequence.newest);
      }
      if (sequence.ended) continue;
      next.sources.push_back(std::exchange(sequence.row, std::ssize(next.sources)));
      next.tokens.push_back(sequence.tokens.back());
    }
    return ++steps_ == task_.max_new_tokens ? Continuation() : next;
  }

  Tokens Newest() const override {
    Tokens tokens;
    for (const Sequence& sequence : sequences_) tokens.push_back(sequence.newest);
    return tokens;
  }

  void Finish(Results& results) override {
    for (Sequence& sequence : sequences_) results.sequences.push_back(std::move(sequence.tokens));
  }

 private:
  struct Sequence {
    size_t prompt;
    int64_t row;
    Tokens tokens;
    std::mt19937_64 random;
    int64_t newest = kNoToken;
    bool ended = false;
  };

  const Task& task_;
  std::vector<Sequence> sequences_;
  int64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Search> MakeIndependentSearch(const Task& task) { return std::make_unique<IndependentSearch>(task); }

}  // namespace frit::generate
