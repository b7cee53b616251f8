#include "src/base/input_file.h"

#include <cerrno>
#include <chrono>
#include <cstring>

#include "src/base/pages.h"
#include "src/base/shape.h"
#include "src/base/thread_pool.h"

namespace frit {
namespace {

// Some exporters write a file for each of a thousand tensors, and a process may have only 1,024 open.
constexpr size_t kMaxOpenFiles = 16;

}  // namespace

// The date of the last change comes from a clock which ticks, and marks the start of a write, so a file that has only
// just changed may change again unseen. Where it has whole seconds, as on FAT and in read-only images, it is coarse or
// made up.
std::string VersionOf(const os::FileInfo& file) {
  using namespace std::chrono_literals;
  if (file.changed % 1s == 0s || std::chrono::system_clock::now().time_since_epoch() - file.changed < 500ms) return "";
  return StrCat(file.device, ":", file.inode, ":", file.size, ":", file.modified.count(), ":", file.changed.count());
}

Status InputFile::Open() {
  using enum os::FileInfo::Kind;
  file_ = os::File::OpenForReading(resolved_path_);
  const std::optional<os::FileInfo> info = file_ ? file_.Describe() : std::nullopt;
  if (!info) return absl::ErrnoToStatus(errno, StrCat("cannot open ", path_));
  FRIT_REQUIRE(info->kind == kFile, path_, info->kind == kFolder ? " is a folder" : " is a pipe or a device",
               ", expected a file");
  FRIT_REQUIRE(info->size <= SIZE_MAX, path_, " is too large for a 32-bit program");
  opened_ = *info;
  version_ = VersionOf(opened_);
  return OkStatus();
}

void InputFile::Read(size_t offset, size_t bytes, void* target) const {
  auto* next = static_cast<char*>(target);
  if (copy_) {
    copy_->copy(next, bytes, offset);
    return;
  }
  const os::File reopened = file_ ? os::File() : os::File::OpenForReading(resolved_path_);
  const os::File& file = file_ ? file_ : reopened;
  while (bytes > 0) {
    const int64_t count = file ? file.Read(offset, bytes, next) : -1;
    if (count <= 0) {
      read_error_ = count < 0 ? errno : ENODATA;
      std::memset(next, 0, bytes);
      break;
    }
    next += count;
    offset += count;
    bytes -= count;
  }
}

void InputFile::Read(size_t offset, size_t bytes, void* target, ThreadPool& pool) const {
  pool.ForEach(CeilDiv(bytes, kHugePage), [&](int64_t page, int /*worker*/) {
    const size_t begin = page * kHugePage;
    Read(offset + begin, std::min(kHugePage, bytes - begin), static_cast<char*>(target) + begin);
  });
}

bool InputFile::HasChanged() const {
  const std::optional<os::FileInfo> named = os::Describe(resolved_path_);
  const bool is_in_place = named && named->IsSameFile(opened_);
  if (!file_ && !is_in_place) return true;
  const std::optional<os::FileInfo> now = file_ ? file_.Describe() : named;
  if (!now || now->size != opened_.size || now->modified != opened_.modified) return true;
  // `cp -p` may put the same time back. The time of the last change of any kind tells, unless something else explains
  // it.
  return now->changed != opened_.changed && is_in_place && now->attributes == opened_.attributes;
}

Status InputFile::CheckUnchanged() const {
  if (copy_) return OkStatus();
  if (HasChanged()) {
    return absl::AbortedError(StrCat(path_, " was overwritten while it was in use; load the model again. To replace ",
                                     "a model safely, write the new file under another name and rename it"));
  }
  const int error = read_error_;
  return error == 0 ? OkStatus() : absl::ErrnoToStatus(error, StrCat("cannot read ", path_));
}

StatusOr<std::shared_ptr<const InputFile>> InputFiles::Open(
    const std::string& path, absl::FunctionRef<Status(const std::filesystem::path&)> admit) {
  if (const auto found = files_.find(path); found != files_.end()) return found->second;
  std::filesystem::path resolved = os::Resolve(path);
  // /proc/self/fd/N opens a file that has no name, such as a memfd.
  if (resolved.empty() && os::Describe(path)) resolved = os::Absolute(path);
  if (resolved.empty()) return absl::ErrnoToStatus(errno, StrCat("cannot open ", path));
  FRIT_TRY(admit(resolved));
  const std::shared_ptr<InputFile> file(new InputFile(path, std::move(resolved)));
  FRIT_TRY(file->Open());
  if (files_.size() >= kMaxOpenFiles) file->file_ = {};
  return files_[path] = file;
}

std::vector<std::string> InputFiles::paths() const {
  std::vector<std::string> paths;
  paths.reserve(files_.size());
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

Status InputFiles::CheckUnchanged() const {
  for (const auto& [path, file] : files_) FRIT_TRY(file->CheckUnchanged());
  return OkStatus();
}

Status InputFiles::CopyIfSmall(size_t bytes) {
  size_t total = 0;
  for (const auto& [path, file] : files_) total += file->size();
  if (total > bytes) return OkStatus();
  for (const auto& [path, file] : files_) {
    std::string copy(file->size(), '\0');
    file->Read(0, copy.size(), copy.data());
    FRIT_TRY(file->CheckUnchanged());
    file->copy_ = std::move(copy);
    file->file_ = {};
  }
  return OkStatus();
}

}  // namespace frit
