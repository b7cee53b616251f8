// Files, threads and letter cases, as POSIX has them.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cwctype>
#include <fstream>

#include "src/base/system/posix.h"

namespace frit::os {
namespace {

std::chrono::nanoseconds DateOf(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

FileInfo InfoOf(const struct stat& file) {
  using enum FileInfo::Kind;
  return {.kind = S_ISREG(file.st_mode)   ? kFile
                  : S_ISDIR(file.st_mode) ? kFolder
                                          : kOther,
          .device = file.st_dev,
          .inode = file.st_ino,
          .size = static_cast<uint64_t>(file.st_size),
          .modified = DateOf(file.st_mtim),
          .changed = DateOf(file.st_ctim),
          .attributes = {file.st_nlink, file.st_mode, file.st_uid, file.st_gid},
          .is_trusted = (file.st_uid == geteuid() || file.st_uid == 0) && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0};
}

// Those of utf8proc are slower to read, and make a capital of the sharp s.
locale_t UnicodeTables() {
  static locale_t locale = [] {
    locale_t neutral = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return neutral != nullptr ? neutral : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  return locale;
}

}  // namespace

std::optional<FileInfo> Describe(const std::filesystem::path& path) {
  struct stat file{};
  return stat(path.c_str(), &file) == 0 ? std::optional(InfoOf(file)) : std::nullopt;
}

std::filesystem::path Absolute(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::absolute(path, error);
}

std::filesystem::path Resolve(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path resolved = std::filesystem::canonical(path, error);
  if (error) errno = error.value();
  return resolved;
}

std::vector<std::filesystem::path> ListFolder(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end; each.increment(error))
    entries.push_back(each->path());
  return entries;
}

std::ifstream OpenStream(const std::filesystem::path& path) { return std::ifstream(path); }

File File::OpenForReading(const std::filesystem::path& path) {
  return File(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

File File::Create(const std::filesystem::path& path, Access access) {
  return File(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, ModeOf(access)));
}

File::~File() {
  if (*this) close(static_cast<int>(handle_));
}

std::optional<FileInfo> File::Describe() const {
  struct stat file{};
  return fstat(static_cast<int>(handle_), &file) == 0 ? std::optional(InfoOf(file)) : std::nullopt;
}

int64_t File::Read(uint64_t offset, size_t bytes, void* target) const {
  while (true) {
    const ssize_t count = pread(static_cast<int>(handle_), target, bytes, static_cast<off_t>(offset));
    if (count >= 0 || errno != EINTR) return count;
  }
}

Buffer File::Map(size_t bytes) const {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, static_cast<int>(handle_), 0);
  return start == MAP_FAILED ? nullptr : Buffer(start, [bytes](void* address) { munmap(address, bytes); });
}

bool File::Append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(static_cast<int>(handle_), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

bool File::Flush() const { return fdatasync(static_cast<int>(handle_)) == 0; }

bool Replace(const std::filesystem::path& older, const std::filesystem::path& newer) {
  return std::rename(newer.c_str(), older.c_str()) == 0;
}

void Remove(const std::filesystem::path& path) { unlink(path.c_str()); }

void CreatePrivateFolderFor(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.lexically_normal().parent_path();
  std::error_code ignored;  // Creating the file says what is wrong.
  std::filesystem::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), 0700);
}

uint64_t LargestFile() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

void* AllocateAligned(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

void FreeAligned(void* memory) { std::free(memory); }

void Dismiss(std::thread& thread) { thread.join(); }

LetterCases FindLetterCases() {
  if (UnicodeTables() == nullptr) return {};
  return {.lower = [](char32_t letter) -> char32_t { return towlower_l(letter, UnicodeTables()); },
          .upper = [](char32_t letter) -> char32_t { return towupper_l(letter, UnicodeTables()); }};
}

}  // namespace frit::os
