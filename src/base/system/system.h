#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "src/base/memory.h"

// All that Frit asks of the operating system, which is answered beside this: by linux.cc, web.cc or windows/.
// posix.cc has the part about files for those that share it. What is only advice may do nothing.
namespace frit::os {

// Files. A function that fails says why in errno. std::filesystem serves only to spell paths, as on Windows its other
// functions know nothing of links, shares or long paths.

struct FileInfo {
  enum class Kind : uint8_t { kFile, kFolder, kOther };

  bool IsSameFile(const FileInfo& other) const { return device == other.device && inode == other.inode; }

  Kind kind;
  uint64_t device, inode, size;
  // Since 1970. Programs can set the date of the contents, but not that of the last change of any kind.
  std::chrono::nanoseconds modified, changed;
  std::array<uint64_t, 4> attributes;  // Its links, rights and owners, in any form.
  bool is_trusted;                     // Whether none but this user and the administrator may write it.
};

std::optional<FileInfo> Describe(const std::filesystem::path& path);
// Empty if it fails.
std::filesystem::path Absolute(const std::filesystem::path& path);
// The same, and free of links.
std::filesystem::path Resolve(const std::filesystem::path& path);
// Empty if it cannot be read.
std::vector<std::filesystem::path> ListFolder(const std::filesystem::path& folder);
// For bytes that may come from a pipe.
std::ifstream OpenStream(const std::filesystem::path& path);

enum class Access : uint8_t { kUsual, kOwner, kOwnerReads };

// An open file, or none. Others may still write, rename and delete it.
class File {
 public:
  // Does not wait, even for a pipe.
  static File OpenForReading(const std::filesystem::path& path);
  // Fails if it exists.
  static File Create(const std::filesystem::path& path, Access access);
  // A file that vanishes with the process until it is given a Name. Few file systems have them.
  static File CreateUnnamed(const std::filesystem::path& folder, Access access);

  File() = default;
  File(File&& other) noexcept : handle_(std::exchange(other.handle_, kNone)) {}
  File& operator=(File other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~File();

  explicit operator bool() const { return handle_ != kNone; }

  std::optional<FileInfo> Describe() const;
  // From any thread. Returns how many bytes it read, which is 0 only at the end, or -1.
  int64_t Read(uint64_t offset, size_t bytes, void* target) const;
  // Read-only pages that outlast this, and that all processes share. Null if it fails.
  Buffer Map(size_t bytes) const;

  bool Append(std::string_view bytes) const;
  // Waits for the disk.
  bool Flush() const;
  bool Name(const std::filesystem::path& path) const;
  // Takes the owner and the rights of another file, as far as the process may. No one gains a right by it.
  bool CopyPermissions(const std::filesystem::path& from) const;

 private:
  static constexpr intptr_t kNone = -1;

  explicit File(intptr_t handle) : handle_(handle) {}

  intptr_t handle_ = kNone;
};

// In one step, where the file system can. Those who have the older file open or mapped keep it.
bool Replace(const std::filesystem::path& older, const std::filesystem::path& newer);
// Frees the name at once, on the same terms.
void Remove(const std::filesystem::path& path);
// Any folders that are missing above it get the usual rights.
void CreatePrivateFolderFor(const std::filesystem::path& file);
// Writing more would end the process.
uint64_t LargestFile();

// Memory. A function that allocates returns null if it cannot.

size_t PageSize();
size_t PhysicalMemory();

// What can be had before a process is killed, counting swap and the file cache. SIZE_MAX where no bound is known, or
// where an allocation fails instead.
struct FreeMemory {
  size_t on_machine = SIZE_MAX;
  size_t in_group = SIZE_MAX;
};
FreeMemory FindFreeMemory();

void* AllocateAligned(size_t bytes, size_t alignment);
void FreeAligned(void* memory);
// Gives the heap's free pages back, which the heap does by itself only at its end.
void TrimHeap();

// Zeroed pages, which take room only once they are touched.
void* MapPages(size_t bytes);
// Keeps the contents, but perhaps not their address. If it fails, the pages stay as they were.
void* GrowPages(void* pages, size_t bytes, size_t new_bytes);
void UnmapPages(void* pages, size_t bytes);
// Whole pages that no one will touch again.
void DiscardPages(void* pages, size_t bytes);
void AdviseHugePages(void* pages, size_t bytes, bool wanted);
// Brings in every page of a mapped file. A sector that cannot be read is a failure here, and a crash when touched.
bool PopulatePages(void* pages, size_t bytes);
// How much of this memory the system has yet to provide.
size_t UntouchedBytes(const void* memory, size_t bytes);

// Threads and processors.

// The numbers of some logical processors, in order.
using ProcessorSet = std::vector<int>;

// The calling thread's affinity mask.
ProcessorSet AllowedProcessors();
void ConfineThisThread(const ProcessorSet& processors);
int CountCores(const ProcessorSet& processors);
// How many processors' worth of time this process may use. Empty if there is no quota.
std::optional<double> ProcessorQuota();

void NameThisThread(const char* name);
// For a thread that has been told to end. Waits for that, where waiting is safe.
void Dismiss(std::thread& thread);
void CallInChildAfterFork(void (*function)());

// Sleeps if the word is still `seen`. It may return for no reason.
void SleepOn(std::atomic<uint32_t>& word, uint32_t seen);
void WakeAll(std::atomic<uint32_t>& word);

// Those that the system must vouch for. Asking for AMX is what enables it.
enum class Extension : uint8_t { kAmx, kArmDotProduct, kArmI8mm, kArmBFloat16 };
bool MayUse(Extension extension);

// Libraries.

// The folder that libfrit was loaded from.
std::string LibraryFolder();
// The name of the file of a shared library: libNAME.so or NAME.dll.
std::string LibraryFile(std::string_view name);
// Loads a library for the rest of the process's life and returns the address of `symbol` in it. Fails in the words of
// the dynamic loader.
StatusOr<void*> LoadSymbol(const std::string& path, const char* symbol);

// What a file that only Frit reads back may depend on. Each is opaque, and the same in every process that it fits.

// Of libfrit's code.
std::string BuildFingerprint();
// Of the instructions that the system lets programs use.
std::string ExtensionsFingerprint();
// Changes when the machine starts. Empty if the system does not say.
std::string BootFingerprint();

// Text.

// Unicode's mappings of one letter to one letter. They are null if the system has no such tables.
struct LetterCases {
  char32_t (*lower)(char32_t letter) = nullptr;
  char32_t (*upper)(char32_t letter) = nullptr;
};
LetterCases FindLetterCases();

}  // namespace frit::os
