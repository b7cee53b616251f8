#include "src/base/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <tuple>

#include "src/base/pages.h"
#include "src/base/shape.h"
#include "src/base/thread_pool.h"

namespace frit {
namespace {

// Some exporters write a file for each of a thousand tensors, and a process may have only 1,024 open.
constexpr size_t kMaxOpenFiles = 16;

// O_NONBLOCK, or a pipe would wait for a writer.
int OpenForReading(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

bool operator==(const timespec& a, const timespec& b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

bool IsSameFile(const struct stat& a, const struct stat& b) { return a.st_dev == b.st_dev && a.st_ino == b.st_ino; }

}  // namespace

// Programs can set a file's mtime, but not its ctime. That comes from a clock which ticks, and dates the start of a
// write, so a file that has only just changed may change again unseen. Where ctime has whole seconds, as on FAT and in
// read-only images, it is coarse or made up.
std::string VersionOf(const struct stat& file) {
  constexpr std::chrono::milliseconds kSettled(500);
  const auto changed = std::chrono::seconds(file.st_ctim.tv_sec) + std::chrono::nanoseconds(file.st_ctim.tv_nsec);
  if (file.st_ctim.tv_nsec == 0 || std::chrono::system_clock::now().time_since_epoch() - changed < kSettled) return "";
  return StrCat(file.st_dev, ":", file.st_ino, ":", file.st_size, ":", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec,
                ":", changed.count());
}

InputFile::~InputFile() { Close(); }

Status InputFile::Open() {
  descriptor_ = OpenForReading(resolved_path_);
  if (descriptor_ < 0 || fstat(descriptor_, &opened_) != 0)
    return absl::ErrnoToStatus(errno, StrCat("cannot open ", path_));
  FRIT_REQUIRE(S_ISREG(opened_.st_mode), path_, S_ISDIR(opened_.st_mode) ? " is a folder" : " is a pipe or a device",
               ", expected a file");
  version_ = VersionOf(opened_);
  return OkStatus();
}

void InputFile::Close() {
  if (descriptor_ >= 0) close(descriptor_);
  descriptor_ = -1;
}

void InputFile::Read(size_t offset, size_t bytes, void* target) const {
  auto* next = static_cast<char*>(target);
  if (copy_) {
    copy_->copy(next, bytes, offset);
    return;
  }
  const int descriptor = descriptor_ >= 0 ? descriptor_ : OpenForReading(resolved_path_);
  while (bytes > 0) {
    const ssize_t count = descriptor < 0 ? -1 : pread(descriptor, next, bytes, static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR && descriptor >= 0) continue;
    if (count <= 0) {
      read_error_ = count < 0 ? errno : ENODATA;
      std::memset(next, 0, bytes);
      break;
    }
    next += count;
    offset += count;
    bytes -= count;
  }
  if (descriptor != descriptor_) close(descriptor);
}

void InputFile::Read(size_t offset, size_t bytes, void* target, ThreadPool& pool) const {
  pool.ForEach(CeilDiv(bytes, kHugePage), [&](int64_t page, int /*worker*/) {
    const size_t begin = page * kHugePage;
    Read(offset + begin, std::min(kHugePage, bytes - begin), static_cast<char*>(target) + begin);
  });
}

bool InputFile::HasChanged() const {
  struct stat now{};
  const bool is_in_place = stat(resolved_path_.c_str(), &now) == 0 && IsSameFile(now, opened_);
  if (descriptor_ >= 0 ? fstat(descriptor_, &now) != 0 : !is_in_place) return true;
  if (now.st_size != opened_.st_size || now.st_mtim != opened_.st_mtim) return true;
  // `cp -p` may put the same time back. The time of the last change of any kind tells, unless something else explains
  // it.
  const auto attributes = [](const struct stat& file) {
    return std::tuple(file.st_nlink, file.st_mode, file.st_uid, file.st_gid);
  };
  return now.st_ctim != opened_.st_ctim && is_in_place && attributes(now) == attributes(opened_);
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
  std::error_code error;
  std::filesystem::path resolved = std::filesystem::canonical(path, error);
  // /proc/self/fd/N opens a file that has no name, such as a memfd.
  if (error && std::filesystem::exists(path, error)) resolved = std::filesystem::absolute(path);
  if (resolved.empty()) return absl::ErrnoToStatus(error ? error.value() : ENOENT, StrCat("cannot open ", path));
  FRIT_TRY(admit(resolved));
  const std::shared_ptr<InputFile> file(new InputFile(path, std::move(resolved)));
  FRIT_TRY(file->Open());
  if (files_.size() >= kMaxOpenFiles) file->Close();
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
    file->Close();
  }
  return OkStatus();
}

}  // namespace frit
