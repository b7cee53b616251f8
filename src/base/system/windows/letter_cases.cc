// Letter cases, from the tables of Windows.

#include "src/base/system/windows/win32.h"

namespace frit::os {
namespace {

template <DWORD Case>
char32_t ChangeCase(char32_t letter) {
  constexpr char32_t kFirstPair = 0x10000, kHigh = 0xD800, kLow = 0xDC00;
  const bool is_pair = letter >= kFirstPair;
  const int count = is_pair ? 2 : 1;
  const wchar_t units[] = {static_cast<wchar_t>(is_pair ? kHigh + ((letter - kFirstPair) >> 10) : letter),
                           static_cast<wchar_t>(kLow + letter % 1024)};
  wchar_t changed[2];
  // Without the second flag the tables are those for files' names, which lack some letters.
  if (LCMapStringEx(LOCALE_NAME_INVARIANT, Case | LCMAP_LINGUISTIC_CASING, units, count, changed, count, nullptr,
                    nullptr, 0) != count) {
    return letter;
  }
  return is_pair ? kFirstPair + ((changed[0] - kHigh) << 10) + (changed[1] - kLow) : changed[0];
}

}  // namespace

LetterCases FindLetterCases() { return {.lower = ChangeCase<LCMAP_LOWERCASE>, .upper = ChangeCase<LCMAP_UPPERCASE>}; }

}  // namespace frit::os
