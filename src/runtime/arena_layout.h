#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace frit {

// Hands out offsets as an allocator would hand out memory: best fit, with freed neighbours joined.
// A plan replays its allocations here once, and a run then needs only one block of size() bytes.
class ArenaLayout {
 public:
  uint64_t Allocate(uint64_t bytes);
  void Free(uint64_t offset, uint64_t bytes);
  uint64_t size() const { return size_; }

 private:
  void AddGap(uint64_t offset, uint64_t bytes);
  void RemoveGap(uint64_t offset, uint64_t bytes);

  uint64_t size_ = 0;
  std::map<uint64_t, uint64_t> gaps_;                     // Offset to size.
  std::set<std::pair<uint64_t, uint64_t>> gaps_by_size_;  // Size and offset.
};

}  // namespace frit
