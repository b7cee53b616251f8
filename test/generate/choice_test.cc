#include "src/generate/choice.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "src/generate/timestamps.h"
#include "test/support/simd.h"

namespace frit::test {
namespace {

using namespace generate;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Less than a vector, and whole vectors and runs with and without a rest.
constexpr size_t kVocabularies[] = {1, 3, 16, 37, 256, 701};

// With ties, bans, and scores whose weights underflow.
std::vector<float> Logits(size_t count) {
  std::mt19937 random(count);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = static_cast<float>(random() % 200) / 16;
  for (size_t i = 1; i < count; i += 7) logits[i] = i % 2 == 0 ? -kInfinity : -200;
  return logits;
}

std::vector<Candidate> Ask(const std::vector<float>& logits, const ChoiceRules& rules, double draw = 0) {
  const Questions questions = {rules, {{.row = 0, .draw = static_cast<uint64_t>(std::ldexp(draw, 53))}}};
  return Answer(questions, Tensor::Of<float>({1, std::ssize(logits)}, logits))[0];
}

Tokens Ranked(const std::vector<float>& logits) {
  Tokens tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, std::greater(), [&](int64_t token) { return logits[token]; });
  return tokens;
}

// Each token's probability, by the definitions.
std::vector<double> Probabilities(const std::vector<float>& logits, const ChoiceRules& rules) {
  std::vector<double> weights(logits.size());
  std::ranges::transform(logits, weights.begin(), [&](double logit) { return std::exp(logit / rules.temperature); });
  const Tokens ranked = Ranked(logits);
  const auto keep_the_best = [&](size_t count) {
    const double least = weights[ranked[std::min(count, ranked.size()) - 1]];
    std::ranges::replace_if(weights, [&](double weight) { return weight < least; }, 0);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
  };
  keep_the_best(rules.top_k > 0 ? rules.top_k : ranked.size());
  int64_t count = 0;
  for (double kept = 0; count < ranked.size() && kept < rules.top_p;) kept += weights[ranked[count++]];
  keep_the_best(std::max(count, rules.min_tokens_to_keep));
  return weights;
}

FRIT_SIMD_SUITE(TokenChoice);

TEST_P(TokenChoice, ListsTheBestWithTheirLogProbabilities) {
  for (const size_t vocabulary : kVocabularies) {
    const std::vector<float> logits = Logits(vocabulary);
    const std::vector<double> probabilities = Probabilities(logits, {.top_k = 0});
    const Tokens ranked = Ranked(logits);
    const std::vector<Candidate> best = Ask(logits, {.candidates = 10, .normalizes = true});
    ASSERT_EQ(best.size(), std::min<size_t>(10, vocabulary));
    for (size_t rank = 0; rank < best.size(); ++rank) {
      EXPECT_EQ(best[rank].token, ranked[rank]);
      EXPECT_NEAR(std::exp(best[rank].score), probabilities[ranked[rank]], 1e-6);
    }
  }
}

TEST_P(TokenChoice, FindsANanAnywhere) {
  for (size_t place = 0; place < 37; ++place) {
    std::vector<float> logits = Logits(37);
    logits[place] = std::numeric_limits<float>::quiet_NaN();
    EXPECT_EQ(Ask(logits, {})[0].token, place);
    LogSoftmax(absl::MakeSpan(logits));
    EXPECT_TRUE(std::ranges::all_of(logits, [](float score) { return std::isnan(score); }));
  }
}

TEST_P(TokenChoice, DrawsEachTokenOverItsShare) {
  const ChoiceRules cases[] = {{.samples = true, .top_k = 0},
                               {.samples = true, .temperature = 0.3F, .top_k = 5},
                               {.samples = true, .temperature = 9, .top_k = 300, .top_p = 0.9F},
                               {.samples = true, .top_k = 0, .top_p = 0.6F},
                               {.samples = true, .top_k = 20, .top_p = 0, .min_tokens_to_keep = 9}};
  for (const size_t vocabulary : kVocabularies) {
    const std::vector<float> logits = Logits(vocabulary);
    for (const ChoiceRules& rules : cases) {
      std::vector<double> ends = Probabilities(logits, rules);
      std::partial_sum(ends.begin(), ends.end(), ends.begin());
      for (const double draw : {0.013, 0.21, 0.47, 0.73, 0.991}) {
        EXPECT_EQ(Ask(logits, rules, draw)[0].token, std::ranges::upper_bound(ends, draw) - ends.begin());
      }
    }
  }
}

TEST_P(TokenChoice, TimestampsWinTogether) {
  const auto bans_text = [](float text, float timestamp) {
    std::vector<float> scores(39, timestamp);
    std::fill_n(scores.begin(), 19, text);
    PreferTimestamps(19, absl::MakeSpan(scores));
    return scores[18] == -kInfinity;
  };
  // Twenty timestamps gain a little less than 3.
  EXPECT_TRUE(bans_text(2.99F, 0));
  EXPECT_FALSE(bans_text(3, 0));
  EXPECT_TRUE(bans_text(0, 500));
  EXPECT_FALSE(bans_text(0, -kInfinity));
}

}  // namespace
}  // namespace frit::test
