#include "src/generate/logits_processors.h"

#include <cmath>
#include <limits>

#include "src/generate/scores.h"
#include "src/generate/timestamps.h"

namespace frit::generate {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

Tokens Distinct(Span<const int64_t> tokens) {
  Tokens distinct(tokens.begin(), tokens.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  return distinct;
}

// Whether the last token of `phrase` would complete it after `tokens`.
bool LeadsUpTo(Span<const int64_t> tokens, Span<const int64_t> phrase) {
  const size_t length = phrase.size() - 1;
  return length <= tokens.size() && tokens.last(length) == phrase.first(length);
}

// Bans the tokens with which `tokens` would end in an n-gram of `text`.
void BanNgrams(Span<const int64_t> text, size_t size, Span<const int64_t> tokens, Tokens& banned) {
  for (size_t start = 0; size > 0 && start + size <= text.size(); ++start) {
    if (LeadsUpTo(tokens, text.subspan(start, size))) banned.push_back(text[start + size - 1]);
  }
}

void BanBadWords(const Settings& settings, Span<const int64_t> tokens, Tokens& banned) {
  for (const Tokens& word : settings.bad_words_ids) {
    const bool is_end = word.size() == 1 && std::ranges::count(settings.eos_token_id, word[0]) > 0;
    if (!is_end && LeadsUpTo(tokens, word)) banned.push_back(word.back());
  }
}

void RemoveInvalidValues(Span<float> scores) {
  for (float& score : scores) score = std::isnan(score) ? 0 : std::clamp(score, -kLargest, kLargest);
}

void AddSequenceBias(const Settings& settings, Span<const int64_t> tokens, std::vector<Edit>& edits) {
  std::map<int64_t, float> biases;
  for (const auto& [phrase, bias] : settings.sequence_bias) {
    if (LeadsUpTo(tokens, phrase)) biases[phrase.back()] += bias;
  }
  if (biases.empty()) return;
  edits.emplace_back([biases = std::move(biases)](Span<float> scores) {
    for (const auto& [token, bias] : biases) {
      if (token < scores.size()) scores[token] = std::min(scores[token] + bias, kLargest);
    }
  });
}

void AddLengthDecay(const Settings& settings, int64_t new_tokens, std::vector<Edit>& edits) {
  const std::optional<LengthDecay>& decay = settings.exponential_decay_length_penalty;
  if (!decay || new_tokens <= decay->start) return;
  const double gain = std::min<double>(std::pow(decay->factor, new_tokens - decay->start) - 1, kLargest);
  edits.emplace_back([gain = static_cast<float>(gain), ends = Distinct(settings.eos_token_id)](Span<float> scores) {
    for (const int64_t end : ends) {
      if (end < 0 || end >= scores.size() || !std::isfinite(scores[end])) continue;
      scores[end] = std::min(scores[end] + std::abs(scores[end]) * gain, kLargest);
    }
  });
}

// The rules that a forced token overrides.
void AddPenaltiesAndBans(const Settings& settings, const Prefix& prefix, Question& question) {
  if (settings.remove_invalid_values) question.first_edits.emplace_back(RemoveInvalidValues);
  AddSequenceBias(settings, prefix.tokens, question.first_edits);
  if (settings.encoder_repetition_penalty != 1) {
    question.first_edits.emplace_back([&settings, source = Distinct(prefix.source)](Span<float> scores) {
      Penalize(source, 1 / settings.encoder_repetition_penalty, scores);
    });
  }
  if (settings.repetition_penalty != 1) question.penalized = Distinct(prefix.tokens);
  BanNgrams(prefix.tokens, settings.no_repeat_ngram_size, prefix.tokens, question.banned);
  BanNgrams(prefix.source, settings.encoder_no_repeat_ngram_size, prefix.tokens, question.banned);
  BanBadWords(settings, prefix.tokens, question.banned);
  if (prefix.new_tokens < prefix.min_new_tokens) {
    std::ranges::copy(settings.eos_token_id, std::back_inserter(question.banned));
  }
  AddLengthDecay(settings, prefix.new_tokens, question.last_edits);
}

// Whisper writes each segment between two timestamps, and starts with one.
void ApplyTimestampRules(const Settings& settings, Span<const int64_t> written, Span<float> scores) {
  const int64_t first = *settings.no_timestamps_token_id + 1;
  BanRange(first - 1, first, scores);
  PairTimestamps(written, settings.eos_token_id[0], first, scores);
  if (written.empty()) {
    BanRange(0, first, scores);
    if (const auto latest = settings.max_initial_timestamp_index) BanRange(first + *latest + 1, scores.size(), scores);
  }
  PreferTimestamps(first, scores);
}

double Entropy(Span<const float> weights) {
  const double total = Total(weights);
  double entropy = 0;
  for (const float weight : weights) entropy -= weight > 0 ? weight / total * std::log(weight / total) : 0;
  return entropy;
}

// The heaviest always stays.
void DropLighterThan(double least, Span<float> weights) {
  least = std::min<double>(least, Largest(weights));
  std::ranges::replace_if(weights, [&](float weight) { return weight < least; }, 0.0F);
}

// Keeps the tokens whose surprise is closest to the expected one, until they make up `share`.
void KeepTypical(double share, Span<float> weights) {
  const double total = Total(weights);
  const double entropy = Entropy(weights);
  std::vector<std::pair<double, float*>> by_distance;
  for (float& weight : weights) {
    if (weight > 0) by_distance.emplace_back(std::abs(std::log(weight / total) + entropy), &weight);
  }
  std::ranges::sort(by_distance);
  double kept = 0;
  double reach = by_distance[0].first;
  for (const auto& [distance, weight] : by_distance) {
    if (kept < share * total) reach = distance;
    kept += *weight;
    if (distance > reach) *weight = 0;
  }
}

bool IsCutoff(float value) { return value > 0 && value < 1; }

}  // namespace

Question AskNextToken(const Settings& settings, const Prefix& prefix) {
  Question question;
  if (prefix.tokens.size() == 1) question.forced = settings.forced_bos_token_id;
  if (settings.forced_eos_token_id && prefix.new_tokens + 1 == prefix.max_new_tokens) {
    question.forced = settings.forced_eos_token_id;
  }
  if (!question.forced) AddPenaltiesAndBans(settings, prefix, question);

  std::ranges::copy(settings.suppress_tokens, std::back_inserter(question.banned));
  const bool first_was_forced = settings.forced_bos_token_id && std::ssize(prefix.tokens) == prefix.new_tokens + 1;
  if (prefix.new_tokens == (first_was_forced ? 1 : 0)) {
    std::ranges::copy(settings.begin_suppress_tokens, std::back_inserter(question.banned));
  }
  if (settings.return_timestamps) {
    const Tokens written(prefix.tokens.end() - prefix.new_tokens, prefix.tokens.end());
    question.last_edits.emplace_back(
        [&settings, written](Span<float> scores) { ApplyTimestampRules(settings, written, scores); });
  }
  // Only beams compare the scores of different rows.
  if (settings.renormalize_logits && settings.num_beams > 1) {
    question.last_edits.emplace_back([](Span<float> scores) {
      if (std::isfinite(std::ranges::max(scores))) LogSoftmax(scores);
    });
  }
  return question;
}

Edit SamplingCutoffs(const Settings& settings) {
  const bool any = settings.min_p > 0 || settings.typical_p < 1 || IsCutoff(settings.epsilon_cutoff) ||
                   IsCutoff(settings.eta_cutoff);
  if (!settings.do_sample || !any) return nullptr;
  return [&settings](Span<float> weights) {
    DropLighterThan(settings.min_p * Largest(weights), weights);
    if (settings.typical_p < 1) KeepTypical(settings.typical_p, weights);
    if (IsCutoff(settings.epsilon_cutoff)) DropLighterThan(settings.epsilon_cutoff * Total(weights), weights);
    if (const double eta = settings.eta_cutoff; IsCutoff(settings.eta_cutoff)) {
      DropLighterThan(std::min(eta, std::sqrt(eta) * std::exp(-Entropy(weights))) * Total(weights), weights);
    }
  };
}

}  // namespace frit::generate
