#include "src/generate/settings.h"

#include <cmath>

namespace frit::generate {
namespace {

// Far above any use. They keep a mistaken number from exhausting memory.
constexpr int64_t kMaxSequences = 1024;
constexpr int64_t kMaxLength = int64_t{1} << 24;

Status CheckRange(std::string_view name, std::optional<int64_t> value, int64_t least, int64_t most) {
  FRIT_REQUIRE(!value || (*value >= least && *value <= most), name, " is ", *value, ", but must be from ", least,
               " to ", most);
  return OkStatus();
}

Status CheckPenalty(std::string_view name, float value) {
  FRIT_REQUIRE(value > 0 && std::isfinite(value), name, " is ", value, ", but must be positive and finite");
  return OkStatus();
}

Status CheckPhrase(std::string_view name, const Tokens& phrase, std::optional<int64_t> vocabulary) {
  FRIT_REQUIRE(!phrase.empty(), name, " has an entry without tokens");
  for (const int64_t token : phrase) FRIT_TRY(Annotate(CheckToken(token, vocabulary), name));
  return OkStatus();
}

Status CheckTokens(const Settings& settings, std::optional<int64_t> vocabulary) {
  for (const std::optional<int64_t>& forced : {settings.forced_bos_token_id, settings.forced_eos_token_id}) {
    if (forced) FRIT_TRY(CheckPhrase("a forced token", {*forced}, vocabulary));
  }
  for (const Tokens& word : settings.bad_words_ids) FRIT_TRY(CheckPhrase("bad_words_ids", word, vocabulary));
  for (const auto& [phrase, bias] : settings.sequence_bias) FRIT_TRY(CheckPhrase("sequence_bias", phrase, vocabulary));
  if (!settings.return_timestamps) return OkStatus();
  FRIT_REQUIRE(settings.no_timestamps_token_id && !settings.eos_token_id.empty(),
               "return_timestamps needs no_timestamps_token_id and eos_token_id");
  FRIT_TRY(CheckRange("no_timestamps_token_id", settings.no_timestamps_token_id, 0, kMaxLength));
  return CheckRange("max_initial_timestamp_index", settings.max_initial_timestamp_index, 0, kMaxLength);
}

}  // namespace

Status CheckToken(int64_t token, std::optional<int64_t> vocabulary) {
  FRIT_REQUIRE(token >= 0 && (!vocabulary || token < *vocabulary), "token ", token, " is outside the vocabulary",
               vocabulary ? StrCat(" of ", *vocabulary) : "");
  return OkStatus();
}

Status Settings::Check(std::optional<int64_t> vocabulary) const {
  FRIT_TRY(CheckTokens(*this, vocabulary));
  FRIT_TRY(CheckRange("max_new_tokens", max_new_tokens, 1, kMaxLength));
  FRIT_TRY(CheckRange("max_length", max_length, 1, kMaxLength));
  FRIT_TRY(CheckRange("min_new_tokens", min_new_tokens, 0, kMaxLength));
  FRIT_TRY(CheckRange("min_length", min_length, 0, kMaxLength));
  FRIT_TRY(CheckRange("no_repeat_ngram_size", no_repeat_ngram_size, 0, kMaxLength));
  FRIT_TRY(CheckRange("encoder_no_repeat_ngram_size", encoder_no_repeat_ngram_size, 0, kMaxLength));
  FRIT_TRY(CheckRange("num_beams", num_beams, 1, kMaxSequences));
  FRIT_TRY(CheckRange("num_return_sequences", num_return_sequences, 1, kMaxSequences));
  FRIT_REQUIRE(do_sample || num_return_sequences <= num_beams, "num_return_sequences is ", num_return_sequences,
               ", which needs at least as many beams, or sampling");
  FRIT_TRY(CheckPenalty("repetition_penalty", repetition_penalty));
  FRIT_TRY(CheckPenalty("encoder_repetition_penalty", encoder_repetition_penalty));
  if (const std::optional<LengthDecay>& decay = exponential_decay_length_penalty) {
    FRIT_TRY(CheckRange("exponential_decay_length_penalty's start", decay->start, -kMaxLength, kMaxLength));
    FRIT_REQUIRE(decay->factor >= 0, "exponential_decay_length_penalty's factor must not be negative");
  }
  FRIT_REQUIRE(std::isfinite(length_penalty), "length_penalty must be a finite number");
  if (!do_sample) return OkStatus();
  if (num_beams > 1) return Unsupported("sampling does not combine with beams: set do_sample or num_beams, not both");
  FRIT_REQUIRE(temperature > 0 && std::isfinite(temperature), "temperature is ", temperature,
               ", but must be positive; for the likeliest tokens, switch sampling off");
  FRIT_TRY(CheckRange("top_k", top_k, 0, kMaxLength));
  FRIT_REQUIRE(top_p >= 0 && top_p <= 1, "top_p is ", top_p, ", but must be from 0 to 1");
  FRIT_REQUIRE(min_p >= 0 && min_p <= 1, "min_p is ", min_p, ", but must be from 0 to 1");
  FRIT_REQUIRE(typical_p > 0, "typical_p is ", typical_p, ", but must be positive");
  return OkStatus();
}

}  // namespace frit::generate
