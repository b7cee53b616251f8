#include <dlfcn.h>

#include "test/dropin/client.h"

namespace frit::test {

bool LoadGlobally(const Path& library) { return dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr; }

bool HasFunction(void* library, const char* name) { return dlsym(library, name) != nullptr; }

Path SystemLibrary() { return "libm.so.6"; }

}  // namespace frit::test
