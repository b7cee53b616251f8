#include "providers/regex/module.h"

#include <memory>

#include "re2/re2.h"

void frit_compile_regex(const std::string& pattern, frit::Regex* regex, std::string* error) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(true);
  const auto compiled = std::make_shared<const RE2>(pattern, options);
  if (!compiled->ok()) {
    *error = compiled->error();
    return;
  }
  regex->matches = [compiled](std::string_view text) {
    return compiled->Match(text, 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
  };
  regex->find = [compiled](std::string_view text, size_t from) {
    re2::StringPiece match;
    const bool found = compiled->Match(text, from, text.size(), RE2::UNANCHORED, &match, 1);
    return found ? std::optional(std::string_view(match.data(), match.size())) : std::nullopt;
  };
}
