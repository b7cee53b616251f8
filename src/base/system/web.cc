// What Emscripten adds to posix.cc. WebAssembly has one flat memory, which grows and never shrinks, so pages come from
// the heap and advice about them does nothing.

#include <emscripten/heap.h>
#include <emscripten/threading.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "src/base/system/system.h"

namespace frit::os {

File File::CreateUnnamed(const std::filesystem::path& /*folder*/, Access /*access*/) {
  errno = EOPNOTSUPP;
  return {};
}

bool File::Name(const std::filesystem::path& /*path*/) const {
  errno = EOPNOTSUPP;
  return false;
}

// Emscripten knows of no groups, so the group gets only what all others have.
bool File::CopyPermissions(const std::filesystem::path& from) const {
  struct stat other{};
  if (stat(from.c_str(), &other) != 0) return false;
  return fchmod(static_cast<int>(handle_), other.st_mode & (0707 | (other.st_mode & 07) << 3)) == 0;
}

size_t PageSize() { return kAlignment; }

size_t PhysicalMemory() { return emscripten_get_heap_max(); }

FreeMemory FindFreeMemory() { return {}; }

void TrimHeap() {}

void* MapPages(size_t bytes) {
  void* pages = AllocateAligned(bytes, PageSize());
  return pages != nullptr ? std::memset(pages, 0, bytes) : nullptr;
}

void* GrowPages(void* pages, size_t bytes, size_t new_bytes) {
  void* grown = MapPages(new_bytes);
  if (grown == nullptr) return nullptr;
  std::memcpy(grown, pages, bytes);
  UnmapPages(pages, bytes);
  return grown;
}

void UnmapPages(void* pages, size_t /*bytes*/) { FreeAligned(pages); }

void DiscardPages(void* /*pages*/, size_t /*bytes*/) {}

void AdviseHugePages(void* /*pages*/, size_t /*bytes*/, bool /*wanted*/) {}

// Mapping a file has read it.
bool PopulatePages(void* /*pages*/, size_t /*bytes*/) { return true; }

size_t UntouchedBytes(const void* /*memory*/, size_t /*bytes*/) { return 0; }

// A page has threads only if it is cross-origin isolated.
ProcessorSet AllowedProcessors() {
  ProcessorSet processors(emscripten_has_threading_support() != 0 ? std::max(emscripten_num_logical_cores(), 1) : 1);
  std::iota(processors.begin(), processors.end(), 0);
  return processors;
}

void ConfineThisThread(const ProcessorSet& /*processors*/) {}

int CountCores(const ProcessorSet& processors) { return static_cast<int>(processors.size()); }

std::optional<double> ProcessorQuota() { return std::nullopt; }

void NameThisThread(const char* /*name*/) {}

void CallInChildAfterFork(void (* /*function*/)()) {}

// Unlike the bare instruction, this serves the system calls that other threads pass to the first.
void SleepOn(std::atomic<uint32_t>& word, uint32_t seen) { emscripten_futex_wait(&word, seen, INFINITY); }

void WakeAll(std::atomic<uint32_t>& word) { emscripten_futex_wake(&word, INT_MAX); }

bool MayUse(Extension /*extension*/) { return false; }

std::string LibraryFolder() { return "."; }

std::string LibraryFile(std::string_view name) { return StrCat("lib", name, ".wasm"); }

StatusOr<void*> LoadSymbol(const std::string& path, const char* /*symbol*/) {
  return Unsupported("cannot load ", path, ": Frit for WebAssembly loads no libraries");
}

// A module cannot read its own code. With no two processes alike, none takes another build's files for its own.
std::string BuildFingerprint() {
  static const std::string fingerprint = StrCat(std::random_device()(), " ", std::random_device()());
  return fingerprint;
}

std::string ExtensionsFingerprint() { return "simd128"; }

std::string BootFingerprint() { return ""; }

}  // namespace frit::os
