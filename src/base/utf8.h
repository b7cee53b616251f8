#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace frit {

// Takes the code point that `text` starts with off it. If that is not valid UTF-8, takes one byte and gives nothing.
std::optional<char32_t> TakeUtf8(std::string_view& text);
// A number that is no code point becomes U+FFFD.
void AppendUtf8(char32_t point, std::string& text);

// Empty unless `text` is valid UTF-8.
std::optional<std::u32string> DecodeUtf8(std::string_view text);
std::string EncodeUtf8(std::u32string_view points);

}  // namespace frit
