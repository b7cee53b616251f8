#include "src/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "src/base/pages.h"

namespace frit {
namespace {

// MADV_POPULATE_READ, which the oldest supported headers lack. Linux before 5.14 answers EINVAL.
constexpr int kPopulate = 22;

}  // namespace

StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  const auto failure = [&](int error) { return absl::ErrnoToStatus(error, StrCat("cannot map ", path)); };
  // O_NONBLOCK, or a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return failure(errno);
  const absl::Cleanup closing = [&] { close(descriptor); };
  struct stat file{};
  if (fstat(descriptor, &file) != 0) return failure(errno);
  const bool is_trusted = (file.st_uid == geteuid() || file.st_uid == 0) && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  if (!S_ISREG(file.st_mode) || !is_trusted) return failure(EPERM);

  const size_t size = file.st_size;
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) return failure(errno);
  Buffer pages(start, [size](void* address) { munmap(address, size); });
  if (size >= kHugePage) madvise(start, size, MADV_HUGEPAGE);
  // A sector that cannot be read is an error here, and would be a signal later.
  if (madvise(start, size, kPopulate) != 0 && errno != EINVAL) return failure(errno);
  return MappedFile{std::move(pages), size, StrCat(file.st_dev, ":", file.st_ino)};
}

}  // namespace frit
