#pragma once

#include "providers/cuda/kernels/threads.h"

// What the attention kernels share: which keys a block visits, and the softmax that runs along them.
namespace frit::cuda {

// One block's work: some queries of one head, and one split of its keys.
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
    batch = item / tiles / args.heads;
    keys = args.keys;
    int queries = args.queries;
    if (args.starts != nullptr) {
      queries = keys = static_cast<int>(args.starts[batch + 1] - args.starts[batch]);
      batch = args.starts[batch];
    }
    count = Smaller(tile_queries, queries - first);
    first_key = split * args.split_keys;
    end_key = Smaller(keys, first_key + args.split_keys);
  }

  // Where a row of the tile starts in q, the output, the bias or the mask. Rows past the end repeat the last.
  template <class Pointer>
  FRIT_DEVICE int64_t QueryOffset(const Heads<Pointer>& operand, int row) const {
    return batch * operand.batch + head * operand.head + (first + Smaller(row, count - 1)) * operand.row;
  }

  FRIT_DEVICE int64_t KeyOffset(const Heads<const void*>& operand, int key) const {
    return batch * operand.batch + kv_head * operand.head + key * operand.row;
  }

  FRIT_DEVICE float* Partial(const AttentionArgs& args, int row) const {
    const int64_t query = (batch * args.heads + head) * args.queries + first + row;
    return args.partial + (query * args.splits + split) * (args.value_size + 2);
  }

  FRIT_DEVICE int KeyTiles(int tile_keys) const { return (end_key - first_key + tile_keys - 1) / tile_keys; }

  // The first key of a tile that VisitKeyTiles names.
  FRIT_DEVICE int FirstKey(int key_tile, int tile_keys) const {
    return first_key + (key_tile < KeyTiles(tile_keys) ? key_tile : key_tile - KeyTiles(tile_keys)) * tile_keys;
  }

  int64_t batch;
  int head, kv_head, first;
  int count;  // Not positive if the tile lies past the end of a packed sequence.
  int keys, split, first_key, end_key;
};

// Keys outside [begin, end) are hidden from every query of a tile.
struct VisibleKeys {
  int begin, end;
  bool unmasked;  // The mask hides nothing inside.
};

// The whole warp calls this. A padding mask is read here, so that padding costs no arithmetic.
FRIT_DEVICE VisibleKeys FindVisibleKeys(const AttentionArgs& args, const QueryTile& tile) {
  const int begin = Larger(tile.first_key, tile.first + args.band_low);
  const int end = Smaller(tile.end_key, tile.first + tile.count + args.band_high);
  if (args.mask.data == nullptr || args.mask.row != 0) return {begin, end, args.mask.data == nullptr};

  const uint8_t* mask = static_cast<const uint8_t*>(args.mask.data) + tile.QueryOffset(args.mask, 0);
  int first = args.keys;
  int last = -1;
  int count = 0;
  for (int key = begin + Lane(); key < end; key += kWarpSize) {
    if (mask[key * args.mask.column] == 0) continue;
    first = Smaller(first, key);
    last = key;
    ++count;
  }
  first = -MaxOfLanes(-first);
  last = MaxOfLanes(last);
  return {first, last + 1, SumOfLanes(count) == last + 1 - first};
}

// Visits the tiles that hold visible keys. If that leaves a row without an ordinary score, its hidden keys have
// weight, so the other tiles follow; a running softmax takes keys in any order.
//   attend(begin, end): visits tiles begin to end, modulo their number.
//   has_weak_row(): whether one of this thread's rows has no ordinary score yet.
template <class Attend, class HasWeakRow>
FRIT_DEVICE void VisitKeyTiles(const AttentionArgs& args, const QueryTile& tile, const VisibleKeys& visible,
                               int tile_keys, Attend attend, HasWeakRow has_weak_row) {
  const int tiles = tile.KeyTiles(tile_keys);
  int begin = 0;
  int end = tiles;
  if (args.can_skip_hidden_keys) {
    const bool any = visible.begin < visible.end;
    begin = any ? (visible.begin - tile.first_key) / tile_keys : 0;
    end = any ? (visible.end - tile.first_key + tile_keys - 1) / tile_keys : 0;
  }
  const int full_circle = begin + tiles;
  // A loop, so that `attend` is compiled once.
  while (true) {
    attend(begin, end);
    if (end == full_circle || args.mask_value == -kInfinity || !AnyInBlock(has_weak_row())) return;
    begin = end;
    end = full_circle;
  }
}

FRIT_DEVICE float Cap(const AttentionArgs& args, float score) {
  return args.softcap * tanhf(score * args.inverse_softcap);
}

FRIT_DEVICE float Hidden(const AttentionArgs& args, float score) {
  return args.mask_replaces ? args.mask_value : score + args.mask_value;
}

// The score after the band and the mask, which is the row's own or null. A key past the end has no weight at all.
FRIT_DEVICE float Hide(const AttentionArgs& args, const QueryTile& tile, const uint8_t* mask, int row, int key,
                       float score) {
  if (key >= tile.keys) return -kInfinity;
  const int query = tile.first + row;
  const bool in_band = key - query >= args.band_low && key - query <= args.band_high;
  if (in_band && (mask == nullptr || mask[args.mask.column != 0 ? key : 0] != 0)) return score;
  return Hidden(args, score);
}

FRIT_DEVICE const uint8_t* MaskRow(const AttentionArgs& args, const QueryTile& tile, int row) {
  if (args.mask.data == nullptr) return nullptr;
  return static_cast<const uint8_t*>(args.mask.data) + tile.QueryOffset(args.mask, row);
}

// A score from its product, for kernels that compute them one at a time.
FRIT_DEVICE float ScoreOf(const AttentionArgs& args, const QueryTile& tile, int row, int key, float product) {
  float score = product * args.scale;
  if (args.softcap > 0) score = Cap(args, score);
  if (args.bias.data != nullptr && key < tile.keys) {
    score += LoadAs<float>(args.bias.data, args.bias_type, tile.QueryOffset(args.bias, row) + key * args.bias.column);
  }
  return Hide(args, tile, MaskRow(args, tile, row), row, key, score);
}

// What is subtracted from scores before exp. While all are -infinity, zero keeps their weights at zero and not NaN.
FRIT_DEVICE float Pivot(float max) { return max == -kInfinity ? 0 : max; }

// Turns a row's weighted sum of values into its output.
class RowFinish {
 public:
  FRIT_DEVICE RowFinish(const AttentionArgs& args, int head, float max, float sum) {
    const float sink = args.sink != nullptr ? LoadAs<float>(args.sink, args.sink_type, head) : -kInfinity;
    const float pivot = Pivot(fmaxf(max, sink));
    const float share = expf(max - pivot);
    factor_ = share / (sum * share + expf(sink - pivot));
    zero_ = args.nan_to_zero && factor_ != factor_;
  }

  FRIT_DEVICE float operator()(float value) const { return zero_ ? 0 : value * factor_; }

 private:
  float factor_;
  bool zero_;
};

}  // namespace frit::cuda
