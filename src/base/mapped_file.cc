#include "src/base/mapped_file.h"

#include <array>
#include <cerrno>

#include "src/base/input_file.h"
#include "src/base/pages.h"

namespace frit {
namespace {

Status Failure(int error, const std::string& path) { return absl::ErrnoToStatus(error, StrCat("cannot read ", path)); }

struct TrustedFile {
  os::File file;
  os::FileInfo info;
};

StatusOr<TrustedFile> OpenTrusted(const std::string& path) {
  os::File file = os::File::OpenForReading(path);
  const std::optional<os::FileInfo> info = file ? file.Describe() : std::nullopt;
  if (!info) return Failure(errno, path);
  if (info->kind != os::FileInfo::Kind::kFile || !info->is_trusted) return Failure(EPERM, path);
  return TrustedFile{std::move(file), *info};
}

}  // namespace

StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  FRIT_ASSIGN(const TrustedFile trusted, OpenTrusted(path));
  const os::FileInfo& info = trusted.info;
  const auto size = static_cast<size_t>(info.size);
  Buffer pages = trusted.file.Map(size);
  if (pages == nullptr) return Failure(errno, path);
  if (size >= kHugePage) os::AdviseHugePages(pages.get(), size, true);
  return MappedFile{std::move(pages), size, StrCat(info.device, ":", info.inode), VersionOf(info)};
}

StatusOr<std::string> MappedFile::ReadStart(const std::string& path) {
  FRIT_ASSIGN(const TrustedFile trusted, OpenTrusted(path));
  std::array<char, 4 << 10> text;
  const int64_t count = trusted.file.Read(0, text.size(), text.data());
  if (count < 0) return Failure(errno, path);
  return std::string(text.data(), count);
}

bool MappedFile::Populate() const { return os::PopulatePages(pages.get(), size); }

}  // namespace frit
