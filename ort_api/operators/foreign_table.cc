#include "ort_api/operators/foreign_table.h"

#include <algorithm>

#include "ort_api/system/system.h"

namespace frit::ort {
namespace {

bool Holds(const Segment& segment, uintptr_t address, size_t count) {
  const uintptr_t index = (address - reinterpret_cast<uintptr_t>(segment.words.data())) / sizeof(uintptr_t);
  return index < segment.words.size() && count <= segment.words.size() - index;
}

// Whether this is the address of a long table of the runtime's functions.
bool IsTable(uintptr_t address, const std::vector<Segment>& runtime) {
  constexpr size_t kEntries = 64;
  const auto is_in = [&](uintptr_t start, size_t count, bool code) {
    return std::ranges::any_of(runtime, [&](const Segment& s) { return s.is_code == code && Holds(s, start, count); });
  };
  if (address % sizeof(uintptr_t) != 0 || !is_in(address, kEntries, false)) return false;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::span entries(reinterpret_cast<const uintptr_t*>(address), kEntries);
  return std::ranges::all_of(entries, [&](uintptr_t entry) { return is_in(entry, 1, true); });
}

}  // namespace

// It reads all the library's variables, and the gaps between them.
[[gnu::no_sanitize("address", "thread")]] bool HoldsForeignTable(void* library) {
  const std::vector<Segment> runtime = RuntimeSegments();
  if (runtime.empty()) return false;
  for (const Segment& segment : WritableSegments(library)) {
    for (const uintptr_t word : segment.words) {
      if (IsTable(word, runtime)) return true;
    }
  }
  return false;
}

}  // namespace frit::ort
