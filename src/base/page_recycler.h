#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "src/base/memory.h"

namespace frit {

// Serves weights on their way from a file to their packed form. Fresh pages cost the system several times more to
// provide than a read does to fill, and a model's layers repeat a few sizes. What is idle goes with the recycler.
class PageRecycler : public std::enable_shared_from_this<PageRecycler> {
 public:
  // As AllocatePages, but not zeroed.
  StatusOr<Buffer> Allocate(size_t bytes);

 private:
  struct Block {
    size_t bytes;
    Buffer pages;
  };
  using Blocks = std::list<Block>;  // Splicing cannot fail, as a release must not.

  Blocks Take(size_t bytes);
  void Keep(Blocks& block) noexcept;

  std::mutex mutex_;
  Blocks idle_;  // The latest first, as it may still be in a cache.
  size_t idle_bytes_ = 0;
  size_t served_bytes_ = 0;
};

}  // namespace frit
