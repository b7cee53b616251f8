// Memory on Windows. Pages are counted against RAM and the page file as they are allocated, and take RAM once they are
// touched. So an allocation fails where Linux would later kill the process.

#include <malloc.h>

#include <cstring>

#include "src/base/system/windows/win32.h"

namespace frit::os {
namespace {

// Pages cannot move, so those that grow get addresses to grow into.
constexpr size_t kRoomToGrow = 16;

void* Commit(void* pages, size_t bytes) { return VirtualAlloc(pages, bytes, MEM_COMMIT, PAGE_READWRITE); }

// The bytes from the start of an allocation to the end of its addresses.
size_t ReservedBytes(void* pages) {
  size_t bytes = 0;
  MEMORY_BASIC_INFORMATION part{};
  while (VirtualQuery(static_cast<char*>(pages) + bytes, &part, sizeof(part)) != 0 && part.State != MEM_FREE &&
         part.AllocationBase == pages) {
    bytes += part.RegionSize;
  }
  return bytes;
}

}  // namespace

size_t PageSize() { return 4096; }

size_t PhysicalMemory() {
  MEMORYSTATUSEX status = {sizeof(status)};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

FreeMemory FindFreeMemory() { return {}; }

void* AllocateAligned(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }

void FreeAligned(void* memory) { _aligned_free(memory); }

void TrimHeap() { _heapmin(); }

void* MapPages(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void* GrowPages(void* pages, size_t bytes, size_t new_bytes) {
  if (new_bytes <= ReservedBytes(pages)) return Commit(pages, new_bytes);
  if (new_bytes > SIZE_MAX / kRoomToGrow) return nullptr;
  void* larger = VirtualAlloc(nullptr, new_bytes * kRoomToGrow, MEM_RESERVE, PAGE_READWRITE);
  if (larger == nullptr) return nullptr;
  if (Commit(larger, new_bytes) == nullptr) {
    UnmapPages(larger, new_bytes);
    return nullptr;
  }
  std::memcpy(larger, pages, bytes);
  UnmapPages(pages, bytes);
  return larger;
}

void UnmapPages(void* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }

void DiscardPages(void* pages, size_t bytes) {
  if (bytes > 0) VirtualFree(pages, bytes, MEM_DECOMMIT);  // Zero would mean all.
}

// Large pages take a privilege that users lack.
void AdviseHugePages(void* /*pages*/, size_t /*bytes*/, bool /*wanted*/) {}

bool PopulatePages(void* pages, size_t bytes) {
  WIN32_MEMORY_RANGE_ENTRY range = {pages, bytes};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
  return !IsBadReadPtr(pages, bytes);  // It touches each page, and catches the fault.
}

size_t UntouchedBytes(const void* /*memory*/, size_t /*bytes*/) { return 0; }

}  // namespace frit::os
