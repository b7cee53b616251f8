#include "src/base/growing_pages.h"

#include "src/base/pages.h"
#include "src/base/system/system.h"

namespace frit {

GrowingPages::~GrowingPages() {
  if (start_ != nullptr) os::UnmapPages(start_, bytes_);
}

Status GrowingPages::Grow(size_t bytes) {
  if (bytes <= bytes_) return OkStatus();
  void* start = start_ != nullptr ? os::GrowPages(start_, bytes_, bytes) : os::MapPages(bytes);
  if (start == nullptr) {
    return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes of host memory"));
  }
  start_ = start;
  bytes_ = bytes;
  // A huge page that is barely used must be small beside the rest.
  os::AdviseHugePages(start_, bytes_, bytes_ >= 4 * kHugePage);
  return OkStatus();
}

}  // namespace frit
