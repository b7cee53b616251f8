#pragma once

#include "providers/cuda/kernels/query_tile.h"

namespace frit::cuda {

// One head of a sequence's keys, or of its values, while a step brings them into the sequence's own blocks:
//
//   | full blocks: in place | the tail: in the tail's source | new tokens: in the step's operand |
//
// Nothing that a step reads from these places does it also write, so any block of a launch may read while one appends.
class GrowingHead {
 public:
  static FRIT_DEVICE GrowingHead Keys(const AppendArgs& args, const QueryTile& tile) {
    return {args, tile, args.attention.k, args.new_k, args.attention.head_size};
  }
  static FRIT_DEVICE GrowingHead Values(const AppendArgs& args, const QueryTile& tile) {
    return {args, tile, args.attention.v, args.new_v, args.attention.value_size};
  }

  FRIT_DEVICE const void* Source(int key) const {
    if (key >= past_) {
      return At(added_, tile_.batch * added_.batch + tile_.kv_head * added_.head + (key - past_) * added_.row);
    }
    if (key < tail_) return At(blocks_, tile_.KeyOffset(blocks_, key));
    return At(blocks_, tail_source_ * blocks_.batch + tile_.HeadOffset(blocks_) + (key - tail_) * blocks_.row);
  }

  // The block's first threads each ask for one of the split's blocks.
  FRIT_DEVICE void PrefetchPast() const {
    const int key = tile_.first_key + ThreadIndex() * Spans::kBlockKeys;
    const int keys = Smaller(Smaller(past_, tile_.end_key) - key, int{Spans::kBlockKeys});
    if (keys > 0) Prefetch(Source(key), keys * size_ * args_.element_bytes);
  }

  // So many threads write the tile's tokens. The first tile of a sequence that has forked copies the tail too.
  FRIT_DEVICE void Append(int member, int threads) const {
    const bool forks = tile_.first == 0 && tail_source_ != tile_.span[Spans::kFirstBlock + tail_ / Spans::kBlockKeys];
    const int begin = forks ? tail_ : tile_.position, end = tile_.position + tile_.count;
    const int piece = args_.vectors ? kVectorBytes : sizeof(uint16_t);
    const int pieces = size_ * args_.element_bytes / piece;
    for (int i = member; i < (end - begin) * pieces; i += threads) {
      const int key = begin + i / pieces, byte = i % pieces * piece;
      const char* source = static_cast<const char*>(Source(key)) + byte;
      char* target = const_cast<char*>(At(blocks_, tile_.KeyOffset(blocks_, key))) + byte;
      if (args_.vectors) {
        StoreVector(target, LoadVector(source));
      } else {
        memcpy(target, source, sizeof(uint16_t));
      }
    }
  }

 private:
  FRIT_DEVICE GrowingHead(const AppendArgs& args, const QueryTile& tile, const Heads<const void*>& blocks,
                          const Heads<const void*>& added, int size)
      : args_(args),
        tile_(tile),
        blocks_(blocks),
        added_(added),
        size_(size),
        past_(tile.position - tile.first),
        tail_(past_ - past_ % Spans::kBlockKeys),
        tail_source_(tile.span[Spans::kTailSource]) {}

  FRIT_DEVICE const char* At(const Heads<const void*>& operand, int64_t offset) const {
    return static_cast<const char*>(operand.data) + offset * args_.element_bytes;
  }

  const AppendArgs& args_;
  const QueryTile& tile_;
  const Heads<const void*>&blocks_, &added_;
  const int size_, past_, tail_, tail_source_;
};

struct AppendKeys : BlockPerItem<kBlockThreads> {
  using Args = AppendArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.attention.items; item += ItemStep()) {
      const QueryTile tile(args.attention, item, kAppendedTokens);
      if (tile.count <= 0) continue;
      GrowingHead::Keys(args, tile).Append(Member(), kThreads);
      GrowingHead::Values(args, tile).Append(Member(), kThreads);
    }
  }
};

}  // namespace frit::cuda
