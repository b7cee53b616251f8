#pragma once

#include <cstddef>
#include <cstring>

#include "providers/cpu/attention/sequence.h"
#include "providers/cpu/attention/tiling.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::cpu::attention {

// The keys or values of some neighbouring tokens, at even distances. All is counted in bytes but the tokens.
struct Stretch {
  const std::byte* data = nullptr;
  int64_t tokens = 0, token_bytes = 0, stride = 0;
};

// The keys, or the values, of one head of one sequence. The KV cache's blocks are called pages here, as a block is the
// larger run of keys that shares a softmax.
class KeyStore {
 public:
  KeyStore(const Tiling& tiling, const void* data, const HeadStrides& strides, int64_t size, const Sequence& sequence,
           int64_t head)
      : tiling_(tiling), block_table_(sequence.block_table), size_(size) {
    const int64_t element_bytes = tiling.key_dtype == kFloat32 ? 4 : 2;
    token_bytes_ = size * element_bytes;
    stride_ = strides.row * element_bytes;
    page_stride_ = strides.batch * element_bytes;
    data_ = static_cast<const std::byte*>(data) + (strides.offset + head * strides.head) * element_bytes;
    if (!is_paged()) data_ += sequence.batch * page_stride_ + sequence.start * stride_;
  }

  bool is_paged() const { return block_table_ != nullptr; }

  // Those of `keys` that lie in the page of the first. A store that is not paged is cut at the same places.
  static KeyRange FirstPage(KeyRange keys) {
    return {keys.begin, std::min(keys.end, (keys.begin / kBlockTokens + 1) * kBlockTokens)};
  }
  // The same, which it removes from `keys`.
  static KeyRange TakePage(KeyRange& keys) {
    const KeyRange page = FirstPage(keys);
    keys.begin = page.end;
    return page;
  }

  // As they are stored. If the store is paged, `keys` lie in one page.
  Stretch Stored(KeyRange keys) const {
    const int64_t offset =
        is_paged() ? block_table_[keys.begin / kBlockTokens] * page_stride_ + keys.begin % kBlockTokens * stride_
                   : keys.begin * stride_;
    return {data_ + offset, keys.size(), token_bytes_, stride_};
  }

  // In the type of the queries. They are gathered in `room` if they are not stored so, or cross pages.
  Stretch Read(KeyRange keys, float* room) const {
    if (!is_paged() || (tiling_.widen == nullptr && FirstPage(keys).end == keys.end)) return Stored(keys);
    const int64_t bytes = size_ * static_cast<int64_t>(sizeof(float));
    const Stretch gathered = {reinterpret_cast<std::byte*>(room), keys.size(), bytes, bytes};
    while (keys.size() > 0) {
      const KeyRange page = TakePage(keys);
      if (tiling_.widen == nullptr) {
        std::memcpy(room, Stored(page).data, page.size() * bytes);
      } else {
        tiling_.widen({{Stored(page).data}, room, page.size() * size_}, {.from = tiling_.key_dtype, .to = kFloat32});
      }
      room += page.size() * size_;
    }
    return gathered;
  }

 private:
  const Tiling& tiling_;
  const int32_t* block_table_;
  int64_t size_, token_bytes_, stride_, page_stride_;
  const std::byte* data_;
};

}  // namespace frit::cpu::attention
