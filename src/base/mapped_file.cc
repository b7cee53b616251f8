#include "src/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"

namespace frit {

StatusOr<std::shared_ptr<MappedFile>> MappedFile::Open(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, StrCat("cannot open ", path));
  const absl::Cleanup close_descriptor = [&] { close(descriptor); };
  struct stat info{};
  if (fstat(descriptor, &info) != 0) return absl::ErrnoToStatus(errno, StrCat("cannot read ", path));
  FRIT_REQUIRE(S_ISREG(info.st_mode), path, S_ISDIR(info.st_mode) ? " is a folder" : " is a pipe or a device",
               ", expected a file");

  std::shared_ptr<MappedFile> file(new MappedFile);
  if (info.st_size == 0) return file;
  void* data = mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, StrCat("cannot map ", path));
  file->bytes_ = {static_cast<const char*>(data), static_cast<size_t>(info.st_size)};
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

Buffer MappedFile::Lease(std::string_view part) {
  const auto release = [file = shared_from_this(), size = part.size()](void* start) {
    // A neighbour that shares the first page just reads it in again.
    const size_t into_page = reinterpret_cast<uintptr_t>(start) % sysconf(_SC_PAGESIZE);
    madvise(static_cast<char*>(start) - into_page, size + into_page, MADV_DONTNEED);
  };
  return {const_cast<char*>(part.data()), release};
}

}  // namespace frit
