#include "src/base/growing_pages.h"

#include <sys/mman.h>

#include "src/base/pages.h"

namespace frit {

GrowingPages::~GrowingPages() {
  if (start_ != nullptr) munmap(start_, bytes_);
}

Status GrowingPages::Grow(size_t bytes) {
  if (bytes <= bytes_) return OkStatus();
  void* start = start_ != nullptr ? mremap(start_, bytes_, bytes, MREMAP_MAYMOVE)
                                  : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes of host memory"));
  }
  start_ = start;
  bytes_ = bytes;
  // A huge page that is barely used must be small beside the rest.
  madvise(start_, bytes_, bytes_ >= 4 * kHugePage ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  return OkStatus();
}

}  // namespace frit
