#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <string_view>

#include "ort_api/system/system.h"

namespace frit::ort {
namespace {

// Those that `wants(object, flags)`.
template <class Filter>
std::vector<Segment> FindSegments(const Filter& wants) {
  struct Search {
    const Filter& wants;
    std::vector<Segment> found;
  } search = {wants};
  const auto add = [](dl_phdr_info* object, size_t /*size*/, void* state) {
    Search& search = *static_cast<Search*>(state);
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || !search.wants(*object, segment.p_flags)) continue;
      const uintptr_t start = (object->dlpi_addr + segment.p_vaddr) / sizeof(uintptr_t) * sizeof(uintptr_t);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const std::span words(reinterpret_cast<const uintptr_t*>(start), segment.p_memsz / sizeof(uintptr_t));
      search.found.push_back({words, (segment.p_flags & PF_X) != 0});
    }
    return 0;
  };
  dl_iterate_phdr(add, &search);
  return std::move(search.found);
}

}  // namespace

std::string PathText(const char* path) { return path; }

void* AllocateAligned(size_t bytes, size_t alignment) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}

void FreeAligned(void* block) { std::free(block); }

void* OpenLibrary(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

std::string LoaderError() { return dlerror(); }

void* FindFunction(void* library, const std::string& name) {
  return dlsym(library != nullptr ? library : RTLD_DEFAULT, name.c_str());
}

std::vector<Segment> WritableSegments(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return FindSegments([&](const dl_phdr_info& object, uint32_t flags) {
    return object.dlpi_addr == map->l_addr && (flags & PF_W) != 0;
  });
}

std::vector<Segment> RuntimeSegments() {
  return FindSegments([](const dl_phdr_info& object, uint32_t /*flags*/) {
    const std::string_view path = object.dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return name.starts_with("libonnxruntime.") || name.starts_with("onnxruntime_pybind11_state");
  });
}

}  // namespace frit::ort
