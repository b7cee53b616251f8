#include "ort_api/operators/foreign_table.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace frit::ort {
namespace {

using Words = std::span<const uintptr_t>;

struct Segment {
  bool Holds(uintptr_t address, size_t count) const {
    const uintptr_t index = (address - reinterpret_cast<uintptr_t>(words.data())) / sizeof(uintptr_t);
    return index < words.size() && count <= words.size() - index;
  }

  Words words;
  bool is_code;
};

struct Memory {
  uintptr_t library_base;
  std::vector<Segment> library, runtime;
};

int AddSegments(dl_phdr_info* object, size_t /*size*/, void* found) {
  Memory& memory = *static_cast<Memory*>(found);
  const std::string_view path = object->dlpi_name;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const bool is_runtime = name.starts_with("libonnxruntime.") || name.starts_with("onnxruntime_pybind11_state");
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = (object->dlpi_addr + segment.p_vaddr) / sizeof(uintptr_t) * sizeof(uintptr_t);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const Words words(reinterpret_cast<const uintptr_t*>(start), segment.p_memsz / sizeof(uintptr_t));
    if (segment.p_type != PT_LOAD) continue;
    if (is_runtime) memory.runtime.push_back({words, (segment.p_flags & PF_X) != 0});
    if (object->dlpi_addr == memory.library_base && (segment.p_flags & PF_W) != 0) memory.library.push_back({words});
  }
  return 0;
}

// Whether this is the address of a long table of the runtime's functions.
bool IsTable(uintptr_t address, const std::vector<Segment>& runtime) {
  constexpr size_t kEntries = 64;
  const auto is_in = [&](uintptr_t start, size_t count, bool code) {
    return std::ranges::any_of(runtime, [&](const Segment& s) { return s.is_code == code && s.Holds(start, count); });
  };
  if (address % sizeof(uintptr_t) != 0 || !is_in(address, kEntries, false)) return false;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const Words entries(reinterpret_cast<const uintptr_t*>(address), kEntries);
  return std::ranges::all_of(entries, [&](uintptr_t entry) { return is_in(entry, 1, true); });
}

}  // namespace

// It reads all the library's variables, and the gaps between them.
[[gnu::no_sanitize("address", "thread")]] bool HoldsForeignTable(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  Memory memory = {map->l_addr};
  dl_iterate_phdr(AddSegments, &memory);
  if (memory.runtime.empty()) return false;
  for (const Segment& segment : memory.library) {
    for (const uintptr_t word : segment.words) {
      if (IsTable(word, memory.runtime)) return true;
    }
  }
  return false;
}

}  // namespace frit::ort
