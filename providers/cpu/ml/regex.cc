#include "providers/cpu/ml/regex.h"

#include "src/base/modules.h"

namespace frit::cpu {

StatusOr<Regex> CompileRegex(const std::string& pattern) {
  const StatusOr<void*> entry = FindEntryPoint("regex", "frit_compile_regex");
  if (!entry.ok()) return Unsupported("the module for regular expressions does not load: ", entry.status().message());
  Regex regex;
  std::string error;
  reinterpret_cast<decltype(&frit_compile_regex)>(*entry)(pattern, &regex, &error);
  FRIT_REQUIRE(regex.find != nullptr, "the pattern is not valid RE2 syntax: ", error);
  return regex;
}

}  // namespace frit::cpu
