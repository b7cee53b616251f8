#include "src/base/page_recycler.h"

#include <algorithm>

#include "src/base/pages.h"

namespace frit {
namespace {

// Idle memory adds to a load's peak, so it stays small beside the weights that have come through.
constexpr size_t kServedPerIdle = 8;
constexpr size_t kAlwaysIdle = 8 << 20;
constexpr size_t kMaxIdleBlocks = 64;

}  // namespace

StatusOr<Buffer> PageRecycler::Allocate(size_t bytes) {
  Blocks block = Take(bytes);
  if (block.empty()) {
    FRIT_ASSIGN(Buffer pages, AllocatePages(bytes));
    block.push_back({bytes, std::move(pages)});
  }
  void* address = block.front().pages.get();
  return Buffer(address, [home = weak_from_this(), block = std::move(block)](void* /*address*/) mutable {
    if (const auto recycler = home.lock()) recycler->Keep(block);
    block.clear();
  });
}

PageRecycler::Blocks PageRecycler::Take(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  served_bytes_ += bytes;
  Blocks block;
  if (const auto found = std::ranges::find(idle_, bytes, &Block::bytes); found != idle_.end()) {
    block.splice(block.begin(), idle_, found);
    idle_bytes_ -= bytes;
  }
  return block;
}

void PageRecycler::Keep(Blocks& block) noexcept {
  const std::scoped_lock lock(mutex_);
  const size_t most = std::max(served_bytes_ / kServedPerIdle, kAlwaysIdle);
  if (block.front().bytes > most) return;
  idle_bytes_ += block.front().bytes;
  idle_.splice(idle_.begin(), block);
  while (idle_bytes_ > most || idle_.size() > kMaxIdleBlocks) {
    idle_bytes_ -= idle_.back().bytes;
    idle_.pop_back();
  }
}

}  // namespace frit
