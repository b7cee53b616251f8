#include "src/base/atomic_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

namespace frit {
namespace {

std::string DraftPath(const std::string& path) { return StrCat(path, ".", absl::Hex(std::random_device()()), ".part"); }

// Gives the open file the owner, group, mode and access list of another, as far as the process may.
bool CopyPermissions(const std::string& path, const struct stat& from, int descriptor) {
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  const bool has_group =
      fchown(descriptor, from.st_uid, from.st_gid) == 0 || fchown(descriptor, kSameOwner, from.st_gid) == 0;
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), kAccessList, list.data(), list.size());
  fremovexattr(descriptor, kAccessList);  // The folder's default.
  const bool has_list = size <= 0 || (has_group && fsetxattr(descriptor, kAccessList, list.data(), size, 0) == 0);
  // Otherwise the group's rights would go to people who had only those of all others.
  const mode_t allowed = has_group && has_list ? 0777 : 0707 | (from.st_mode & 07) << 3;
  // A file system without modes, such as FAT, refuses.
  return fchmod(descriptor, from.st_mode & allowed) == 0 || errno == EPERM || errno == EOPNOTSUPP;
}

}  // namespace

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
}

Status AtomicFile::Failure() const { return absl::ErrnoToStatus(errno, StrCat("cannot write ", path_)); }

Status AtomicFile::Open() {
  if (descriptor_ >= 0) return OkStatus();
  FRIT_REQUIRE(!path_.empty(), "the name of the file to write is empty");
  // Renaming would replace a device or a pipe rather than write to it.
  std::error_code missing;
  FRIT_REQUIRE(!std::filesystem::exists(path_, missing) || std::filesystem::is_regular_file(path_, missing),
               "cannot write ", path_, ": it is not a regular file");
  const std::string& precedent = std::filesystem::exists(path_, missing) ? path_ : sibling_;
  struct stat older{};
  if (stat(precedent.c_str(), &older) != 0) return Create(0666);
  FRIT_TRY(Create(0600));
  return CopyPermissions(precedent, older, descriptor_) ? OkStatus() : Failure();
}

Status AtomicFile::Create(int mode) {
  // A file without a name leaves nothing behind if the process is killed, but not every file system has them.
  descriptor_ = open(std::filesystem::absolute(path_).parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (descriptor_ >= 0) return OkStatus();
  std::string draft = DraftPath(path_);
  descriptor_ = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) return Failure();
  draft_path_ = std::move(draft);
  return OkStatus();
}

Status AtomicFile::Append(std::string_view bytes) {
  FRIT_TRY(Open());
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return Failure();
    bytes.remove_prefix(written);
    size_ += written;
  }
  return OkStatus();
}

Status AtomicFile::Commit() {
  FRIT_TRY(Open());
  if (fdatasync(descriptor_) != 0) return Failure();
  return TakePlace();
}

Status AtomicFile::TakePlace() {
  if (draft_path_.empty()) {
    std::string draft = DraftPath(path_);
    const std::string unnamed = StrCat("/proc/self/fd/", descriptor_);
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) != 0) return Failure();
    draft_path_ = std::move(draft);
  }
  if (std::rename(draft_path_.c_str(), path_.c_str()) != 0) return Failure();
  draft_path_.clear();
  return OkStatus();
}

Status WriteFile(std::string path, std::string_view bytes) {
  AtomicFile file(std::move(path));
  FRIT_TRY(file.Append(bytes));
  return file.Commit();
}

Status WriteCacheFile(std::string path, std::string_view bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  FRIT_REQUIRE(bytes.size() <= limit.rlim_cur, "writing ", path, " would raise SIGXFSZ");
  const std::filesystem::path folder = std::filesystem::path(path).lexically_normal().parent_path();
  std::error_code ignored;  // Creating the file says what is wrong.
  std::filesystem::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), 0700);
  AtomicFile file(std::move(path));
  FRIT_TRY(file.Create(0400));
  FRIT_TRY(file.Append(bytes));
  return file.TakePlace();
}

}  // namespace frit
