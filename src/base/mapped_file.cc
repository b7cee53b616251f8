#include "src/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "src/base/input_file.h"
#include "src/base/pages.h"

namespace frit {
namespace {

// MADV_POPULATE_READ, which the oldest supported headers lack. Linux before 5.14 answers EINVAL.
constexpr int kPopulate = 22;

Status Failure(int error, const std::string& path) { return absl::ErrnoToStatus(error, StrCat("cannot read ", path)); }

// Gives `use` the descriptor and the file's description.
template <class T>
StatusOr<T> WithTrustedFile(const std::string& path, absl::FunctionRef<StatusOr<T>(int, const struct stat&)> use) {
  // O_NONBLOCK, or a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return Failure(errno, path);
  const absl::Cleanup closing = [&] { close(descriptor); };
  struct stat file{};
  if (fstat(descriptor, &file) != 0) return Failure(errno, path);
  const bool is_trusted = (file.st_uid == geteuid() || file.st_uid == 0) && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return S_ISREG(file.st_mode) && is_trusted ? use(descriptor, file) : Failure(EPERM, path);
}

}  // namespace

StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  return WithTrustedFile<MappedFile>(path, [&](int descriptor, const struct stat& file) -> StatusOr<MappedFile> {
    const size_t size = file.st_size;
    void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return Failure(errno, path);
    Buffer pages(start, [size](void* address) { munmap(address, size); });
    if (size >= kHugePage) madvise(start, size, MADV_HUGEPAGE);
    return MappedFile{std::move(pages), size, StrCat(file.st_dev, ":", file.st_ino), VersionOf(file)};
  });
}

StatusOr<std::string> MappedFile::ReadStart(const std::string& path) {
  return WithTrustedFile<std::string>(path, [&](int descriptor, const struct stat& /*file*/) -> StatusOr<std::string> {
    std::array<char, 4 << 10> text;
    const ssize_t count = read(descriptor, text.data(), text.size());
    if (count < 0) return Failure(errno, path);
    return std::string(text.data(), count);
  });
}

bool MappedFile::Populate() const { return madvise(pages.get(), size, kPopulate) == 0 || errno == EINVAL; }

}  // namespace frit
