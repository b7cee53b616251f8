#include "src/api/generation_settings.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"

namespace frit::api {
namespace {

using generate::Settings;
// Not ordered_json, which copies its members as it grows, recursing as deep as they nest.
using Json = nlohmann::json;

// Each returns what it expected, or null if the value is that.
const char* Read(const Json& json, int64_t& value) {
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
    FRIT_MEMBER(eos_token_id),
    FRIT_MEMBER(decoder_start_token_id),
    FRIT_MEMBER(num_return_sequences),
    FRIT_MEMBER(repetition_penalty),
    FRIT_MEMBER(no_repeat_ngram_size),
    FRIT_MEMBER(forced_bos_token_id),
    FRIT_MEMBER(forced_eos_token_id),
    FRIT_MEMBER(suppress_tokens),
    FRIT_MEMBER(begin_suppress_tokens),
    FRIT_MEMBER(do_sample),
    FRIT_MEMBER(temperature),
    FRIT_MEMBER(top_k),
    FRIT_MEMBER(top_p),
    FRIT_MEMBER(seed),
    FRIT_MEMBER(num_beams),
    FRIT_MEMBER(length_penalty),
    FRIT_MEMBER(early_stopping),
};
#undef FRIT_MEMBER

Status ApplyKnown(const Json& object, Settings& settings) {
  for (const Member& member : kMembers) {
    const auto found = object.find(member.name);
    const char* expected = found != object.end() ? member.read(*found, settings) : nullptr;
    FRIT_REQUIRE(expected == nullptr, member.name, " must be ", expected);
  }
  return OkStatus();
}

// An empty object if there is no file.
StatusOr<Json> ReadObject(const std::string& path) {
  if (path.empty()) return Json::object();
  std::ifstream file(path);
  Json json = Json::parse(file, nullptr, /*allow_exceptions=*/false);
  FRIT_REQUIRE(json.is_object(), path, " does not hold a JSON object");
  return json;
}

}  // namespace

StatusOr<Settings> ReadDefaultSettings(const generate::Files& files) {
  Settings settings;
  FRIT_ASSIGN(const Json config, ReadObject(files.config));
  for (const char* name : {"max_position_embeddings", "n_positions", "max_target_positions"}) {
    // T5 lists a number of positions, but its relative bias has no limit.
    if (!config.contains(name) || config.contains("relative_attention_num_buckets")) continue;
    if (int64_t positions = 0; Read(config[name], positions) == nullptr && positions > 0)
      settings.positions = positions;
  }
  // Older models keep their settings in config.json.
  FRIT_ASSIGN(const Json defaults, ReadObject(files.generation_config));
  const bool has_own_file = !files.generation_config.empty();
  FRIT_TRY(Annotate(ApplyKnown(has_own_file ? defaults : config, settings),
                    has_own_file ? files.generation_config : files.config));
  return settings;
}

Status ApplySettings(std::string_view json, Settings& settings) {
  const Json object = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  FRIT_REQUIRE(object.is_object(), "the settings are not a JSON object");
  const auto spell = [](std::string* text, const Member& member) { text->append(member.name); };
  for (const auto& item : object.items()) {
    FRIT_REQUIRE(std::ranges::count(kMembers, item.key(), &Member::name) > 0, "unknown setting '", item.key(),
                 "'; the settings are ", absl::StrJoin(kMembers, ", ", spell));
  }
  // A length that the caller gives replaces the model's, whichever way that is counted.
  if (object.contains("max_length")) settings.max_new_tokens.reset();
  if (object.contains("min_length")) settings.min_new_tokens.reset();
  return ApplyKnown(object, settings);
}

}  // namespace frit::api
