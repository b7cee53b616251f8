#include "src/runtime/arena_layout.h"

#include "src/base/memory.h"
#include "src/base/shape.h"

namespace frit {
namespace {

uint64_t Padded(uint64_t bytes) { return RoundUp(static_cast<int64_t>(bytes), kAlignment); }

}  // namespace

uint64_t ArenaLayout::Allocate(uint64_t bytes) {
  bytes = Padded(bytes);
  if (bytes == 0) return 0;
  if (const auto fit = gaps_by_size_.lower_bound({bytes, 0}); fit != gaps_by_size_.end()) {
    const auto [size, offset] = *fit;
    RemoveGap(offset, size);
    if (size > bytes) AddGap(offset + bytes, size - bytes);
    return offset;
  }
  uint64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    RemoveGap(offset, size_ - offset);
  }
  size_ = offset + bytes;
  return offset;
}

void ArenaLayout::Free(uint64_t offset, uint64_t bytes) {
  uint64_t end = offset + Padded(bytes);
  if (end == offset) return;
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end += after->second;
    RemoveGap(after->first, after->second);
  }
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    if (--before; before->first + before->second == offset) {
      offset = before->first;
      RemoveGap(before->first, before->second);
    }
  }
  AddGap(offset, end - offset);
}

void ArenaLayout::AddGap(uint64_t offset, uint64_t bytes) {
  gaps_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

void ArenaLayout::RemoveGap(uint64_t offset, uint64_t bytes) {
  gaps_.erase(offset);
  gaps_by_size_.erase({bytes, offset});
}

}  // namespace frit
