#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace frit {

inline constexpr char32_t kNotUtf8 = 0xFFFFFFFF;

// Takes the code point that `text` starts with off it, or else one byte, and gives kNotUtf8.
char32_t TakeUtf8(std::string_view& text);
// A number that is no code point becomes U+FFFD.
void AppendUtf8(char32_t point, std::string& text);

// Empty unless `text` is valid UTF-8.
std::optional<std::u32string> DecodeUtf8(std::string_view text);
std::string EncodeUtf8(std::u32string_view points);

}  // namespace frit
