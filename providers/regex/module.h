#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace frit {

struct Regex {
  // Finds the longest of the first matches that start at byte `from` of a text, or later.
  std::function<std::optional<std::string_view>(std::string_view text, size_t from)> find;
  // Whether the whole text matches, which takes one pass and not two.
  std::function<bool(std::string_view text)> matches;
};

}  // namespace frit

// The entry point of libfrit_regex.so. RE2 has no versioned namespace, so it stays out of libfrit, where it would clash
// with the RE2 of an application whose models use no regular expression.
//
// Sets `regex`, or else `error`.
extern "C" void frit_compile_regex(const std::string& pattern, frit::Regex* regex, std::string* error);
