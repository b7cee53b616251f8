#include "src/generate/choice.h"

#include <cmath>
#include <limits>
#include <numeric>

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
  // Few stretches hold a contender, and one of fixed length is searched with vectors.
  constexpr int64_t kStretch = 64;
  const auto all_lose = [](const float* stretch, float least) {
    int losers = 0;
    for (int64_t i = 0; i < kStretch; ++i) losers += stretch[i] <= least ? 1 : 0;
    return losers == kStretch;
  };
  std::vector<Candidate> best;
  for (int64_t first = 0; first < std::ssize(scores); first += kStretch) {
    const int64_t end = std::min(first + kStretch, std::ssize(scores));
    if (best.size() == count && end - first == kStretch && all_lose(&scores[first], best.back().score)) continue;
    for (int64_t token = first; token < end; ++token) {
      if (best.size() == count && scores[token] <= best.back().score) continue;
      InsertRanked({std::isnan(scores[token]) ? kInfinity : scores[token], token}, count, best);
    }
  }
  return best;
}

// The least weight that top_k and then top_p keep. So equal weights stay or go together.
float LeastKept(std::vector<float> weights, const ChoiceRules& rules) {
  float least = std::numeric_limits<float>::denorm_min();
  if (rules.top_k > 0 && rules.top_k < weights.size()) {
    std::ranges::nth_element(weights, weights.begin() + rules.top_k - 1, std::greater());
    least = std::max(least, weights[rules.top_k - 1]);
  }
  if (rules.top_p >= 1) return least;

  std::erase_if(weights, [&](float weight) { return weight < least; });
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const size_t fewest = std::clamp<int64_t>(rules.min_tokens_to_keep, 1, std::ssize(weights));
  // Tokens below this weight together lack the share that is dropped, so they need no sorting.
  const double negligible = (1 - rules.top_p) * total / weights.size();
  const size_t contenders =
      std::max<size_t>(fewest, std::ranges::count_if(weights, [&](float weight) { return weight >= negligible; }));
  std::ranges::partial_sort(weights, weights.begin() + contenders, std::greater());
  size_t count = 0;
  for (double kept = 0; count < contenders && (count < fewest || kept < rules.top_p * total);) kept += weights[count++];
  return weights[count - 1];
}

int64_t Draw(std::vector<float>& scores, float best, const Questions& questions, uint64_t draw) {
  const ChoiceRules& rules = questions.rules;
  std::vector<float>& weights = scores;
  for (float& score : scores) score = std::exp((score - best) / rules.temperature);
  const float least = LeastKept(weights, rules);
  for (float& weight : weights) weight = weight >= least ? weight : 0;
  if (questions.narrow) questions.narrow(absl::MakeSpan(weights));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double remaining = std::ldexp(draw, -53) * total;
  int64_t drawn = 0;
  for (int64_t token = 0; token < weights.size() && remaining >= 0; ++token) {
    if (weights[token] > 0) remaining -= weights[drawn = token];
  }
  return drawn;
}

}  // namespace

void LogSoftmax(Span<float> scores) {
  const float largest = std::ranges::max(scores);
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - largest);
  const auto log_sum = static_cast<float>(std::log(sum));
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
    if (rules.samples && std::isfinite(best.score)) best.token = Draw(scores, best.score, questions, question.draw);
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
