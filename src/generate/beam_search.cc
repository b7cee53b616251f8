#include <algorithm>
#include <cmath>

#include "src/generate/search.h"

namespace frit::generate {
namespace {

// All beams start from one prompt. With this score, the copies lose to every continuation of the first.
constexpr float kCopyScore = -1e9F;

struct Hypothesis {
  float score;  // A live beam's is its log probability; a finished one's has the length penalty too.
  Tokens tokens;
};

struct Extension {
  float score;
  int64_t beam;
  int64_t token;
};

// The search for one prompt. Both lists are sorted from the best down.
struct Group {
  std::vector<Hypothesis> live, finished;
  int64_t first_row;
  bool done = false;
};

class BeamSearch final : public Search {
 public:
  explicit BeamSearch(const Task& task) : task_(task), settings_(task.settings), beams_(settings_.num_beams) {
    for (const Tokens& prompt : task.prompts) {
      groups_.push_back(
          {.live = std::vector<Hypothesis>(beams_, {kCopyScore, prompt}), .first_row = std::ssize(groups_)});
      groups_.back().live[0].score = 0;
    }
  }

  Questions Ask() override {
    Questions questions = {{.candidates = static_cast<int64_t>(capacity()),
                            .normalizes = true,
                            .repetition_penalty = settings_.repetition_penalty}};
    for (size_t prompt = 0; prompt < groups_.size(); ++prompt) {
      for (int64_t beam = 0; beam < beams_; ++beam) {
        const Hypothesis& live = groups_[prompt].live[beam];
        Question& question = questions.each.emplace_back();
        if (groups_[prompt].done) continue;
        question = task_.Ask(RowOf(prompt, beam, steps_), prompt, live.tokens);
        if (settings_.observe_beams) Observe(prompt * beams_ + beam, live.score, question);
      }
    }
    return questions;
  }

  StatusOr<Continuation> Advance(const Answers& answers) override {
    ++steps_;
    Continuation next;
    for (size_t prompt = 0; prompt < groups_.size(); ++prompt) {
      if (groups_[prompt].done) continue;
      FRIT_ASSIGN(const std::vector<Extension> candidates, Rank(prompt, answers));
      Extend(prompt, candidates, next);
    }
    if (settings_.observe_beams) settings_.observe_beams(scores_);
    return steps_ == task_.max_new_tokens ? Continuation() : next;
  }

  Tokens Newest() const override {
    Tokens tokens;
    for (const Group& group : groups_) {
      for (int64_t i = 0; i < settings_.num_return_sequences; ++i) {
        tokens.push_back(group.done ? kNoToken : group.live[i].tokens.back());
      }
    }
    return tokens;
  }

  void Finish(Results& results) override {
    for (size_t prompt = 0; prompt < groups_.size(); ++prompt) {
      Group& group = groups_[prompt];
      for (size_t beam = 0; beam < beams_ && !group.done; ++beam) {
        Hypothesis& live = group.live[beam];
        InsertRanked({Penalized(live.score, prompt, steps_, false), std::move(live.tokens)}, beams_, group.finished);
      }
      for (int64_t i = 0; i < settings_.num_return_sequences; ++i) {
        results.scores.push_back(group.finished[i].score);
        results.sequences.push_back(std::move(group.finished[i].tokens));
      }
    }
  }

 private:
  int64_t RowOf(size_t prompt, int64_t beam, int64_t step) const {
    return groups_[prompt].first_row + (step > 0 ? beam : 0);
  }

  // The score of a result with this many new tokens.
  float Penalized(float log_probability, size_t prompt, int64_t length, bool has_end) const {
    if (settings_.beam_conventions.length_has_prompt_but_no_end)
      length += static_cast<int64_t>(task_.prompts[prompt].size()) - (has_end ? 1 : 0);
    return log_probability / static_cast<float>(std::pow(length, settings_.length_penalty));
  }

  // Enough continuations to fill the beams even if each beam's best ones all end.
  size_t capacity() const { return beams_ * (1 + settings_.eos_token_id.size()); }

  // Has the question leave a beam's log probability after each token in scores_.
  void Observe(size_t index, float base, Question& question) {
    question.last_edits.emplace_back([=, this](Span<float> scores) {
      scores_.resize(groups_.size() * beams_ * scores.size());
      std::ranges::transform(scores, &scores_[index * scores.size()], [&](float score) { return score + base; });
    });
  }

  StatusOr<std::vector<Extension>> Rank(size_t prompt, const Answers& answers) const {
    std::vector<Extension> best;
    for (int64_t beam = 0; beam < beams_; ++beam) {
      for (const auto& [score, token] : answers[prompt * beams_ + beam]) {
        InsertRanked({score + groups_[prompt].live[beam].score, beam, token}, capacity(), best);
      }
    }
    FRIT_TRY(CheckBestScore(best[0].score));
    FRIT_REQUIRE(std::ranges::count_if(best, [&](const Extension& c) { return !task_.IsEnd(c.token); }) >= beams_,
                 "every token of the vocabulary is an end token");
    return best;
  }

  void Extend(size_t prompt, Span<const Extension> candidates, Continuation& next) {
    Group& group = groups_[prompt];
    const size_t first_row = next.sources.size();
    std::vector<Hypothesis> live;
    for (size_t rank = 0; live.size() < beams_; ++rank) {
      const auto [score, beam, token] = candidates[rank];
      Tokens tokens = group.live[beam].tokens;
      tokens.push_back(token);
      if (!task_.IsEnd(token)) {
        live.push_back({score, std::move(tokens)});
        next.sources.push_back(RowOf(prompt, beam, steps_ - 1));
        next.tokens.push_back(token);
      } else if (rank < beams_) {
        InsertRanked({Penalized(score, prompt, steps_, true), std::move(tokens)}, beams_, group.finished);
      }
    }
    group.live = std::move(live);
    group.done =
        IsDone(prompt, settings_.beam_conventions.stops_by_best_candidate ? candidates[0].score : group.live[0].score);
    group.first_row = static_cast<int64_t>(first_row);
    if (!group.done) return;
    next.sources.resize(first_row);
    next.tokens.resize(first_row);
  }

  bool IsDone(size_t prompt, float best) const {
    const std::vector<Hypothesis>& finished = groups_[prompt].finished;
    if (finished.size() < beams_ || (steps_ == task_.max_new_tokens && settings_.beam_conventions.full_length_competes))
      return false;
    if (settings_.early_stopping == BeamStop::kWhenFull) return true;
    const bool may_gain = settings_.early_stopping == BeamStop::kWhenImpossible && settings_.length_penalty > 0;
    return Penalized(best, prompt, may_gain ? task_.max_new_tokens : steps_, true) <= finished.back().score;
  }

  const Task& task_;
  const Settings& settings_;
  size_t beams_;
  std::vector<Group> groups_;
  int64_t steps_ = 0;
  std::vector<float> scores_;
};

}  // namespace

std::unique_ptr<Search> MakeBeamSearch(const Task& task) { return std::make_unique<BeamSearch>(task); }

}  // namespace frit::generate
