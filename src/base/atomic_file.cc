#include "src/base/atomic_file.h"

#include <cerrno>
#include <random>

namespace frit {
namespace {

std::string DraftPath(const std::string& path) { return StrCat(path, ".", absl::Hex(std::random_device()()), ".part"); }

}  // namespace

AtomicFile::~AtomicFile() {
  draft_ = {};
  if (!draft_path_.empty()) os::Remove(draft_path_);
}

Status AtomicFile::Failure() const { return absl::ErrnoToStatus(errno, StrCat("cannot write ", path_)); }

Status AtomicFile::Open() {
  if (draft_) return OkStatus();
  FRIT_REQUIRE(!path_.empty(), "the name of the file to write is empty");
  const std::optional<os::FileInfo> older = os::Describe(path_);
  // Renaming would replace a device or a pipe rather than write to it.
  FRIT_REQUIRE(!older || older->kind == os::FileInfo::Kind::kFile, "cannot write ", path_,
               ": it is not a regular file");
  if (!older && !os::Describe(sibling_)) return Create(os::Access::kUsual);
  FRIT_TRY(Create(os::Access::kOwner));
  return draft_.CopyPermissions(older ? path_ : sibling_) ? OkStatus() : Failure();
}

Status AtomicFile::Create(os::Access access) {
  // A file without a name leaves nothing behind if the process is killed.
  draft_ = os::File::CreateUnnamed(os::Absolute(path_).parent_path(), access);
  if (draft_) return OkStatus();
  std::string path = DraftPath(path_);
  draft_ = os::File::Create(path, access);
  if (!draft_) return Failure();
  draft_path_ = std::move(path);
  return OkStatus();
}

Status AtomicFile::Append(std::string_view bytes) {
  FRIT_TRY(Open());
  if (!draft_.Append(bytes)) return Failure();
  size_ += bytes.size();
  return OkStatus();
}

Status AtomicFile::Commit() {
  FRIT_TRY(Open());
  return draft_.Flush() ? TakePlace() : Failure();
}

Status AtomicFile::TakePlace() {
  if (draft_path_.empty()) {
    std::string path = DraftPath(path_);
    if (!draft_.Name(path)) return Failure();
    draft_path_ = std::move(path);
  }
  draft_ = {};  // On Windows, most programs cannot read a file that is still open for writing.
  if (!os::Replace(path_, draft_path_)) return Failure();
  draft_path_.clear();
  return OkStatus();
}

Status WriteFile(std::string path, std::string_view bytes) {
  AtomicFile file(std::move(path));
  FRIT_TRY(file.Append(bytes));
  return file.Commit();
}

Status WriteCacheFile(std::string path, std::string_view bytes) {
  FRIT_REQUIRE(bytes.size() <= os::LargestFile(), path, " would be larger than this process may write");
  os::CreatePrivateFolderFor(path);
  AtomicFile file(std::move(path));
  FRIT_TRY(file.Create(os::Access::kOwnerReads));
  FRIT_TRY(file.Append(bytes));
  return file.TakePlace();
}

}  // namespace frit
