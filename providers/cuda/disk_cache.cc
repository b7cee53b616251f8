#include "providers/cuda/disk_cache.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "src/base/atomic_file.h"

namespace frit::cuda {
namespace {

constexpr size_t kDigestLength = 16;

// Unlike absl::Hash, std::hash is the same in every process.
std::string Digest(std::string_view bytes) {
  return StrCat(absl::Hex(std::hash<std::string_view>()(bytes), absl::kZeroPad16));
}

}  // namespace

std::string KernelCacheFolder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache == '/') {
    return StrCat(cache, "/frit/kernels");
  }
  const char* home = std::getenv("HOME");
  return home != nullptr ? StrCat(home, "/.cache/frit/kernels") : "";
}

// An entry holds the digest of its rest, then the key, then the value.
StatusOr<std::string> Cached(const std::string& folder, std::string_view key,
                             absl::FunctionRef<StatusOr<std::string>()> make) {
  if (folder.empty()) return make();
  const std::string path = StrCat(folder, "/", Digest(key));
  std::ostringstream entry;
  entry << std::ifstream(path, std::ios::binary).rdbuf();
  if (entry.view().size() >= kDigestLength) {
    const std::string_view rest = entry.view().substr(kDigestLength);
    if (entry.view().starts_with(Digest(rest)) && rest.starts_with(key)) return std::string(rest.substr(key.size()));
  }
  FRIT_ASSIGN(std::string value, make());
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string rest = StrCat(key, value);
  WriteFile(path, StrCat(Digest(rest), rest)).IgnoreError();
  return value;
}

}  // namespace frit::cuda
