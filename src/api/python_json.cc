#include "src/api/python_json.h"

#include "src/base/paths.h"

namespace frit::api {
namespace {

// The replacements are as long as the words, so that an error's column stays right.
void ReplaceNonFinite(std::string& text) {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {{"Infinity", "1.0e+308"}, {"NaN", R"("?")"}};
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) {
      i += text[i] == '\\' ? 1 : 0;
      continue;
    }
    for (const auto& [word, replacement] : kWords) {
      if (!std::string_view(text).substr(i).starts_with(word)) continue;
      text.replace(i, word.size(), replacement);
      i += word.size() - 1;
    }
  }
}

}  // namespace

StatusOr<nlohmann::json> ParseJsonObject(std::string text) {
  ReplaceNonFinite(text);
  try {
    nlohmann::json json = nlohmann::json::parse(text);
    FRIT_REQUIRE(json.is_object(), "not a JSON object, but a value of type ", json.type_name());
    return json;
  } catch (const nlohmann::json::exception& error) {
    // The library's message starts with a code in brackets, and may end with any amount of the text.
    const std::string_view message = error.what();
    return Invalid("not a JSON object: ", message.substr(message.find(' ') + 1, 300));
  }
}

StatusOr<nlohmann::json> ReadJsonObject(const std::string& path) {
  if (path.empty()) return nlohmann::json::object();
  FRIT_ASSIGN(std::string text, ReadWholeFile(path));
  StatusOr<nlohmann::json> json = ParseJsonObject(std::move(text));
  FRIT_TRY(Annotate(json.status(), path));
  return json;
}

}  // namespace frit::api
