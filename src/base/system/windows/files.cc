// Files on Windows. Every handle shares all access, so that others may write, rename and delete as they may on POSIX.

#include <algorithm>
#include <bit>
#include <cerrno>
#include <fstream>
#include <memory>
#include <random>

#include "src/base/system/windows/win32.h"

namespace frit::os {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
// Windows counts the bytes of one call in 32 bits, and a share may refuse far fewer.
constexpr size_t kMaxTransfer = 16 << 20;

using Handle = std::unique_ptr<void, decltype([](HANDLE handle) { CloseHandle(handle); })>;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
HANDLE HandleOf(intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

// Null if it fails.
Handle Open(const fs::path& path, DWORD access, DWORD flags = 0, DWORD action = OPEN_EXISTING,
            SECURITY_ATTRIBUTES* rights = nullptr) {
  // The first flag lets it open a folder. The others keep the server of a pipe from acting as this user.
  flags |= FILE_FLAG_BACKUP_SEMANTICS | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION;
  HANDLE handle = CreateFileW(LongPath(path).c_str(), access, kShareAll, rights, action, flags, nullptr);
  return Handle(handle != INVALID_HANDLE_VALUE || Fail() ? handle : nullptr);
}

// A link itself, and not what it leads to.
Handle OpenToRename(const fs::path& path) { return Open(path, DELETE, FILE_FLAG_OPEN_REPARSE_POINT); }

intptr_t Release(Handle handle) {
  return reinterpret_cast<intptr_t>(handle != nullptr ? handle.release() : INVALID_HANDLE_VALUE);
}

std::optional<FileInfo> InfoOf(HANDLE handle) {
  using enum FileInfo::Kind;
  if (GetFileType(handle) != FILE_TYPE_DISK) return FileInfo{.kind = kOther};
  BY_HANDLE_FILE_INFORMATION file{};
  FILE_BASIC_INFO dates{};
  if (!GetFileInformationByHandle(handle, &file) ||
      !GetFileInformationByHandleEx(handle, FileBasicInfo, &dates, sizeof(dates))) {
    Fail();
    return std::nullopt;
  }
  // ReFS numbers its files with 128 bits, and FAT knows only the older form.
  FILE_ID_INFO id = {file.dwVolumeSerialNumber};
  std::array<uint64_t, 2> number = {uint64_t{file.nFileIndexHigh} << 32 | file.nFileIndexLow};
  if (GetFileInformationByHandleEx(handle, FileIdInfo, &id, sizeof(id)))
    number = std::bit_cast<decltype(number)>(id.FileId);
  const Rights rights(handle);
  // A write sets the archive flag, which therefore explains no change.
  const DWORD flags = file.dwFileAttributes & ~(FILE_ATTRIBUTE_ARCHIVE | FILE_ATTRIBUTE_NORMAL);
  return FileInfo{.kind = (flags & FILE_ATTRIBUTE_DIRECTORY) != 0 ? kFolder : kFile,
                  .device = id.VolumeSerialNumber ^ number[1],
                  .inode = number[0],
                  .size = uint64_t{file.nFileSizeHigh} << 32 | file.nFileSizeLow,
                  .modified = DateOf(dates.LastWriteTime),
                  .changed = DateOf(dates.ChangeTime),
                  .attributes = {file.nNumberOfLinks, flags, rights.Hash()},
                  .is_trusted = rights.IsTrusted()};
}

enum class Rename : uint8_t { kToFreeName, kOverClosedFile, kOverAnyFile };

bool RenameTo(HANDLE file, const fs::path& path, Rename kind) {
  // FILE_RENAME_FLAG_REPLACE_IF_EXISTS, POSIX_SEMANTICS and IGNORE_READONLY_ATTRIBUTE. The older request reads the
  // first of them as its boolean.
  const DWORD flags = kind == Rename::kOverAnyFile ? 0x43 : kind == Rename::kOverClosedFile ? 1 : 0;
  const std::wstring name = LongPath(path);
  std::vector<char> bytes(sizeof(FILE_RENAME_INFO) + name.size() * sizeof(wchar_t));
  auto& request = *reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  request.Flags = flags;
  request.FileNameLength = name.copy(request.FileName, name.size()) * sizeof(wchar_t);
  const auto type = kind == Rename::kOverAnyFile ? FileRenameInfoEx : FileRenameInfo;
  return SetFileInformationByHandle(file, type, &request, bytes.size()) || Fail();
}

fs::path SpareName(const fs::path& folder) {
  return folder / StrCat("frit.", absl::Hex(std::random_device()()), ".part");
}

bool DeleteOnClose(HANDLE file, bool wanted) {
  FILE_DISPOSITION_INFO request = {wanted};
  return SetFileInformationByHandle(file, FileDispositionInfo, &request, sizeof(request)) || Fail();
}

// The name may stay taken until all others have closed the file. Unlike DeleteFile, this takes one that is mapped.
void DeleteWhenUnused(const fs::path& path) {
  const auto mark = [&] { return Open(path, DELETE, FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_DELETE_ON_CLOSE); };
  if (mark() == nullptr && SetFileAttributesW(LongPath(path).c_str(), FILE_ATTRIBUTE_NORMAL)) mark();
}

void CreateFolders(const fs::path& folder, Access access) {
  if (Describe(folder) || folder.parent_path() == folder) return;
  CreateFolders(folder.parent_path(), Access::kUsual);
  const Rights rights(access);
  SECURITY_ATTRIBUTES attributes = rights.ForCreation();
  CreateDirectoryW(folder.c_str(), &attributes);
}

}  // namespace

std::optional<FileInfo> Describe(const fs::path& path) {
  Handle file = Open(path, FILE_READ_ATTRIBUTES | READ_CONTROL);
  // A file that this user may not read still exists.
  if (file == nullptr && errno == EACCES) file = Open(path, FILE_READ_ATTRIBUTES);
  return file != nullptr ? InfoOf(file.get()) : std::nullopt;
}

fs::path Absolute(const fs::path& path) { return LongPath(path); }

fs::path Resolve(const fs::path& path) {
  const Handle file = Open(path, FILE_READ_ATTRIBUTES);
  if (file == nullptr) return {};
  return ReceiveText([&](wchar_t* text, DWORD room) { return GetFinalPathNameByHandleW(file.get(), text, room, 0); });
}

std::vector<fs::path> ListFolder(const fs::path& folder) {
  std::vector<fs::path> entries;
  WIN32_FIND_DATAW entry;
  HANDLE search = FindFirstFileW(LongPath(folder / "*").c_str(), &entry);
  if (search == INVALID_HANDLE_VALUE) return entries;
  const std::unique_ptr<void, decltype(&FindClose)> closer(search, FindClose);
  do {
    const std::wstring_view name = entry.cFileName;
    if (name != L"." && name != L"..") entries.push_back(folder / name);
  } while (FindNextFileW(search, &entry));
  return entries;
}

std::ifstream OpenStream(const fs::path& path) { return std::ifstream(Absolute(path), std::ios::binary); }

File File::OpenForReading(const fs::path& path) { return File(Release(Open(path, GENERIC_READ))); }

File File::Create(const fs::path& path, Access access) {
  const Rights rights(access);
  SECURITY_ATTRIBUTES attributes = rights.ForCreation();
  const DWORD for_copy = access == Access::kOwner ? WRITE_DAC | WRITE_OWNER : 0;
  return File(Release(Open(path, GENERIC_WRITE | DELETE | for_copy, 0, CREATE_NEW, &attributes)));
}

// It has a name, but no one can open it.
File File::CreateUnnamed(const fs::path& folder, Access access) {
  const fs::path path = SpareName(folder);
  File file = Create(path, access);
  if (!file || DeleteOnClose(HandleOf(file.handle_), true)) return file;
  DeleteWhenUnused(path);
  return {};
}

File::~File() {
  if (*this) CloseHandle(HandleOf(handle_));
}

std::optional<FileInfo> File::Describe() const { return InfoOf(HandleOf(handle_)); }

int64_t File::Read(uint64_t offset, size_t bytes, void* target) const {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = offset >> 32;
  DWORD count = 0;
  const bool has_read = ReadFile(HandleOf(handle_), target, std::min(bytes, kMaxTransfer), &count, &place);
  return has_read || GetLastError() == ERROR_HANDLE_EOF || Fail() ? int64_t{count} : -1;
}

Buffer File::Map(size_t bytes) const {
  const Handle section(CreateFileMappingW(HandleOf(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* start = section != nullptr ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, bytes) : nullptr;
  return start != nullptr || Fail() ? Buffer(start, UnmapViewOfFile) : nullptr;
}

bool File::Append(std::string_view bytes) const {
  for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
    if (!WriteFile(HandleOf(handle_), bytes.data(), std::min(bytes.size(), kMaxTransfer), &written, nullptr))
      return Fail();
  }
  return true;
}

bool File::Flush() const { return FlushFileBuffers(HandleOf(handle_)) || Fail(); }

bool File::Name(const fs::path& path) const {
  HANDLE file = HandleOf(handle_);
  if (DeleteOnClose(file, false) && RenameTo(file, path, Rename::kToFreeName)) return true;
  DeleteOnClose(file, true);
  return false;
}

bool File::CopyPermissions(const fs::path& from) const {
  const Handle other = Open(from, READ_CONTROL);
  if (other == nullptr) return false;
  const Rights rights(other.get());
  if (rights && rights.GiveTo(HandleOf(handle_))) return true;
  // A file system without rights, such as FAT, refuses.
  return GetLastError() == ERROR_NOT_SUPPORTED || GetLastError() == ERROR_INVALID_FUNCTION || Fail();
}

bool Replace(const fs::path& older, const fs::path& newer) {
  const Handle file = OpenToRename(newer);
  if (file == nullptr) return false;
  if (RenameTo(file.get(), older, Rename::kOverAnyFile) || RenameTo(file.get(), older, Rename::kOverClosedFile))
    return true;
  // Only NTFS and ReFS replace a file that is in use. Elsewhere it steps aside, and for a moment the name has no file.
  const int refusal = errno;
  const std::optional<FileInfo> info = Describe(older);
  const Handle in_use = info && info->kind == FileInfo::Kind::kFile ? OpenToRename(older) : nullptr;
  const fs::path aside = SpareName(older.parent_path());
  if (in_use == nullptr || !RenameTo(in_use.get(), aside, Rename::kToFreeName)) {
    errno = refusal;
    return false;
  }
  const bool is_replaced = RenameTo(file.get(), older, Rename::kToFreeName);
  // It goes back if it can, and is deleted only if some newer file has its place.
  if (is_replaced || (!RenameTo(in_use.get(), older, Rename::kToFreeName) && errno == EEXIST)) DeleteWhenUnused(aside);
  return is_replaced;
}

void Remove(const fs::path& path) {
  const Handle file = OpenToRename(path);
  const fs::path aside = SpareName(path.parent_path());
  if (file != nullptr && RenameTo(file.get(), aside, Rename::kToFreeName)) DeleteWhenUnused(aside);
}

void CreatePrivateFolderFor(const fs::path& file) { CreateFolders(Absolute(file).parent_path(), Access::kOwner); }

uint64_t LargestFile() { return UINT64_MAX; }

}  // namespace frit::os
