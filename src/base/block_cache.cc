#include "src/base/block_cache.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace frit {
namespace {

thread_local BlockCache* current = nullptr;

// Four sizes to each doubling, so that results of similar lengths share blocks.
size_t SizeClass(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 4, kAlignment);
  return (std::max<size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

BlockCache::Scope::Scope(BlockCache* cache) : outer_(std::exchange(current, cache)) {}

BlockCache::Scope::~Scope() { current = outer_; }

BlockCache* BlockCache::Current() { return current; }

StatusOr<Buffer> BlockCache::Allocate(size_t bytes) {
  const Scope past_this(nullptr);
  if (bytes > most_idle_) return source_(bytes);
  Block block = Take(SizeClass(bytes));
  if (block.memory == nullptr) {
    StatusOr<Buffer> memory = source_(block.bytes);
    if (absl::IsResourceExhausted(memory.status())) {
      Clear();
      return source_(bytes);
    }
    FRIT_ASSIGN(block.memory, std::move(memory));
  }
  Lend(block.bytes);
  void* address = block.memory.get();
  return Buffer(address, [home = weak_from_this(), block = std::move(block)](void* /*address*/) mutable {
    if (const auto cache = home.lock()) cache->Keep(std::move(block));
    block = {};  // A weak reference to the buffer would keep this function, and so the block.
  });
}

void BlockCache::Clear() {
  const std::scoped_lock lock(mutex_);
  blocks_.clear();
  idle_ = 0;
  most_lent_ = lent_;
}

BlockCache::Block BlockCache::Take(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  blocks_.reserve(kCapacity + 1);  // So that Keep cannot fail.
  // The first that was made, so that a run gets the blocks of the run before it, in whatever order those came back.
  // They may still be in a cache, and a device's recorded commands hold their addresses.
  const auto rank = [&](const Block& block) { return std::pair(block.bytes != bytes, block.number); };
  const auto found = std::ranges::min_element(blocks_, {}, rank);
  if (found == blocks_.end() || found->bytes != bytes) return {.bytes = bytes, .number = ++made_};
  Block block = std::move(*found);
  blocks_.erase(found);
  idle_ -= bytes;
  return block;
}

void BlockCache::Lend(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  lent_ += bytes;
  most_lent_ = std::max(most_lent_, lent_);
}

void BlockCache::Keep(Block block) noexcept {
  const std::scoped_lock lock(mutex_);
  lent_ -= block.bytes;
  idle_ += block.bytes;
  blocks_.push_back(std::move(block));
  while (blocks_.size() > kCapacity || idle_ > std::min(most_idle_, 2 * most_lent_)) {
    idle_ -= blocks_.front().bytes;
    blocks_.erase(blocks_.begin());
  }
}

}  // namespace frit
