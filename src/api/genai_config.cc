#include "src/api/genai_config.h"

#include <filesystem>
#include <sstream>

#include "src/api/python_json.h"
#include "src/base/paths.h"

namespace frit::api {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// A member of a graph's "inputs" or "outputs", and the name that the loop knows it by.
struct Role {
  std::string_view list, member, usual;
  std::string_view unlisted = {};  // genai's name where the member is missing, if that is not the usual one.
};

constexpr Role kDecoderRoles[] = {
    {"inputs", "input_ids", "input_ids"},
    {"inputs", "inputs_embeds", "inputs_embeds"},
    {"inputs", "attention_mask", "attention_mask"},
    {"inputs", "position_ids", "position_ids"},
    {"inputs", "encoder_hidden_states", "encoder_hidden_states"},
    {"inputs", "encoder_attention_mask", "encoder_attention_mask"},
    {"outputs", "logits", "logits"},
    {"inputs", "past_key_names", "past_key_values.%d.key"},
    {"outputs", "present_key_names", "present.%d.key"},
    {"inputs", "past_value_names", "past_key_values.%d.value"},
    {"outputs", "present_value_names", "present.%d.value"},
    {"inputs", "past_names", "past_%d"},
    {"outputs", "present_names", "present_%d"},
    {"inputs", "past_conv_names", "past.%d.conv", "past_key_values.%d.conv_state"},
    {"outputs", "present_conv_names", "present.%d.conv", "present.%d.conv_state"},
    {"inputs", "past_recurrent_names", "past.%d.recurrent", "past_key_values.%d.recurrent_state"},
    {"outputs", "present_recurrent_names", "present.%d.recurrent", "present.%d.recurrent_state"},
    {"inputs", "cross_past_key_names", "past_key_cross_%d"},
    {"inputs", "cross_past_value_names", "past_value_cross_%d"},
};
constexpr Role kEncoderRoles[] = {
    {"inputs", "input_ids", "input_ids"},
    {"inputs", "attention_mask", "attention_mask"},
    {"inputs", "audio_features", "input_features", "audio_features"},
    {"outputs", "encoder_hidden_states", "last_hidden_state"},
    {"outputs", "cross_present_key_names", "present_key_cross_%d"},
    {"outputs", "cross_present_value_names", "present_value_cross_%d"},
};
constexpr Role kEmbeddingRoles[] = {{"inputs", "input_ids", "input_ids"},
                                    {"outputs", "inputs_embeds", "inputs_embeds"}};

// The members of "search" that mean what they do in Hugging Face's files.
constexpr const char* kSearchMembers[] = {
    "do_sample", "early_stopping",       "length_penalty",     "min_length",  "no_repeat_ngram_size",
    "num_beams", "num_return_sequences", "repetition_penalty", "temperature", "top_k",
    "top_p"};

// Null if there is no such member, or no object.
const Json& At(const Json& object, std::string_view name) {
  static const Json kNull;
  return object.contains(name) ? object[name] : kNull;
}

Status ReadGraph(const Json& model, std::string_view part, Span<const Role> roles, const fs::path& folder,
                 std::string& file, generate::Aliases& aliases) {
  const Json& graph = At(model, part);
  if (const Json& name = At(graph, "filename"); !name.is_null() && name != Json(std::string())) {
    FRIT_REQUIRE(name.is_string(), "model.", part, ".filename must be a string");
    const std::string relative = PathInsideFolder(name.get<std::string>());
    FRIT_REQUIRE(!relative.empty(), "model.", part, ".filename is ", name.dump(),
                 ", but must be a path inside the model's folder");
    file = (folder / relative).string();
  }
  for (const auto& [list, member, usual, unlisted] : roles) {
    const Json& name = At(At(graph, list), member);
    FRIT_REQUIRE(name.is_null() || name.is_string(), "model.", part, ".", list, ".", member, " must be a string");
    const std::string own = name.is_null() ? std::string(unlisted) : name.get<std::string>();
    if (!own.empty()) aliases.push_back({own, std::string(usual)});
  }
  return OkStatus();
}

Status ReadGraphs(const Json& model, generate::Files& files) {
  const Json& decoder = At(model, "decoder");
  if (!At(decoder, "pipeline").empty()) {
    return Unsupported("the decoder is a pipeline of graphs, as for an NPU; export the model for the CPU or for CUDA");
  }
  if (At(decoder, "inputs").contains("block_table")) {
    return Unsupported(
        "the decoder is made for onnxruntime-genai's own paged KV cache, and Frit pages that of a plain "
        "decoder; export the model without use_paged_attention");
  }
  const fs::path folder = fs::path(files.genai_config).parent_path();
  FRIT_TRY(ReadGraph(model, "decoder", kDecoderRoles, folder, files.decoder, files.decoder_aliases));
  FRIT_REQUIRE(!files.decoder.empty(), "model.decoder.filename is missing");
  FRIT_TRY(ReadGraph(model, "encoder", kEncoderRoles, folder, files.encoder, files.encoder_aliases));
  return ReadGraph(model, "embedding", kEmbeddingRoles, folder, files.embedding, files.embedding_aliases);
}

// Moved, since a copy recurses as deep as the value nests.
void Take(Json& from, const char* name, Json& settings) {
  if (!At(from, name).is_null()) settings[name] = std::move(from[name]);
}

bool IsPositive(const Json& value) { return value.is_number() && value > 0; }

Status TranslateSearch(Json& search, const Json& context_length, Json& settings) {
  for (const char* name : kSearchMembers) Take(search, name, settings);
  // These are genai's ways to switch something off. A caller who switches sampling on should then get some.
  for (const auto& [name, greedy] : {std::pair("top_k", 1), std::pair("temperature", 0)}) {
    if (At(settings, name) != greedy) continue;
    settings[name] = nullptr;
    settings["do_sample"] = false;
  }
  if (At(settings, "top_p") == 0) settings["top_p"] = 1;
  if (const Json& seed = At(search, "random_seed"); seed.is_number_unsigned()) settings["seed"] = seed;

  FRIT_REQUIRE(context_length.is_null() || context_length.is_number(), "context_length must be an integer");
  if (At(search, "max_length") != 0) Take(search, "max_length", settings);
  if (IsPositive(context_length)) {
    settings["max_position_embeddings"] = context_length;
    const Json& length = At(settings, "max_length");
    if (length.is_null() || (length.is_number() && length > context_length)) settings["max_length"] = context_length;
  }
  if (settings.contains("max_length")) settings["max_new_tokens"] = nullptr;
  return OkStatus();
}

// Parses only this member, which comes early in a file of megabytes.
StatusOr<std::map<std::string, int64_t>> ReadAddedTokens(const std::string& tokenizer) {
  FRIT_ASSIGN(std::string text, ReadWholeFile(tokenizer));
  const size_t list = text.find('[', text.find(R"("added_tokens")"));
  std::map<std::string, int64_t> tokens;
  try {
    Json entries;
    if (list != std::string::npos) std::istringstream(text.substr(list)) >> entries;
    for (const Json& entry : entries) tokens[entry.at("content").get<std::string>()] = entry.at("id").get<int64_t>();
  } catch (const Json::exception&) {
    return Invalid(tokenizer, ": added_tokens must be a list of objects with an id and a content");
  }
  return tokens;
}

// genai leaves Whisper's prompt to its caller, so only the tokenizer knows the tokens for it.
Status AddWhisperTokens(const std::string& tokenizer, const Json& vocabulary, Json& settings) {
  constexpr int kEnglishOnlyVocabulary = 51864;
  constexpr int kFirstTimestampWithin = 50;  // A second, as in every published Whisper.
  FRIT_ASSIGN(const auto tokens, ReadAddedTokens(tokenizer));
  const auto token = [&](const char* name) { return tokens.contains(name) ? Json(tokens.at(name)) : Json(); };
  settings["decoder_start_token_id"] = token("<|startoftranscript|>");
  settings["no_timestamps_token_id"] = token("<|notimestamps|>");
  settings["max_initial_timestamp_index"] = kFirstTimestampWithin;
  settings["is_multilingual"] = vocabulary != kEnglishOnlyVocabulary;
  if (vocabulary == kEnglishOnlyVocabulary || !tokens.contains("<|translate|>") || !tokens.contains("<|transcribe|>")) {
    return OkStatus();
  }
  settings["task"] = "transcribe";
  settings["task_to_id"] = {{"translate", token("<|translate|>")}, {"transcribe", token("<|transcribe|>")}};
  for (const auto& [name, id] : tokens) {
    const bool is_language = id > settings["decoder_start_token_id"] && id < tokens.at("<|translate|>");
    if (is_language) settings["lang_to_id"][name] = id;
  }
  return OkStatus();
}

}  // namespace

Status ReadGenaiLayout(generate::Files& files) {
  FRIT_ASSIGN(const Json config, ReadJsonObject(files.genai_config));
  return Annotate(ReadGraphs(At(config, "model"), files), files.genai_config);
}

StatusOr<Json> ReadGenaiSettings(const generate::Files& files) {
  FRIT_ASSIGN(Json config, ReadJsonObject(files.genai_config));
  Json& model = config["model"];
  Json settings = Json::object();
  FRIT_TRY(Annotate(TranslateSearch(config["search"], At(model, "context_length"), settings), files.genai_config));
  for (const char* name : {"eos_token_id", "decoder_start_token_id"}) Take(model, name, settings);
  if (At(model, "type") != "whisper") {
    Take(model, "bos_token_id", settings);  // Whisper's is its end token, and starts nothing.
    return settings;
  }
  settings["model_type"] = "whisper";
  if (files.generation_config.empty() && !files.tokenizer.empty()) {
    FRIT_TRY(AddWhisperTokens(files.tokenizer, At(model, "vocab_size"), settings));
  }
  return settings;
}

}  // namespace frit::api
