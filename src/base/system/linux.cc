// What Linux adds to posix.cc.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <linux/limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <fstream>
#include <numeric>
#include <thread>

#include "absl/types/span.h"
#include "src/base/system/posix.h"
#include "src/base/system/procfs.h"

namespace frit::os {
namespace {

// One cpu_set_t stops at 1,024 processors.
using Mask = std::array<cpu_set_t, 8>;

void* UnlessFailed(void* pages) { return pages == MAP_FAILED ? nullptr : pages; }

std::string FindLibraryFolder() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&FindLibraryFolder), &info) == 0) return ".";
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(info.dli_fname, error);
  return error ? "." : path.parent_path();
}

// Found as the library loads: its path may be relative, and the process may change folder later.
const std::string kLibraryFolder = FindLibraryFolder();

// Stops at the library that holds this code, and copies its description to `found`.
int FindOwnLibrary(dl_phdr_info* library, size_t /*size*/, void* found) {
  const uintptr_t code = reinterpret_cast<uintptr_t>(&FindOwnLibrary) - library->dlpi_addr;
  *static_cast<dl_phdr_info*>(found) = *library;
  return std::any_of(library->dlpi_phdr, library->dlpi_phdr + library->dlpi_phnum, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && code - segment.p_vaddr < segment.p_memsz;
  });
}

}  // namespace

File File::CreateUnnamed(const std::filesystem::path& folder, Access access) {
  return File(open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, ModeOf(access)));
}

bool File::Name(const std::filesystem::path& path) const {
  return linkat(AT_FDCWD, StrCat("/proc/self/fd/", handle_).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool File::CopyPermissions(const std::filesystem::path& from) const {
  const auto descriptor = static_cast<int>(handle_);
  struct stat other{};
  if (stat(from.c_str(), &other) != 0) return false;
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  const bool has_group =
      fchown(descriptor, other.st_uid, other.st_gid) == 0 || fchown(descriptor, kSameOwner, other.st_gid) == 0;
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
  fremovexattr(descriptor, kAccessList);  // The folder's default.
  const bool has_list = size <= 0 || (has_group && fsetxattr(descriptor, kAccessList, list.data(), size, 0) == 0);
  // Otherwise the group's rights would go to people who had only those of all others.
  const mode_t allowed = has_group && has_list ? 0777 : 0707 | (other.st_mode & 07) << 3;
  // A file system without modes, such as FAT, refuses.
  return fchmod(descriptor, other.st_mode & allowed) == 0 || errno == EPERM || errno == EOPNOTSUPP;
}

size_t PageSize() {
  static const size_t size = sysconf(_SC_PAGESIZE);
  return size;
}

size_t PhysicalMemory() { return sysconf(_SC_PHYS_PAGES) * PageSize(); }

FreeMemory FindFreeMemory() { return procfs::FindFreeMemory(); }

void TrimHeap() { malloc_trim(0); }

void* MapPages(size_t bytes) {
  return UnlessFailed(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void* GrowPages(void* pages, size_t bytes, size_t new_bytes) {
  return UnlessFailed(mremap(pages, bytes, new_bytes, MREMAP_MAYMOVE));
}

void UnmapPages(void* pages, size_t bytes) { munmap(pages, bytes); }

void DiscardPages(void* pages, size_t bytes) { madvise(pages, bytes, MADV_DONTNEED); }

void AdviseHugePages(void* pages, size_t bytes, bool wanted) {
  madvise(pages, bytes, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool PopulatePages(void* pages, size_t bytes) {
  // MADV_POPULATE_READ, which the oldest supported headers lack. Linux before 5.14 answers EINVAL.
  constexpr int kPopulate = 22;
  return madvise(pages, bytes, kPopulate) == 0 || errno == EINVAL;
}

size_t UntouchedBytes(const void* memory, size_t bytes) {
  const size_t page = PageSize();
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

ProcessorSet AllowedProcessors() {
  ProcessorSet processors;
  Mask mask;
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    processors.resize(std::max(1U, std::thread::hardware_concurrency()));
    std::iota(processors.begin(), processors.end(), 0);
    return processors;
  }
  for (int next = 0, count = CPU_COUNT_S(sizeof(mask), mask.data()); std::ssize(processors) < count; ++next) {
    if (CPU_ISSET_S(next, sizeof(mask), mask.data())) processors.push_back(next);
  }
  return processors;
}

void ConfineThisThread(const ProcessorSet& processors) {
  Mask mask = {};
  for (const int processor : processors) CPU_SET_S(processor, sizeof(mask), mask.data());
  sched_setaffinity(0, sizeof(mask), mask.data());
}

int CountCores(const ProcessorSet& processors) { return procfs::CountCores(processors); }

std::optional<double> ProcessorQuota() { return procfs::ProcessorQuota(); }

void NameThisThread(const char* name) { pthread_setname_np(pthread_self(), name); }

void CallInChildAfterFork(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

void SleepOn(std::atomic<uint32_t>& word, uint32_t seen) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, nullptr);
}

void WakeAll(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

// The numbers are Linux's, and newer than the oldest supported headers.
bool MayUse([[maybe_unused]] Extension extension) {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023, kTileData = 18;  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA.
  if (extension == Extension::kAmx) return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#elif defined(__aarch64__)
  if (extension == Extension::kArmDotProduct) return (getauxval(AT_HWCAP) >> 20 & 1) != 0;  // HWCAP_ASIMDDP.
  if (extension == Extension::kArmI8mm) return (getauxval(AT_HWCAP2) >> 13 & 1) != 0;       // HWCAP2_I8MM.
  if (extension == Extension::kArmBFloat16) return (getauxval(AT_HWCAP2) >> 14 & 1) != 0;   // HWCAP2_BF16.
#endif
  return false;
}

std::string LibraryFolder() { return kLibraryFolder; }

std::string LibraryFile(std::string_view name) { return StrCat("lib", name, ".so"); }

StatusOr<void*> LoadSymbol(const std::string& path, const char* symbol) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address == nullptr) return absl::FailedPreconditionError(dlerror());
  return address;
}

// The linker's hash is one of the library's notes.
std::string BuildFingerprint() {
  dl_phdr_info library{};
  dl_iterate_phdr(FindOwnLibrary, &library);
  std::string notes;
  for (const auto& segment : absl::MakeSpan(library.dlpi_phdr, library.dlpi_phnum)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* start = reinterpret_cast<const char*>(library.dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_NOTE) notes.append(start, segment.p_memsz);
  }
  return notes;
}

std::string ExtensionsFingerprint() { return StrCat(getauxval(AT_HWCAP), " ", getauxval(AT_HWCAP2)); }

std::string BootFingerprint() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

}  // namespace frit::os
