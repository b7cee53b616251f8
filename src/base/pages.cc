#include "src/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "src/base/headroom.h"

namespace frit {
namespace {

StatusOr<Buffer> Map(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes of host memory"));
  return Buffer(memory, [bytes](void* start) { munmap(start, bytes); });
}

}  // namespace

StatusOr<Buffer> AllocatePages(size_t bytes) {
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  FRIT_ASSIGN(Buffer pages, Map(bytes + slack));
  if (slack > 0) {
    // Where huge pages are the default, the slack would become resident with its neighbours.
    madvise(pages.get(), bytes + slack, MADV_NOHUGEPAGE);
    pages = Buffer(pages, static_cast<char*>(pages.get()) + -reinterpret_cast<uintptr_t>(pages.get()) % kHugePage);
    PreferHugePages(pages.get(), bytes);
  }
  FRIT_TRY(CheckHeadroom(bytes, pages));
  return pages;
}

StatusOr<Buffer> ReservePages(size_t bytes) {
  FRIT_ASSIGN(Buffer pages, Map(bytes));
  madvise(pages.get(), bytes, MADV_NOHUGEPAGE);
  return pages;
}

void PreferHugePages(void* memory, size_t bytes) { madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE); }

size_t UntouchedBytes(const void* memory, size_t bytes) {
  static const size_t page = sysconf(_SC_PAGESIZE);
  char* const start = const_cast<char*>(static_cast<const char*>(memory)) - reinterpret_cast<uintptr_t>(memory) % page;
  std::array<unsigned char, 4096> resident;
  size_t untouched = 0;
  for (size_t first = 0, pages = bytes / page; first < pages; first += resident.size()) {
    const size_t count = std::min(resident.size(), pages - first);
    const bool is_known = mincore(start + first * page, count * page, resident.data()) == 0;
    if (is_known)
      untouched += std::count_if(resident.begin(), resident.begin() + count, [](int flags) { return flags % 2 == 0; });
  }
  return untouched * page;
}

}  // namespace frit
