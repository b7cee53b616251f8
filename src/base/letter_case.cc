#include "src/base/letter_case.h"

#include <algorithm>
#include <clocale>
#include <cwctype>

#include "absl/strings/ascii.h"
#include "src/base/utf8.h"

namespace frit {
namespace {

// Null if the C library has no Unicode tables. Those of utf8proc are slower to read, and make a capital of the sharp s.
locale_t UnicodeLocale() {
  static locale_t locale = [] {
    locale_t neutral = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return neutral != nullptr ? neutral : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  return locale;
}

char32_t ChangeLetter(char32_t letter, LetterCase letter_case, bool turkic, locale_t tables) {
  if (letter_case == LetterCase::kLower) return turkic && letter == U'I' ? U'\u0131' : towlower_l(letter, tables);
  return turkic && letter == U'i' ? U'\u0130' : towupper_l(letter, tables);
}

}  // namespace

StatusOr<std::string> ChangeCase(std::string_view text, LetterCase letter_case, std::string_view locale) {
  const std::string_view language = locale.substr(0, locale.find_first_of("_-."));
  const bool turkic = language == "tr" || language == "az";
  if (!turkic && std::all_of(text.begin(), text.end(), absl::ascii_isascii)) {
    return letter_case == LetterCase::kLower ? absl::AsciiStrToLower(text) : absl::AsciiStrToUpper(text);
  }
  const locale_t tables = UnicodeLocale();
  if (tables == nullptr) return Unsupported("changing the case of non-ASCII text needs the C.UTF-8 locale");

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
