#include "src/generate/choice.h"

#include <cmath>
#include <limits>

#include "src/generate/scores.h"

namespace frit::generate {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Lists of edits are padded to a multiple of this, so that their shape seldom changes.
constexpr int64_t kQuestionWidth = 256;

void ApplyEdits(const Question& question, float penalty, Span<float> scores) {
  const auto is_known = [&](int64_t token) { return token >= 0 && token < scores.size(); };
  for (const Edit& edit : question.first_edits) edit(scores);
  Penalize(question.penalized, penalty, scores);
  if (question.forced) {
    std::ranges::fill(scores, -kInfinity);
    if (is_known(*question.forced)) scores[*question.forced] = 0;
  }
  for (const int64_t token : question.banned) {
    if (is_known(token)) scores[token] = -kInfinity;
  }
  for (const Edit& edit : question.last_edits) edit(scores);
}

std::vector<Candidate> Best(Span<const float> scores, size_t count) {
  std::vector<Candidate> best;
  for (size_t token = 0; token < scores.size();) {
    InsertRanked({std::isnan(scores[token]) ? kInfinity : scores[token], static_cast<int64_t>(token)}, count, best);
    token = best.size() < count ? token + 1 : NextAbove(scores, token + 1, best.back().score);
  }
  return best;
}

// The tokens that have this weight or more, and are not banned.
Tokens AtLeast(float least, Span<const float> weights) {
  const float bound = std::nextafter(least, 0.0F);
  Tokens tokens;
  for (size_t token = 0; (token = NextAbove(weights, token, bound)) < weights.size(); ++token) tokens.push_back(token);
  return tokens;
}

std::vector<float> WeightsOf(const Tokens& tokens, Span<const float> weights) {
  std::vector<float> theirs(tokens.size());
  std::ranges::transform(tokens, theirs.begin(), [&](int64_t token) { return weights[token]; });
  return theirs;
}

// The heaviest has rank 1.
float WeightAtRank(Span<const float> weights, int64_t rank) {
  // A short sorted list soon turns nearly every token away.
  constexpr int64_t kShortList = 256;
  if (rank >= weights.size()) return 0;
  if (rank <= kShortList) return Best(weights, rank).back().score;
  std::vector<float> ranked(weights.begin(), weights.end());
  std::ranges::nth_element(ranked, ranked.begin() + rank - 1, std::greater());
  return ranked[rank - 1];
}

// The least weight that top_k and then top_p keep. So equal weights stay or go together.
float LeastKept(Span<const float> weights, const ChoiceRules& rules) {
  const float least = rules.top_k > 0 ? WeightAtRank(weights, rules.top_k) : 0;
  if (rules.top_p >= 1) return least;

  const double total = least > 0 ? Total(WeightsOf(AtLeast(least, weights), weights)) : Total(weights);
  // Tokens below this weight together lack the share that is dropped, so they need no sorting.
  const auto negligible = static_cast<float>((1 - rules.top_p) * total / weights.size());
  std::vector<float> sorted = WeightsOf(AtLeast(std::clamp(negligible, least, 1.0F), weights), weights);
  std::ranges::sort(sorted, std::greater());
  int64_t count = 1;
  for (double kept = sorted[0]; count < sorted.size() && kept < rules.top_p * total;) kept += sorted[count++];
  if (count >= rules.min_tokens_to_keep) return sorted[count - 1];
  return std::max(least, WeightAtRank(weights, rules.min_tokens_to_keep));
}

int64_t Draw(Span<float> scores, float best, const Questions& questions, uint64_t draw) {
  Exponentiate(scores, best, questions.rules.temperature);
  const Tokens tokens = AtLeast(LeastKept(scores, questions.rules), scores);
  std::vector<float> weights = WeightsOf(tokens, scores);
  if (questions.narrow) questions.narrow(absl::MakeSpan(weights));
  double remaining = std::ldexp(draw, -53) * Total(weights);
  size_t drawn = 0;
  for (size_t i = 0; i < weights.size() && remaining >= 0; ++i) {
    if (weights[i] > 0) remaining -= weights[drawn = i];
  }
  return tokens[drawn];
}

}  // namespace

void LogSoftmax(Span<float> scores) {
  const float largest = Largest(scores);
  const auto log_sum = static_cast<float>(std::log(SumOfExponentials(scores, largest)));
  for (float& score : scores) score = score - largest - log_sum;
}

void Penalize(const Tokens& tokens, float penalty, Span<float> scores) {
  for (const int64_t token : tokens) {
    if (token < 0 || token >= scores.size()) continue;
    scores[token] = scores[token] < 0 ? scores[token] * penalty : scores[token] / penalty;
  }
}

bool Questions::NeedHost() const {
  const auto has_edits = [](const Question& one) {
    return one.edit_logits || !one.first_edits.empty() || !one.last_edits.empty();
  };
  return narrow || std::ranges::any_of(each, has_edits);
}

Answers Answer(const Questions& questions, const Tensor& logits) {
  const ChoiceRules& rules = questions.rules;
  const int64_t vocabulary = logits.shape()[1];
  Answers answers;
  std::vector<float> scores(vocabulary);
  for (const Question& question : questions.each) {
    std::vector<Candidate>& answer = answers.emplace_back();
    if (question.row == kNoRow) continue;
    std::copy_n(logits.data<float>() + question.row * vocabulary, vocabulary, scores.begin());
    if (question.edit_logits) question.edit_logits(absl::MakeSpan(scores));
    if (rules.normalizes) LogSoftmax(absl::MakeSpan(scores));
    ApplyEdits(question, rules.repetition_penalty, absl::MakeSpan(scores));
    answer = Best(scores, rules.candidates);
    Candidate& best = answer[0];
    if (rules.samples && std::isfinite(best.score)) {
      best.token = Draw(absl::MakeSpan(scores), best.score, questions, question.draw);
    }
  }
  return answers;
}

StatusOr<Tensor> EncodeQuestions(Span<const Question> questions) {
  size_t edits = 0;
  for (const Question& question : questions)
    edits = std::max(edits, question.penalized.size() + question.banned.size());
  const int64_t width = RoundUp(static_cast<int64_t>(kEditedTokens + edits), kQuestionWidth);
  FRIT_ASSIGN(Tensor encoded, Tensor::Allocate(kInt64, {std::ssize(questions), width}));
  auto* row = encoded.mutable_data<int64_t>();
  for (const Question& question : questions) {
    row[kAskedRow] = question.row;
    row[kForcedToken] = question.forced.value_or(kNoToken);
    row[kDraw] = static_cast<int64_t>(question.draw);
    row[kPenalizedCount] = std::ssize(question.penalized);
    row[kBannedCount] = std::ssize(question.banned);
    int64_t* end = std::ranges::copy(question.penalized, row + kEditedTokens).out;
    end = std::ranges::copy(question.banned, end).out;
    std::fill(end, row += width, 0);
  }
  return encoded;
}

Answers DecodeAnswers(const Tensor& candidates) {
  Answers answers(candidates.shape()[0], std::vector<Candidate>(candidates.shape()[1]));
  const auto* pair = candidates.data<float>();
  for (std::vector<Candidate>& answer : answers) {
    for (Candidate& candidate : answer) {
      candidate = {pair[0], static_cast<int64_t>(pair[1])};
      pair += 2;
    }
  }
  return answers;
}

}  // namespace frit::generate
