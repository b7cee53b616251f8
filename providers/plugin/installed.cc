#include "providers/plugin/installed.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/system/system.h"

namespace frit::plugin {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libonnxruntime_providers_";

std::string Plain(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"executionprovider", ""}, {"_", ""}, {"-", ""}});
}

}  // namespace

std::vector<Installed> FindInstalled() {
  const char* variable = secure_getenv("FRIT_PLUGIN_PATH");
  std::vector<std::string> folders = absl::StrSplit(variable != nullptr ? variable : "", ':', absl::SkipEmpty());
  folders.push_back(os::LibraryFolder() + "/frit-plugins");
  std::vector<Installed> plugins;
  for (const std::string& folder : folders) {
    std::error_code missing;
    const fs::directory_iterator entries(folder, missing);
    for (const fs::path& path : std::set<fs::path>(begin(entries), end(entries))) {
      if (!path.filename().string().starts_with(kPrefix) || path.extension() != ".so") continue;
      const std::string name = NameOfFile(path);
      const auto is_twin = [&](const Installed& earlier) { return AreOneName(earlier.name, name); };
      if (std::ranges::none_of(plugins, is_twin)) plugins.push_back({name, path});
    }
  }
  return plugins;
}

std::string NameOfFile(const std::string& path) {
  const std::string file = fs::path(path).filename();
  const std::string_view stem = std::string_view(file).substr(0, file.find(".so"));
  return std::string(absl::StripSuffix(absl::StripPrefix(absl::StripPrefix(stem, kPrefix), "lib"), "_plugin"));
}

bool AreOneName(std::string_view a, std::string_view b) { return Plain(a) == Plain(b); }

}  // namespace frit::plugin
