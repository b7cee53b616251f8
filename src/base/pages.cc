#include "src/base/pages.h"

#include <algorithm>

#include "src/base/headroom.h"
#include "src/base/system/system.h"

namespace frit {
namespace {

StatusOr<Buffer> Map(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = os::MapPages(bytes);
  if (memory == nullptr)
    return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes of host memory"));
  return Buffer(memory, [bytes](void* start) { os::UnmapPages(start, bytes); });
}

}  // namespace

StatusOr<Buffer> AllocatePages(size_t bytes) {
  const size_t slack = kHasSpareAddresses && bytes >= kHugePage ? kHugePage : 0;
  FRIT_ASSIGN(Buffer pages, Map(bytes + slack));
  if (slack > 0) {
    // Where huge pages are the default, the slack would become resident with its neighbours.
    os::AdviseHugePages(pages.get(), bytes + slack, false);
    pages = Buffer(pages, static_cast<char*>(pages.get()) + -reinterpret_cast<uintptr_t>(pages.get()) % kHugePage);
    PreferHugePages(pages.get(), bytes);
  }
  FRIT_TRY(CheckHeadroom(bytes, pages));
  return pages;
}

StatusOr<Buffer> ReservePages(size_t bytes) {
  FRIT_ASSIGN(Buffer pages, Map(bytes));
  os::AdviseHugePages(pages.get(), bytes, false);
  return pages;
}

void PreferHugePages(void* memory, size_t bytes) { os::AdviseHugePages(memory, bytes / kHugePage * kHugePage, true); }

}  // namespace frit
