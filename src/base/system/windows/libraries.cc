// DLLs.

#include "absl/strings/ascii.h"
#include "absl/types/span.h"
#include "src/base/system/windows/win32.h"

namespace frit::os {
namespace {

// It stays for the rest of the process's life, as its threads may outlast a FreeLibrary.
HMODULE PinOwnLibrary() {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&PinOwnLibrary), &library);
  return library;
}

auto* const kLibrary = PinOwnLibrary();

std::string LastErrorText() {
  const DWORD error = GetLastError();
  std::array<wchar_t, 512> text{};
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, error, 0, text.data(),
                 text.size(), nullptr);
  return std::string(absl::StripAsciiWhitespace(std::filesystem::path(text.data()).string()));
}

}  // namespace

std::string LibraryFolder() {
  const std::filesystem::path path =
      ReceiveText([](wchar_t* text, DWORD room) { return GetModuleFileNameW(kLibrary, text, room); });
  return path.parent_path().string();
}

std::string LibraryFile(std::string_view name) { return StrCat(name, ".dll"); }

StatusOr<void*> LoadSymbol(const std::string& path, const char* symbol) {
  HMODULE library = LoadLibraryExW(LongPath(path).c_str(), nullptr,
                                   LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  const FARPROC address = library != nullptr ? GetProcAddress(library, symbol) : nullptr;
  if (address == nullptr) return absl::FailedPreconditionError(StrCat(path, ": ", LastErrorText()));
  return reinterpret_cast<void*>(address);
}

// The linker's hash is in the library's debug directory.
std::string BuildFingerprint() {
  const auto* base = reinterpret_cast<const char*>(kLibrary);
  const auto* headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const IMAGE_DATA_DIRECTORY& directory = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG];
  const auto* entries = reinterpret_cast<const IMAGE_DEBUG_DIRECTORY*>(base + directory.VirtualAddress);
  std::string hash;
  for (const IMAGE_DEBUG_DIRECTORY& entry : absl::MakeSpan(entries, directory.Size / sizeof(*entries))) {
    if (entry.Type == IMAGE_DEBUG_TYPE_CODEVIEW) hash.append(base + entry.AddressOfRawData, entry.SizeOfData);
  }
  return hash;
}

}  // namespace frit::os
