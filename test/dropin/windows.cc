#include <windows.h>

#include "test/dropin/client.h"

namespace frit::test {

bool LoadGlobally(const Path& library) { return LoadLibraryW(library.c_str()) != nullptr; }

bool HasFunction(void* library, const char* name) {
  return GetProcAddress(static_cast<HMODULE>(library), name) != nullptr;
}

Path SystemLibrary() { return "kernel32.dll"; }

}  // namespace frit::test
