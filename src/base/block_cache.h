#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "src/base/memory.h"

namespace frit {

// Memory for results, whose blocks come back here. A device is slow to allocate and waits when it frees, and the host
// takes ten times as long to provide fresh pages as a kernel to fill them. A device's blocks all go to one stream,
// whose order makes it safe to reuse a block that earlier work is still reading.
class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  using Source = std::function<StatusOr<Buffer>(size_t bytes)>;

  static constexpr size_t kCapacity = 128;

  // While one lives, its thread's large allocations on the host come from `cache`, which may be null.
  class Scope {
   public:
    explicit Scope(BlockCache* cache);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    BlockCache* outer_;
  };
  static BlockCache* Current();

  // What is idle stays within `most_idle`, and within twice the most that was ever lent at once.
  explicit BlockCache(Source source, size_t most_idle = SIZE_MAX) : source_(std::move(source)), most_idle_(most_idle) {}

  // The buffer may outlive the cache, and be released on any thread.
  StatusOr<Buffer> Allocate(size_t bytes);
  void Clear();

 private:
  struct Block {
    size_t bytes = 0;
    size_t number = 0;
    Buffer memory;
  };

  // Its memory is null if no idle block has that size.
  Block Take(size_t bytes);
  void Lend(size_t bytes);
  void Keep(Block block) noexcept;

  const Source source_;
  const size_t most_idle_;
  std::mutex mutex_;
  std::vector<Block> blocks_;  // The longest idle first.
  size_t made_ = 0;
  size_t idle_ = 0;
  size_t lent_ = 0;
  size_t most_lent_ = 0;
};

}  // namespace frit
