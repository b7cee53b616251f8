#include "src/generate/whisper_prompt.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace frit::generate {
namespace {

// A model lists its languages by code, but a fine-tuned one's configuration often gives a name.
constexpr std::string_view kLanguageCodes =
    "afrikaans=af,albanian=sq,amharic=am,arabic=ar,armenian=hy,assamese=as,azerbaijani=az,bashkir=ba,basque=eu,"
    "belarusian=be,bengali=bn,bosnian=bs,breton=br,bulgarian=bg,burmese=my,cantonese=yue,castilian=es,catalan=ca,"
    "chinese=zh,croatian=hr,czech=cs,danish=da,dutch=nl,english=en,estonian=et,faroese=fo,finnish=fi,flemish=nl,"
    "french=fr,galician=gl,georgian=ka,german=de,greek=el,gujarati=gu,haitian=ht,haitian creole=ht,hausa=ha,"
    "hawaiian=haw,hebrew=he,hindi=hi,hungarian=hu,icelandic=is,indonesian=id,italian=it,japanese=ja,javanese=jw,"
    "kannada=kn,kazakh=kk,khmer=km,korean=ko,lao=lo,latin=la,latvian=lv,letzeburgesch=lb,lingala=ln,"
    "lithuanian=lt,luxembourgish=lb,macedonian=mk,malagasy=mg,malay=ms,malayalam=ml,maltese=mt,mandarin=zh,"
    "maori=mi,marathi=mr,moldavian=ro,moldovan=ro,mongolian=mn,myanmar=my,nepali=ne,norwegian=no,nynorsk=nn,"
    "occitan=oc,panjabi=pa,pashto=ps,persian=fa,polish=pl,portuguese=pt,punjabi=pa,pushto=ps,romanian=ro,"
    "russian=ru,sanskrit=sa,serbian=sr,shona=sn,sindhi=sd,sinhala=si,sinhalese=si,slovak=sk,slovenian=sl,"
    "somali=so,spanish=es,sundanese=su,swahili=sw,swedish=sv,tagalog=tl,tajik=tg,tamil=ta,tatar=tt,telugu=te,"
    "thai=th,tibetan=bo,turkish=tr,turkmen=tk,ukrainian=uk,urdu=ur,uzbek=uz,valencian=ca,vietnamese=vi,welsh=cy,"
    "yiddish=yi,yoruba=yo,";

std::string Keys(const TokenNames& names) {
  return absl::StrJoin(names, ", ", [](std::string* text, const auto& entry) {
    absl::StrAppend(text, absl::StripSuffix(absl::StripPrefix(entry.first, "<|"), "|>"));
  });
}

// `language` is as in "German", "de" or "<|de|>".
StatusOr<int64_t> LanguageToken(const std::string& language, const TokenNames& lang_to_id) {
  FRIT_REQUIRE(!lang_to_id.empty(), "language is set, but the model's generation_config.json has no lang_to_id");
  std::string code = absl::AsciiStrToLower(language);
  for (std::string_view entry : absl::StrSplit(kLanguageCodes, ',')) {
    if (absl::ConsumePrefix(&entry, StrCat(code, "="))) code = entry;
  }
  const auto found = lang_to_id.find(code.starts_with("<|") ? code : StrCat("<|", code, "|>"));
  FRIT_REQUIRE(found != lang_to_id.end(), "the model has no language '", language, "'; it has ", Keys(lang_to_id));
  return found->second;
}

// The start token, then what older configurations force. They leave a language to be detected as kNoToken.
StatusOr<Tokens> Opening(const Settings& settings, int64_t start) {
  Tokens tokens = {start};
  const std::vector<ForcedToken>& forced = settings.forced_decoder_ids;
  if (settings.task || !settings.language.empty() || forced.empty() || forced[0].position != 1) return tokens;
  for (const auto& [position, token] : forced) {
    FRIT_REQUIRE(position == std::ssize(tokens), "forced_decoder_ids has no entry for position ", tokens.size());
    tokens.push_back(token.value_or(kNoToken));
  }
  return tokens;
}

// kNoToken if the prompt names no task.
StatusOr<int64_t> TaskToken(const Settings& settings) {
  if (!settings.task && (settings.language.empty() || settings.task_to_id.empty())) return kNoToken;
  FRIT_REQUIRE(!settings.task_to_id.empty(), "task is set, but the model's generation_config.json has no task_to_id");
  const std::string task = settings.task.value_or("transcribe");
  const auto found = settings.task_to_id.find(task);
  FRIT_REQUIRE(found != settings.task_to_id.end(), "the model has no task '", task, "'; it has ",
               Keys(settings.task_to_id));
  return found->second;
}

}  // namespace

StatusOr<std::vector<Tokens>> WhisperPrompts(const Settings& settings, int64_t start, size_t rows,
                                             LanguageDetector detect) {
  FRIT_ASSIGN(Tokens prompt, Opening(settings, start));
  FRIT_ASSIGN(const int64_t task, TaskToken(settings));
  if (prompt.size() == 1) prompt.push_back(kNoToken);

  Tokens languages;
  for (const std::string& language : settings.language) {
    FRIT_ASSIGN(languages.emplace_back(), LanguageToken(language, settings.lang_to_id));
  }
  if (languages.empty() && prompt[1] == kNoToken && !settings.lang_to_id.empty()) {
    Tokens known;
    for (const auto& [name, token] : settings.lang_to_id) known.push_back(token);
    FRIT_ASSIGN(languages, detect(known));
  }
  if (languages.size() <= 1) languages = Tokens(rows, languages.empty() ? prompt[1] : languages[0]);
  FRIT_REQUIRE(languages.size() == rows, "language lists ", languages.size(), " languages for a batch of ", rows);

  std::vector<Tokens> prompts(rows, prompt);
  for (size_t row = 0; row < rows; ++row) {
    Tokens& tokens = prompts[row];
    tokens[1] = languages[row];
    tokens.push_back(task);
    std::erase(tokens, kNoToken);
    if (tokens.size() > 1 && tokens.back() == settings.no_timestamps_token_id) tokens.pop_back();
    if (!settings.return_timestamps && settings.no_timestamps_token_id) {
      tokens.push_back(*settings.no_timestamps_token_id);
    }
    tokens.insert(tokens.begin(), settings.prompt_ids.begin(), settings.prompt_ids.end());
  }
  return prompts;
}

}  // namespace frit::generate
