#include "src/api/generation_settings.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "src/api/genai_config.h"
#include "src/api/python_json.h"

namespace frit::api {
namespace {

using generate::Settings;
using Json = nlohmann::json;

// Each returns what it expected, or null if the value is that.
const char* Read(const Json& json, int64_t& value) {
  // Training scripts leave such values as "top_k": 0.0.
  if (json.is_number_float() && std::abs(json.get<double>()) < 1e15 && json == json.get<int64_t>()) {
    value = json.get<int64_t>();
    return nullptr;
  }
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) return "an integer";
  value = json.get<int64_t>();
  return nullptr;
}

const char* Read(const Json& json, uint64_t& value) {
  if (!json.is_number_unsigned()) return "an integer that is not negative";
  value = json.get<uint64_t>();
  return nullptr;
}

const char* Read(const Json& json, float& value) {
  if (!json.is_number()) return "a number";
  value = json.get<float>();
  return nullptr;
}

const char* Read(const Json& json, std::string& value) {
  if (!json.is_string()) return "a string";
  value = json.get<std::string>();
  return nullptr;
}

const char* Read(const Json& json, bool& value) {
  if (!json.is_boolean()) return "true or false";
  value = json.get<bool>();
  return nullptr;
}

const char* Read(const Json& json, generate::BeamStop& value) {
  using enum generate::BeamStop;
  if (!json.is_boolean() && json != "never") return R"(true, false or "never")";
  value = json.is_string() ? kWhenImpossible : json.get<bool>() ? kWhenFull : kWhenUnlikely;
  return nullptr;
}

const char* Read(const Json& json, generate::Tokens& value) {
  value.clear();
  // A lone value iterates as itself.
  for (const Json& item : json) {
    if (json.is_object() || Read(item, value.emplace_back()) != nullptr) return "a token or a list of tokens";
  }
  return nullptr;
}

template <class T>
const char* Read(const Json& json, std::optional<T>& value) {
  return Read(json, value.emplace());
}

const char* Read(const Json& json, std::vector<std::string>& value) {
  for (const Json& item : json) {
    if (json.is_object() || Read(item, value.emplace_back()) != nullptr) return "a string or a list of strings";
  }
  return nullptr;
}

const char* Read(const Json& json, generate::TokenNames& value) {
  for (const auto& item : json.items()) {
    if (!json.is_object() || Read(item.value(), value[item.key()]) != nullptr) return "an object of tokens by name";
  }
  return nullptr;
}

const char* Read(const Json& json, std::vector<generate::Tokens>& value) {
  for (const Json& item : json) {
    if (!json.is_array() || !item.is_array() || Read(item, value.emplace_back()) != nullptr) {
      return "a list of lists of tokens";
    }
  }
  return nullptr;
}

bool IsPair(const Json& json) { return json.is_array() && json.size() == 2; }

const char* Read(const Json& json, std::map<generate::Tokens, float>& value) {
  for (const Json& item : json) {
    generate::Tokens phrase;
    if (!json.is_array() || !IsPair(item) || Read(item[0], phrase) != nullptr ||
        Read(item[1], value[phrase]) != nullptr) {
      return "a list of pairs [[token, ...], bias]";
    }
  }
  return nullptr;
}

const char* Read(const Json& json, std::optional<generate::LengthDecay>& value) {
  if (!IsPair(json) || Read(json[0], value.emplace().start) != nullptr || !json[1].is_number()) {
    return "a pair [start, factor]";
  }
  value->factor = json[1].get<double>();
  return nullptr;
}

const char* Read(const Json& json, std::vector<generate::ForcedToken>& value) {
  for (const Json& item : json) {
    auto& [position, token] = value.emplace_back();
    if (!json.is_array() || !IsPair(item) || Read(item[0], position) != nullptr ||
        (!item[1].is_null() && Read(item[1], token) != nullptr)) {
      return "a list of pairs [position, token or null]";
    }
  }
  return nullptr;
}

struct Member {
  std::string_view name;
  const char* (*read)(const Json&, Settings&);
};

template <auto kField>
const char* ReadField(const Json& json, Settings& settings) {
  settings.*kField = Settings().*kField;
  return json.is_null() ? nullptr : Read(json, settings.*kField);
}

#define FRIT_MEMBER(name) \
  Member { #name, ReadField<&Settings::name> }
constexpr Member kMembers[] = {
    FRIT_MEMBER(max_new_tokens),
    FRIT_MEMBER(min_new_tokens),
    FRIT_MEMBER(max_length),
    FRIT_MEMBER(min_length),
    FRIT_MEMBER(max_time),
    FRIT_MEMBER(eos_token_id),
    FRIT_MEMBER(bos_token_id),
    FRIT_MEMBER(decoder_start_token_id),
    FRIT_MEMBER(num_return_sequences),
    FRIT_MEMBER(cache_salt),
    FRIT_MEMBER(repetition_penalty),
    FRIT_MEMBER(no_repeat_ngram_size),
    FRIT_MEMBER(forced_bos_token_id),
    FRIT_MEMBER(forced_eos_token_id),
    FRIT_MEMBER(suppress_tokens),
    FRIT_MEMBER(begin_suppress_tokens),
    FRIT_MEMBER(bad_words_ids),
    FRIT_MEMBER(sequence_bias),
    FRIT_MEMBER(encoder_repetition_penalty),
    FRIT_MEMBER(encoder_no_repeat_ngram_size),
    FRIT_MEMBER(exponential_decay_length_penalty),
    FRIT_MEMBER(remove_invalid_values),
    FRIT_MEMBER(renormalize_logits),
    FRIT_MEMBER(do_sample),
    FRIT_MEMBER(temperature),
    FRIT_MEMBER(top_k),
    FRIT_MEMBER(top_p),
    FRIT_MEMBER(min_p),
    FRIT_MEMBER(typical_p),
    FRIT_MEMBER(epsilon_cutoff),
    FRIT_MEMBER(eta_cutoff),
    FRIT_MEMBER(seed),
    FRIT_MEMBER(num_beams),
    FRIT_MEMBER(length_penalty),
    FRIT_MEMBER(early_stopping),
};
constexpr Member kForcedIds = FRIT_MEMBER(forced_decoder_ids);
// In another model's files, these names may mean anything.
constexpr Member kWhisperMembers[] = {
    FRIT_MEMBER(language),
    FRIT_MEMBER(task),
    FRIT_MEMBER(return_timestamps),
    FRIT_MEMBER(is_multilingual),
    FRIT_MEMBER(lang_to_id),
    FRIT_MEMBER(task_to_id),
    FRIT_MEMBER(no_timestamps_token_id),
    FRIT_MEMBER(max_initial_timestamp_index),
    FRIT_MEMBER(prompt_ids),
    kForcedIds,
};
#undef FRIT_MEMBER

// Members that change no token.
constexpr std::string_view kHarmless[] = {
    // Results have no padding, and are only tokens and scores.
    "pad_token_id", "output_attentions", "output_hidden_states", "output_logits", "output_scores",
    "return_dict_in_generate", "alignment_heads",
    // How transformers computes.
    "use_cache", "cache_implementation", "cache_config", "max_cache_len", "return_legacy_cache", "compile_config",
    "disable_compile", "continuous_batching_config", "low_memory", "prefill_chunk_size",
    // Speculative decoding.
    "use_mtp", "is_assistant", "num_assistant_tokens", "num_assistant_tokens_schedule",
    "assistant_confidence_threshold", "assistant_early_exit", "assistant_ensemble_weight", "assistant_lookbehind",
    "target_lookbehind", "prompt_lookup_num_tokens", "max_matching_ngram_size", "speculation_type",
    // These act only with num_beam_groups, with no_speech_threshold or a list of temperatures, or past 30 seconds.
    "diversity_penalty", "logprob_threshold", "compression_ratio_threshold", "condition_on_prev_tokens",
    "prev_sot_token_id",
    // Where the file came from.
    "transformers_version", "_from_model_config", "_commit_hash"};

// A member that would change the tokens, and that Frit does not implement.
struct Lack {
  std::string_view name;
  std::string_view neutral;  // As JSON. null is neutral too.
  bool (*matters)(const Settings&) = [](const Settings& /*settings*/) { return true; };
  std::string_view why = "Frit does not implement it";
};

constexpr Lack kLacks[] = {
    {.name = "stop_strings", .neutral = "[]", .why = "that needs a tokenizer, which only Frit's Python package has"},
    {"guidance_scale", "1"},
    {"token_healing", "false"},
    {"watermarking_config", "null"},
    {"constraints", "[]"},
    {"force_words_ids", "[]"},
    {"top_h", "null", [](const Settings& s) { return s.do_sample; }},
    {"num_beam_groups", "1", [](const Settings& s) { return s.num_beams > 1; }},
    {"dola_layers", "null", [](const Settings& s) { return s.num_beams == 1; }},
    {"penalty_alpha", "0", [](const Settings& s) { return s.num_beams == 1 && !s.do_sample && s.top_k > 1; }},
    {"no_speech_threshold", "null", [](const Settings& s) { return s.is_whisper; }},
};

bool AsksFor(const Json& object, const Lack& lack) {
  const auto found = object.find(lack.name);
  return found != object.end() && !found->is_null() && *found != Json::parse(lack.neutral);
}

Status Apply(Span<const Member> members, const Json& object, Settings& settings) {
  for (const Member& member : members) {
    const auto found = object.find(member.name);
    const char* expected = found != object.end() ? member.read(*found, settings) : nullptr;
    FRIT_REQUIRE(expected == nullptr, member.name, " must be ", expected);
  }
  return OkStatus();
}

// Whether the member is there, and has this value.
bool Holds(const Json& object, std::string_view name, const Json& value) {
  return object.contains(name) && object[name] == value;
}

bool IsSet(const Json& object, std::string_view name) { return object.contains(name) && !object[name].is_null(); }

std::optional<int64_t> Positions(const Json& config) {
  // T5 lists a number of positions, but its relative bias has no limit.
  if (config.contains("relative_attention_num_buckets")) return std::nullopt;
  for (const char* name : {"max_target_positions", "n_positions", "max_position_embeddings"}) {
    if (int64_t count = 0; config.contains(name) && Read(config[name], count) == nullptr && count > 0) return count;
  }
  return std::nullopt;
}

Status CheckNames(const Json& object) {
  const auto spell = [](std::string* text, const Member& member) { text->append(member.name); };
  for (const auto& item : object.items()) {
    const std::string& name = item.key();
    FRIT_REQUIRE(std::ranges::count(kMembers, name, &Member::name) + std::ranges::count(kHarmless, name) +
                         std::ranges::count(kWhisperMembers, name, &Member::name) +
                         std::ranges::count(kLacks, name, &Lack::name) >
                     0,
                 "unknown setting '", name, "'; the settings are ", absl::StrJoin(kMembers, ", ", spell),
                 ", and for Whisper ", absl::StrJoin(kWhisperMembers, ", ", spell));
  }
  return OkStatus();
}

Status ApplyWhisperCall(const Json& object, Settings& settings) {
  for (const Member& member : kWhisperMembers) {
    FRIT_REQUIRE(settings.is_whisper || !IsSet(object, member.name) || Holds(object, member.name, false), member.name,
                 " is only for Whisper, and this model's config.json and generation_config.json are not Whisper's");
  }
  FRIT_TRY(Apply(kWhisperMembers, object, settings));
  FRIT_REQUIRE(settings.is_multilingual || !(IsSet(object, "language") || IsSet(object, "task")),
               "the model is English-only, so it takes neither language nor task");
  return OkStatus();
}

// What genai_config.json says overrides the other files.
Status ApplyGenaiConfig(const generate::Files& files, Settings& settings) {
  if (files.genai_config.empty()) return OkStatus();
  FRIT_ASSIGN(const Json object, ReadGenaiSettings(files));
  if (const std::optional<int64_t> positions = Positions(object)) settings.positions = positions;
  settings.is_whisper |= Holds(object, "model_type", "whisper");
  FRIT_TRY(Annotate(Apply(kMembers, object, settings), files.genai_config));
  return Annotate(Apply(kWhisperMembers, object, settings), files.tokenizer);
}

}  // namespace

StatusOr<DefaultSettings> DefaultSettings::Read(const generate::Files& files) {
  FRIT_ASSIGN(const Json config, ReadJsonObject(files.config));
  FRIT_ASSIGN(const Json own, ReadJsonObject(files.generation_config));
  // Older models keep their settings in config.json.
  const bool has_own_file = !files.generation_config.empty();
  const Json& object = has_own_file ? own : config;
  DefaultSettings defaults;
  defaults.file_ = has_own_file ? files.generation_config : files.config;

  Settings& settings = defaults.settings_;
  settings.positions = Positions(config);
  settings.is_whisper =
      Holds(config, "model_type", "whisper") || IsSet(object, "no_timestamps_token_id") || IsSet(object, "lang_to_id");
  FRIT_TRY(Annotate(Apply(kMembers, object, settings), defaults.file_));
  if (Holds(object, "force_bos_token_to_be_generated", true) && !settings.bos_token_id.empty()) {
    settings.forced_bos_token_id = settings.bos_token_id[0];
  }
  if (settings.is_whisper) {
    FRIT_TRY(Annotate(Apply(kWhisperMembers, object, settings), defaults.file_));
    if (!IsSet(object, "forced_decoder_ids")) FRIT_TRY(Annotate(Apply({kForcedIds}, config, settings), files.config));
  }
  FRIT_TRY(ApplyGenaiConfig(files, settings));
  for (const Lack& lack : kLacks) {
    if (AsksFor(object, lack)) defaults.lacking_.insert(lack.name);
  }
  if (IsSet(object, "stop_strings")) {
    const char* expected = api::Read(object["stop_strings"], defaults.stop_strings_);
    FRIT_REQUIRE(expected == nullptr, defaults.file_, ": stop_strings must be ", expected);
  }
  defaults.has_encoder_ = !files.encoder.empty();
  return defaults;
}

std::string DefaultSettings::Describe() const {
  const auto or_null = [](std::optional<int64_t> value) { return value ? Json(*value) : Json(); };
  const Json description = {
      {"eos_token_id", settings_.eos_token_id},
      {"stop_strings", stop_strings_},
      {"max_length", or_null(settings_.max_length)},
      {"max_new_tokens", or_null(settings_.max_new_tokens)},
      {"positions", or_null(settings_.positions)},
      {"num_beams", settings_.num_beams},
      {"num_return_sequences", settings_.num_return_sequences},
      {"do_sample", settings_.do_sample},
      {"is_whisper", settings_.is_whisper},
      {"has_encoder", has_encoder_},
  };
  return description.dump();
}

StatusOr<Settings> DefaultSettings::With(std::string_view json) const {
  const StatusOr<Json> parsed = ParseJsonObject(std::string(json));
  FRIT_TRY(Annotate(parsed.status(), "the settings"));
  const Json& object = *parsed;
  FRIT_TRY(CheckNames(object));
  Settings settings = settings_;
  // A length that the caller gives replaces the model's, whichever way that is counted.
  if (object.contains("max_length")) settings.max_new_tokens.reset();
  if (object.contains("min_length")) settings.min_new_tokens.reset();
  FRIT_TRY(Apply(kMembers, object, settings));
  // As in transformers, a caller's null switches top_k off.
  if (Holds(object, "top_k", nullptr)) settings.top_k = 0;
  FRIT_TRY(ApplyWhisperCall(object, settings));

  for (const Lack& lack : kLacks) {
    const bool in_call = object.contains(lack.name);
    if (!(in_call ? AsksFor(object, lack) : lacking_.contains(lack.name)) || !lack.matters(settings)) continue;
    return Unsupported(lack.name, " is set", in_call ? "" : StrCat(" in ", file_), ", but ", lack.why,
                       ". To generate without it, pass null for it");
  }
  return settings;
}

}  // namespace frit::api
