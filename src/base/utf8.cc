#include "src/base/utf8.h"

#include <bit>
#include <cstdint>

namespace frit {
namespace {

bool IsCodePoint(char32_t point) { return point <= 0x10FFFF && (point < 0xD800 || point >= 0xE000); }

int TrailingBytes(char32_t point) { return (point >= 0x80) + (point >= 0x800) + (point >= 0x10000); }

}  // namespace

char32_t TakeUtf8(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const int trailing = std::countl_one(lead) - 1;
  if (trailing == 0 || trailing > std::ssize(text)) return kNotUtf8;
  char32_t point = lead & (0x3F >> trailing);
  for (const char byte : text.substr(0, trailing)) {
    if ((byte & 0xC0) != 0x80) return kNotUtf8;
    point = point << 6 | (byte & 0x3F);
  }
  // Each code point has one encoding, its shortest.
  if (!IsCodePoint(point) || TrailingBytes(point) != trailing) return kNotUtf8;
  text.remove_prefix(trailing);
  return point;
}

void AppendUtf8(char32_t point, std::string& text) {
  if (!IsCodePoint(point)) point = 0xFFFD;
  const int trailing = TrailingBytes(point);
  text.push_back(static_cast<char>((trailing > 0 ? 0xFF80 >> trailing : 0) | point >> 6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text.push_back(static_cast<char>(0x80 | (point >> 6 * i & 0x3F)));
}

std::optional<std::u32string> DecodeUtf8(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const char32_t point = TakeUtf8(text);
    if (point == kNotUtf8) return std::nullopt;
    points.push_back(point);
  }
  return points;
}

std::string EncodeUtf8(std::u32string_view points) {
  std::string text;
  for (const char32_t point : points) AppendUtf8(point, text);
  return text;
}

}  // namespace frit
