// How libonnxruntime finds the rest of Frit. People swap ONNX Runtime with a link or a copy in their application's
// folder, and from there a dependency at $ORIGIN is not found: the dynamic loader does not follow the link. So
// libonnxruntime depends on the C library alone, and loads libfrit_dropin.so itself. That also keeps Frit's libraries
// out of the global scope under LD_PRELOAD, where they would take the place of an application's own.

#include "dropin/loader.h"

#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ort_api/table.h"

namespace frit::ort {
namespace {

constexpr char kModule[] = "libfrit_dropin.so";

const OrtApiBase* base = nullptr;
char failure[1024];

bool Open(const char* path) {
  void* module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "frit_dropin_api_base") : nullptr;
  if (entry != nullptr) {
    base = reinterpret_cast<decltype(&frit_dropin_api_base)>(entry)();
  } else if (failure[0] == '\0') {
    std::snprintf(failure, sizeof(failure), "%s", dlerror());
  }
  return entry != nullptr;
}

// The module beside this file, with links followed to both, so that its own $ORIGIN is right.
bool OpenNeighbour() {
  Dl_info self{};
  char neighbour[PATH_MAX + sizeof(kModule)];
  char module[PATH_MAX];
  if (dladdr(kModule, &self) == 0 || realpath(self.dli_fname, neighbour) == nullptr) return false;
  std::memcpy(std::strrchr(neighbour, '/') + 1, kModule, sizeof(kModule));
  return realpath(neighbour, module) != nullptr && Open(module);
}

// At load, and not on first use, so that Frit's statics outlast the application's, as those of a dependency do.
// A copy has no neighbour, but its RPATH names the folder that it was built or installed in.
[[gnu::constructor]] void Load() {
  if (!OpenNeighbour()) Open(kModule);
}

const OrtApi* NoApi(uint32_t /*version*/) noexcept {
  std::fprintf(stderr,
               "This libonnxruntime is Frit's, and cannot load the rest of Frit: %s\n"
               "If it is a copy, make it a link to the file in Frit's lib/frit-onnxruntime/, or put that folder on "
               "LD_LIBRARY_PATH.\n",
               failure);
  return nullptr;
}

}  // namespace

const OrtApiBase& ApiBase() {
  static constexpr OrtApiBase kMissing = {NoApi, []() noexcept -> const char* { return FRIT_ORT_VERSION; }};
  return base != nullptr ? *base : kMissing;
}

const OrtApi& Api() { return *ApiBase().GetApi(ORT_API_VERSION); }

}  // namespace frit::ort
