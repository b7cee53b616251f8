#include "src/generate/kv_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>

#include "src/base/headroom.h"
#include "src/base/memory_account.h"
#include "src/ops/transformer/paged_attention.h"
#include "src/runtime/device_set.h"

namespace frit::generate {
namespace {

// Each size of the cache, and each width of the block tables, takes a plan of its own. So both grow by at least this
// many blocks.
constexpr int64_t kFewestBlocks = 8;

Shape ShapeOf(const Store& store, int64_t blocks) { return {blocks, store.heads, kBlockTokens, store.size}; }
size_t BlockBytes(const Store& store) { return ElementCount(ShapeOf(store, 1)) * ElementSize(store.dtype); }

Tensor BlocksOf(const Tensor& tensor, const Store& store, Block first, int64_t count) {
  return tensor.Part(first * BlockBytes(store), ShapeOf(store, count));
}

// Not through a DeviceSet, whose cache would keep the memory of every earlier size.
StatusOr<Tensor> Allocate(const Store& store, int64_t blocks) {
  FRIT_ASSIGN(Buffer buffer, store.device->Allocate(blocks * BlockBytes(store)));
  return Tensor::Share(store.dtype, ShapeOf(store, blocks), std::move(buffer)).On(store.device);
}

// `keys` is [heads, length, size].
Status FillBlocks(DeviceSet& devices, const std::byte* keys, const Chunk& prompt, const Store& store,
                  const Tensor& tensor) {
  FRIT_ASSIGN(Tensor block, Tensor::Allocate(store.dtype, ShapeOf(store, 1)));
  const size_t key_bytes = store.size * ElementSize(store.dtype);
  for (int64_t first = 0; first < prompt.count; first += kBlockTokens) {
    for (int64_t head = 0; head < store.heads; ++head) {
      std::memcpy(block.mutable_data<std::byte>() + head * kBlockTokens * key_bytes,
                  keys + (head * prompt.count + first) * key_bytes,
                  std::min(kBlockTokens, prompt.count - first) * key_bytes);
    }
    FRIT_TRY(devices.Copy(block, BlocksOf(tensor, store, prompt.sequence().blocks[first / kBlockTokens], 1)));
  }
  return OkStatus();
}

}  // namespace

KvCache::KvCache(const Decoder& decoder)
    : program_(decoder.step.program()), stores_(decoder.stores), tensors_(stores_.size()), pages_(stores_.size()) {
  for (const Store& store : stores_) block_bytes_ += BlockBytes(store);
}

Status KvCache::GrowOnHost(int64_t blocks) {
  const size_t added = (blocks - capacity_) * block_bytes_;
  const auto grow = [&]() -> StatusOr<Buffer> {
    FRIT_TRY(CheckHeadroom(added));
    for (size_t i = 0; i < stores_.size(); ++i) {
      FRIT_TRY(pages_[i].Grow(blocks * BlockBytes(stores_[i])));
      tensors_[i] = Tensor::Borrow(stores_[i].dtype, ShapeOf(stores_[i], blocks), pages_[i].data());
    }
    return Buffer();
  };
  FRIT_ASSIGN(Buffer charge, MemoryAccount::Charge(Memory::kHost, added, grow));
  charges_.push_back(std::move(charge));
  capacity_ = blocks;
  return OkStatus();
}

// One store at a time, so that only that one is held twice.
Status KvCache::ResizeOnDevice(int64_t blocks) {
  for (size_t i = 0; i < stores_.size(); ++i) {
    const Store& store = stores_[i];
    if (tensors_[i].defined() && tensors_[i].shape()[0] == blocks) continue;
    FRIT_ASSIGN(Tensor resized, Allocate(store, blocks));
    FRIT_TRY(program_.WithDevices([&](DeviceSet& devices) {
      if (capacity_ == 0) return OkStatus();
      return devices.Copy(BlocksOf(tensors_[i], store, 0, capacity_), BlocksOf(resized, store, 0, capacity_));
    }));
    tensors_[i] = std::move(resized);
  }
  capacity_ = blocks;
  return OkStatus();
}

bool KvCache::Provide(int64_t blocks, int64_t limit) {
  if (blocks <= capacity_) return true;
  const std::scoped_lock lock(mutex_);
  // A device must copy all that it has.
  const int64_t step = std::max(is_on_host() ? capacity_ / 4 : capacity_, kFewestBlocks);
  for (const int64_t wanted : {capacity_ + step, blocks + capacity_ / 16}) {
    const int64_t size = std::clamp(wanted, blocks, limit);
    if ((is_on_host() ? GrowOnHost(size) : ResizeOnDevice(size)).ok()) return true;
    // The stores that did grow give their memory back.
    if (!is_on_host() && capacity_ > 0) ResizeOnDevice(capacity_).IgnoreError();
  }
  return false;
}

StatusOr<int64_t> KvCache::Feed(const Chunks& step, Tensors& feeds) const {
  size_t width = kFewestBlocks;
  for (const Chunk& chunk : step) width = std::max(width, std::bit_ceil(chunk.sequence().blocks.size()));
  FRIT_ASSIGN(Tensor spans, Tensor::Allocate(kInt32, {std::ssize(step), static_cast<int64_t>(kFirstBlock + width)}));
  auto* span = spans.mutable_data<int32_t>();
  std::fill_n(span, spans.count(), 0);
  int64_t first = 0;
  for (const Chunk& chunk : step) {
    const Sequence& sequence = chunk.sequence();
    span[kFirstToken] = static_cast<int32_t>(std::exchange(first, first + chunk.count));
    span[kTokenCount] = static_cast<int32_t>(chunk.count);
    span[kPastLength] = static_cast<int32_t>(sequence.computed);
    span[kTailSource] = sequence.tail_source.value_or(sequence.blocks[sequence.computed / kBlockTokens]);
    std::copy_n(sequence.blocks.begin(), BlocksFor(sequence.computed + chunk.count), span + kFirstBlock);
    span += kFirstBlock + width;
  }
  feeds[std::string(kSpansInput)] = std::move(spans);
  for (size_t i = 0; i < stores_.size(); ++i) feeds[stores_[i].input] = BlocksOf(tensors_[i], stores_[i], 0, capacity_);
  return width * kBlockTokens;
}

Status KvCache::Import(const Chunks& step, const Signature& signature, const Tensors& outputs) const {
  const int64_t rows = std::ssize(step), length = step[0].count;
  for (size_t i = 0; i < stores_.size(); ++i) {
    const Store& store = stores_[i];
    const Cache& cache = signature.caches[store.cache];
    FRIT_ASSIGN(const Tensor present, Find(outputs, cache.present));
    FRIT_REQUIRE(present.shape() == cache.ShapeFor(rows, length), "output '", cache.present, "' has shape ",
                 ToString(present.shape()), ", expected ", ToString(cache.ShapeFor(rows, length)));
    FRIT_ASSIGN(const Tensor converted, present.dtype() == store.dtype ? present : present.To(store.dtype));
    const size_t row_bytes = store.heads * length * store.size * ElementSize(store.dtype);
    FRIT_TRY(program_.WithDevices([&](DeviceSet& devices) -> Status {
      for (int64_t row = 0; row < rows; ++row) {
        const std::byte* keys = converted.data<std::byte>() + (store.half * rows + row) * row_bytes;
        FRIT_TRY(FillBlocks(devices, keys, step[row], store, tensors_[i]));
      }
      return OkStatus();
    }));
  }
  return OkStatus();
}

}  // namespace frit::generate
