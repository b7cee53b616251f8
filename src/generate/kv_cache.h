#pragma once

#include <shared_mutex>

#include "src/base/growing_pages.h"
#include "src/generate/decoder.h"
#include "src/generate/scheduler.h"

namespace frit::generate {

// The memory of the blocks: for each store of a decoder one tensor, wherever its attention runs.
class KvCache {
 public:
  explicit KvCache(const Decoder& decoder);

  // In all stores together.
  size_t block_bytes() const { return block_bytes_; }
  bool is_on_host() const { return stores_.empty() || stores_[0].device == nullptr; }

  // Grows to at least so many blocks, and to at most `limit`. Returns whether there was memory.
  bool Provide(int64_t blocks, int64_t limit);

  // Keeps the tensors in place. A step holds it from Feed or Import to its end.
  std::shared_lock<std::shared_mutex> Pin() { return std::shared_lock(mutex_); }
  // Adds the stores and the spans to a step's inputs. Returns the number of keys that the spans have room for.
  StatusOr<int64_t> Feed(const Chunks& step, Tensors& feeds) const;
  // Fills the prompts' blocks from the outputs of a first step that ran on another decoder.
  Status Import(const Chunks& step, const Signature& signature, const Tensors& outputs) const;

 private:
  Status GrowOnHost(int64_t blocks);
  Status ResizeOnDevice(int64_t blocks);

  const Program& program_;
  std::vector<Store> stores_;
  size_t block_bytes_ = 0;

  std::shared_mutex mutex_;
  std::vector<Tensor> tensors_;
  int64_t capacity_ = 0;
  std::vector<GrowingPages> pages_;  // What the tensors borrow, on the host.
  std::vector<Buffer> charges_;      // For those, to the memory account.
};

}  // namespace frit::generate
