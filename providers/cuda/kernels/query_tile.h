#pragma once

#include "providers/cuda/kernels/attention_catalog.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// One block's work: some queries of one head of one sequence, and one split of its keys. Every kernel of attention
// finds its operands through this, so each serves a plain batch, packed tokens and a cache in blocks alike.
struct QueryTile {
  FRIT_DEVICE QueryTile(const AttentionArgs& args, int64_t item, int tile_queries) {
    split = static_cast<int>(item % args.splits);
    item /= args.splits;
    // Tiles of one head are neighbours, so that they find its keys in the cache. The last comes first, as under
    // causality it has the most to do.
    const int tiles = (args.queries + tile_queries - 1) / tile_queries;
    first = (tiles - 1 - static_cast<int>(item % tiles)) * tile_queries;
    head = static_cast<int>(item / tiles % args.heads);
    kv_head = head / args.heads_per_kv;
    sequence = item / tiles / args.heads;
    const int queries = FindSequence(args);
    SplitKeys(args.splits);
    count = split < splits ? Smaller(tile_queries, queries - first) : 0;
  }

  // Where a row of the tile starts in q, the output, the bias or the mask. Rows past the end repeat the last.
  template <class Pointer>
  FRIT_DEVICE int64_t QueryOffset(const Heads<Pointer>& operand, int row) const {
    return batch * operand.batch + head * operand.head + (first + Smaller(row, count - 1)) * operand.row;
  }

  // Where a key starts in k or v. Those up to the next multiple of Spans::kBlockKeys follow it row by row.
  FRIT_DEVICE int64_t KeyOffset(const Heads<const void*>& operand, int key) const {
    return HeadOffset(operand) + OffsetInHead(operand, key);
  }

  FRIT_DEVICE int64_t HeadOffset(const Heads<const void*>& operand) const {
    return (span == nullptr ? batch * operand.batch : 0) + kv_head * operand.head;
  }

  FRIT_DEVICE int64_t OffsetInHead(const Heads<const void*>& operand, int key) const {
    if (span == nullptr) return key * operand.row;
    const uint32_t at = key;
    return span[Spans::kFirstBlock + at / Spans::kBlockKeys] * operand.batch + at % Spans::kBlockKeys * operand.row;
  }

  FRIT_DEVICE float* Partial(const AttentionArgs& args, int row) const {
    const int64_t query = (sequence * args.heads + head) * args.queries + first + row;
    return args.partial + (query * args.splits + split) * (args.value_size + 2);
  }

  FRIT_DEVICE int KeyTiles(int tile_keys) const { return (end_key - first_key + tile_keys - 1) / tile_keys; }

  // The first key of a tile that VisitKeyTiles names.
  FRIT_DEVICE int FirstKey(int key_tile, int tile_keys) const {
    return first_key + (key_tile < KeyTiles(tile_keys) ? key_tile : key_tile - KeyTiles(tile_keys)) * tile_keys;
  }

  int64_t sequence;
  int64_t batch;        // The entry of the operands at which the sequence's queries start.
  const int32_t* span;  // Null unless the keys lie in blocks.
  int head, kv_head;
  int first;     // Among the sequence's queries.
  int position;  // Of that query among the keys. The band counts from here.
  int count;     // Not positive if the tile lies past the sequence's queries or keys, and has nothing to do.
  int keys, splits, split, first_key, end_key;

 private:
  // Returns how many queries it has for this launch.
  FRIT_DEVICE int FindSequence(const AttentionArgs& args) {
    batch = sequence;
    span = nullptr;
    position = first;
    keys = args.keys;
    if (args.starts != nullptr) {
      batch = args.starts[sequence];
      keys = static_cast<int>(args.starts[sequence + 1] - batch);
      return keys;
    }
    if (args.spans.data == nullptr) return args.queries;

    span = args.spans.data + sequence * args.spans.stride;
    const int past = span[Spans::kPastLength], added = span[Spans::kTokenCount];
    batch = span[Spans::kFirstToken] / args.spans.row_tokens;
    position += past;
    keys = Smaller(keys, past + added);
    return (added == 1) == (args.queries == 1) ? added : 0;
  }

  // The splits follow the sequence's own length, so a short one beside a long one is still a single split.
  FRIT_DEVICE void SplitKeys(int most) {
    int split_keys = keys;
    splits = Larger(1, Smaller(most, (keys + kSplitKeys - 1) / kSplitKeys));
    if (splits > 1) {
      split_keys = ((keys + splits - 1) / splits + kSplitKeyMultiple - 1) / kSplitKeyMultiple * kSplitKeyMultiple;
      splits = (keys + split_keys - 1) / split_keys;
    }
    first_key = Smaller(split, splits) * split_keys;
    end_key = Smaller(keys, first_key + split_keys);
  }
};

}  // namespace frit::cuda
