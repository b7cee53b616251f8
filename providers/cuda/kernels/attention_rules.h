#pragma once

#include "providers/cuda/kernels/query_tile.h"

// What the attention kernels share: which keys a block visits, and the softmax that runs along them.
namespace frit::cuda {

// Keys outside [begin, end) are hidden from every query of a tile.
struct VisibleKeys {
  int begin, end;
  bool unmasked;  // The mask hides nothing inside.
};

// The whole warp calls this. A padding mask is read here, so that padding costs no arithmetic.
FRIT_DEVICE VisibleKeys FindVisibleKeys(const AttentionArgs& args, const QueryTile& tile) {
  const int begin = Larger(tile.first_key, tile.position + args.band_low);
  const int end = Smaller(tile.end_key, tile.position + tile.count + args.band_high);
  if (args.mask.data == nullptr || args.mask.row != 0) return {begin, end, args.mask.data == nullptr};

  const uint8_t* mask = static_cast<const uint8_t*>(args.mask.data) + tile.QueryOffset(args.mask, 0);
  int first = args.keys;
  int last = -1;
  int count = 0;
  FRIT_NO_UNROLL  // ptxas 13.0 gets the count of the unrolled loop wrong; see test/providers/cuda/miscompiles.py.
      for (int key = begin + Lane(); key < end; key += kWarpSize) {
    if (mask[key * args.mask.column] == 0) continue;
    first = Smaller(first, key);
    last = key;
    ++count;
  }
  first = AcrossLanes<kWarpSize>(first, [](int a, int b) { return Smaller(a, b); });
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
  const int query = tile.position + row;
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
