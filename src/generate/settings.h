#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/base/shape.h"

namespace frit::generate {

using Tokens = std::vector<int64_t>;
using TokenNames = std::map<std::string, int64_t>;

// When a beam search stops looking for better results than those it holds.
enum class BeamStop : uint8_t {
  kWhenUnlikely,    // No live beam would beat them if it ended now.
  kWhenFull,        // It holds as many as it has beams.
  kWhenImpossible,  // No live beam could beat them at any length.
};

// Where beam searches differ from one library to the next. The defaults are transformers'.
struct BeamConventions {
  // What the length penalty counts, in place of the new tokens.
  bool length_has_prompt_but_no_end = false;
  // Whether the search goes on for as long as a step's best candidate could win, even if that has ended.
  bool stops_by_best_candidate = false;
  // Whether the beams that reach the full length compete with those that ended, even if the search could stop.
  bool full_length_competes = true;
};

// With each new token past `start`, ending gains by `factor`.
struct LengthDecay {
  int64_t start;
  double factor;
};

struct ForcedToken {
  int64_t position;
  std::optional<int64_t> token;
};

// How tokens are chosen. The names, and the arithmetic, are those of Hugging Face's GenerationConfig.
struct Settings {
  Status Check(std::optional<int64_t> vocabulary) const;

  // max_length and min_length count the prompt, and apply only where the other two are not set.
  std::optional<int64_t> max_new_tokens, min_new_tokens, max_length, min_length;
  std::optional<float> max_time;  // In seconds.
  Tokens eos_token_id;
  std::optional<int64_t> decoder_start_token_id;
  Tokens bos_token_id;  // The first stands in for a missing decoder_start_token_id.
  int64_t num_return_sequences = 1;
  // Frit's own. A request reuses only the prefixes of those with the same salt, so its speed tells nothing of others.
  std::string cache_salt;

  float repetition_penalty = 1;
  int64_t no_repeat_ngram_size = 0;
  std::optional<int64_t> forced_bos_token_id, forced_eos_token_id;
  Tokens suppress_tokens, begin_suppress_tokens;
  std::vector<Tokens> bad_words_ids;
  std::map<Tokens, float> sequence_bias;
  float encoder_repetition_penalty = 1;
  int64_t encoder_no_repeat_ngram_size = 0;
  std::optional<LengthDecay> exponential_decay_length_penalty;
  bool remove_invalid_values = false, renormalize_logits = false;

  bool do_sample = false;
  float temperature = 1;
  int64_t top_k = 50;
  float top_p = 1;
  float min_p = 0, typical_p = 1, epsilon_cutoff = 0, eta_cutoff = 0;
  int64_t min_tokens_to_keep = 1;
  std::optional<uint64_t> seed;

  int64_t num_beams = 1;
  float length_penalty = 1;
  BeamStop early_stopping = BeamStop::kWhenUnlikely;
  BeamConventions beam_conventions;

  // Whether a missing prompt is built as Whisper's, from the members that follow.
  bool is_whisper = false;
  std::vector<std::string> language;  // One for all rows, one for each, or none to detect it.
  std::optional<std::string> task;
  bool return_timestamps = false;
  bool is_multilingual = true;
  TokenNames lang_to_id, task_to_id;
  std::optional<int64_t> no_timestamps_token_id, max_initial_timestamp_index;
  std::vector<ForcedToken> forced_decoder_ids;
  Tokens prompt_ids;  // Earlier text, which goes before the start token.

  // The model's limit on the length of a sequence, if its graph does not show it.
  std::optional<int64_t> positions;

  // The caller's change to the model's own logits for what may follow `sequence`, before any setting applies.
  std::function<void(size_t prompt, Span<const int64_t> sequence, Span<float> logits)> edit_logits;
  // A last change to the scores of what may follow `sequence`. `step` counts its new tokens.
  std::function<void(size_t prompt, Span<const int64_t> sequence, int64_t step, Span<float> scores)> edit_scores;
  // Sees each beam's log probability after each possible token: [prompts, beams, vocabulary]. With it, even a single
  // beam is searched as one.
  std::function<void(Span<const float>)> observe_beams;
};

Status CheckToken(int64_t token, std::optional<int64_t> vocabulary);

// Gets each sequence's newest token, or kNoToken, and returns whether to go on.
using TokenCallback = std::function<bool(Span<const int64_t>)>;
inline constexpr int64_t kNoToken = -1;

enum class Finish : uint8_t { kEndToken, kLength, kTime, kCallback };

// num_return_sequences for each prompt in turn.
struct Results {
  std::vector<Tokens> sequences;  // With the prompt and any end token.
  std::vector<float> scores;      // Of a beam search only.
  std::vector<Finish> finishes;
  int64_t reused_tokens = 0;  // Of all the prompts: those that the KV cache held already.
};

}  // namespace frit::generate
