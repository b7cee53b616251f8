#include "src/base/letter_case.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "src/base/system/system.h"
#include "src/base/utf8.h"

namespace frit {
namespace {

char32_t ChangeLetter(char32_t letter, LetterCase letter_case, bool turkic, const os::LetterCases& tables) {
  if (letter_case == LetterCase::kLower) return turkic && letter == U'I' ? U'\u0131' : tables.lower(letter);
  return turkic && letter == U'i' ? U'\u0130' : tables.upper(letter);
}

}  // namespace

StatusOr<std::string> ChangeCase(std::string_view text, LetterCase letter_case, std::string_view locale) {
  const std::string_view language = locale.substr(0, locale.find_first_of("_-."));
  const bool turkic = language == "tr" || language == "az";
  if (!turkic && std::all_of(text.begin(), text.end(), absl::ascii_isascii)) {
    return letter_case == LetterCase::kLower ? absl::AsciiStrToLower(text) : absl::AsciiStrToUpper(text);
  }
  const os::LetterCases tables = os::FindLetterCases();
  if (tables.lower == nullptr) return Unsupported("changing the case of non-ASCII text needs the C.UTF-8 locale");

  // Most letters stay, so the text is copied in the runs between those that change.
  std::string result;
  result.reserve(text.size());
  const char* copied = text.data();
  while (!text.empty()) {
    const char* start = text.data();
    const char32_t letter = TakeUtf8(text);
    const char32_t changed = letter == kNotUtf8 ? letter : ChangeLetter(letter, letter_case, turkic, tables);
    if (changed == letter) continue;
    if (start != copied) result.append(copied, start - copied);
    AppendUtf8(changed, result);
    copied = text.data();
  }
  result.append(copied, text.data() - copied);
  return result;
}

}  // namespace frit
