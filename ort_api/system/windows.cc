#include <windows.h>

// After windows.h.
#include <malloc.h>
#include <psapi.h>

#include <array>
#include <filesystem>

#include "ort_api/system/system.h"

namespace frit::ort {
namespace {

std::vector<HMODULE> LoadedLibraries() {
  std::vector<HMODULE> libraries;
  DWORD bytes = sizeof(HMODULE);
  while (bytes > libraries.size() * sizeof(HMODULE)) {
    libraries.resize(bytes / sizeof(HMODULE));
    if (!EnumProcessModules(GetCurrentProcess(), libraries.data(), bytes, &bytes)) return {};
  }
  libraries.resize(bytes / sizeof(HMODULE));
  return libraries;
}

HMODULE OwnLibrary() {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&OwnLibrary), &library);
  return library;
}

void AddSegments(HMODULE library, DWORD wanted, std::vector<Segment>& segments) {
  const auto* base = reinterpret_cast<const char*>(library);
  const auto* headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto* first = reinterpret_cast<const IMAGE_SECTION_HEADER*>(
      reinterpret_cast<const char*>(&headers->OptionalHeader) + headers->FileHeader.SizeOfOptionalHeader);
  for (const IMAGE_SECTION_HEADER& section : std::span(first, headers->FileHeader.NumberOfSections)) {
    if ((section.Characteristics & wanted) == 0) continue;
    const std::span words(reinterpret_cast<const uintptr_t*>(base + section.VirtualAddress),
                          section.Misc.VirtualSize / sizeof(uintptr_t));
    segments.push_back({words, (section.Characteristics & IMAGE_SCN_MEM_EXECUTE) != 0});
  }
}

}  // namespace

std::string PathText(const wchar_t* path) { return std::filesystem::path(path).string(); }

void* AllocateAligned(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }

void FreeAligned(void* block) { _aligned_free(block); }

// What a library depends on may lie beside it.
void* OpenLibrary(const std::string& path) {
  const std::filesystem::path given(path);
  if (!given.has_parent_path()) return LoadLibraryW(given.c_str());
  std::wstring full(UNICODE_STRING_MAX_CHARS + 1, L'\0');
  GetFullPathNameW(given.c_str(), full.size(), full.data(), nullptr);
  return LoadLibraryExW(full.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
}

std::string LoaderError() {
  constexpr DWORD kOneLine = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::array<wchar_t, 512> text{};
  FormatMessageW(kOneLine, nullptr, GetLastError(), 0, text.data(), text.size(), nullptr);
  return PathText(text.data());
}

void* FindFunction(void* library, const std::string& name) {
  for (HMODULE each : library != nullptr ? std::vector{static_cast<HMODULE>(library)} : LoadedLibraries()) {
    if (const FARPROC address = GetProcAddress(each, name.c_str())) return reinterpret_cast<void*>(address);
  }
  return nullptr;
}

std::vector<Segment> WritableSegments(void* library) {
  std::vector<Segment> segments;
  AddSegments(static_cast<HMODULE>(library), IMAGE_SCN_MEM_WRITE, segments);
  return segments;
}

std::vector<Segment> RuntimeSegments() {
  std::vector<Segment> segments;
  for (const wchar_t* name : {L"onnxruntime.dll", L"onnxruntime_pybind11_state.pyd"}) {
    HMODULE library = GetModuleHandleW(name);
    if (library != nullptr && library != OwnLibrary()) AddSegments(library, IMAGE_SCN_MEM_READ, segments);
  }
  return segments;
}

}  // namespace frit::ort
