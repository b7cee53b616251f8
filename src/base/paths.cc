#include "src/base/paths.h"

#include <cerrno>
#include <fstream>
#include <sstream>

#include "src/base/system/system.h"

namespace frit {
namespace {

bool IsOfKind(const std::filesystem::path& path, os::FileInfo::Kind kind) {
  const std::optional<os::FileInfo> info = os::Describe(path);
  return info && info->kind == kind;
}

}  // namespace

bool IsFile(const std::filesystem::path& path) { return IsOfKind(path, os::FileInfo::Kind::kFile); }

bool IsFolder(const std::filesystem::path& path) { return IsOfKind(path, os::FileInfo::Kind::kFolder); }

bool AreSameFile(const std::filesystem::path& a, const std::filesystem::path& b) {
  const std::optional<os::FileInfo> first = os::Describe(a), second = os::Describe(b);
  return first && second && first->IsSameFile(*second);
}

std::string PathInsideFolder(const std::string& path) {
  const std::filesystem::path normal = std::filesystem::path(path).lexically_normal();
  // Windows calls C:x and \x relative, but each has a root.
  const bool is_inside =
      !normal.empty() && !normal.has_root_path() && *normal.begin() != ".." && path.find('\0') == std::string::npos;
  return is_inside ? normal.string() : "";
}

StatusOr<std::string> ReadWholeFile(const std::string& path) {
  const std::ifstream file = os::OpenStream(path);
  if (!file) return absl::ErrnoToStatus(errno, StrCat("cannot read ", path));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

}  // namespace frit
