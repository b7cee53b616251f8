#include "src/base/memory.h"

#include <algorithm>

#include "src/base/block_cache.h"
#include "src/base/headroom.h"
#include "src/base/memory_account.h"
#include "src/base/pages.h"
#include "src/base/system/system.h"

namespace frit {
namespace {

// The heap keeps smaller blocks by itself.
constexpr size_t kMinCached = 64 << 10;

StatusOr<Buffer> AllocateAligned(size_t bytes) {
  const bool huge = kHasSpareAddresses && bytes >= kHugePage;
  void* memory = os::AllocateAligned(std::max<size_t>(bytes, 1), huge ? kHugePage : kAlignment);
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes of host memory"));
  }
  if (huge) PreferHugePages(memory, bytes);
  Buffer buffer(memory, os::FreeAligned);
  FRIT_TRY(CheckHeadroom(bytes, buffer));
  return buffer;
}

}  // namespace

StatusOr<size_t> CheckedBlockSize(uint64_t bytes) {
  if (bytes <= PTRDIFF_MAX) return static_cast<size_t>(bytes);
  return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes: a block over ", PTRDIFF_MAX,
                                             " is too large for a ", 8 * sizeof(void*),
                                             "-bit program; use smaller inputs"));
}

StatusOr<Buffer> AllocateHost(size_t bytes) {
  if (bytes >= kMinCached && BlockCache::Current() != nullptr) return BlockCache::Current()->Allocate(bytes);
  return MemoryAccount::Charge(Memory::kHost, bytes, [&] { return AllocateAligned(bytes); });
}

}  // namespace frit
