#pragma once

#include "providers/cuda/kernels/attention_rules.h"

namespace frit::cuda {

// Attention on tensor cores. A block takes 64 queries, 16 to a warp, along tiles of 64 keys; scores never leave
// registers. A tile's values arrive while its scores are computed, and the next keys while the values are weighed.
// Heads narrower than kSize are padded with zeros on the way to shared memory.
//
// In a fragment of 16 x 8 results, a lane holds rows lane / 4 ([0], [1]) and that + 8 ([2], [3]), at columns
// 2 * (lane % 4) and the next. So a thread works on two queries, and shares each with three neighbours.
template <class T, int kSize>
class FlashAttention {
  static constexpr int kKeys = 64;
  static constexpr int kPerVector = kVectorBytes / sizeof(T);
  // One vector of padding spreads the eight rows of an ldmatrix over all banks.
  using Tile = T[kKeys][kSize + kPerVector];
  static_assert(kKeys == kFlashQueries);

  struct Shared {
    Tile q, k, v;
  };

 public:
  using Args = AttentionArgs;
  static constexpr int kThreads = kFlashQueries / 16 * kWarpSize;
  static constexpr int kSharedBytes = sizeof(Shared);
  static constexpr int kItemsPerBlock = 1;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = BlockIndex(); item < args.items; item += BlockCount()) FlashAttention(args, item).Compute();
  }

 private:
  using Scores = float[kKeys / 8][4];

  FRIT_DEVICE FlashAttention(const Args& args, int64_t item)
      : args_(args), tile_(args, item, kFlashQueries), shared_(*static_cast<Shared*>(SharedMemory())) {}

  FRIT_DEVICE void Compute() {
    if (tile_.count <= 0) return;
    Fetch(shared_.q, args_.q, tile_.QueryOffset(args_.q, 0), tile_.count, args_.head_size);
    const VisibleKeys visible = FindVisibleKeys(args_, tile_);
    VisitKeyTiles(
        args_, tile_, visible, kKeys, [&](int begin, int end) { Attend(visible, begin, end); },
        [&] { return IsWeak(0) || IsWeak(1); });
    WaitForCopies();  // The queries are still on their way if no tile was visited.
    args_.splits > 1 ? StorePartial() : Store();
  }

  // The row of the tile that is this thread's query 0 or 1.
  static FRIT_DEVICE int Row(int half) { return WarpIndex() * 16 + Lane() / 4 + half * 8; }
  // The column of element i of this thread's part of a fragment.
  static FRIT_DEVICE int Column(int fragment, int i) { return fragment * 8 + Lane() % 4 * 2 + i % 2; }

  FRIT_DEVICE bool IsWeak(int half) const {
    return Row(half) < tile_.count && max_[half] <= args_.ordinary_score_floor;
  }

  static FRIT_DEVICE void Fetch(Tile& target, const Heads<const void*>& operand, int64_t offset, int rows,
                                int columns) {
    constexpr int kVectorsPerRow = kSize / kPerVector;
    constexpr int kRowsPerRound = kThreads / kVectorsPerRow;
    const T* source = static_cast<const T*>(operand.data) + offset;
    const int column = ThreadIndex() % kVectorsPerRow * kPerVector;
    FRIT_UNROLL
    for (int round = 0; round < kKeys / kRowsPerRound; ++round) {
      const int row = round * kRowsPerRound + ThreadIndex() / kVectorsPerRow;
      const bool inside = row < rows && column < columns;
      CopyAsync(&target[row][column], inside ? source + row * operand.row + column : source, inside);
    }
  }

  FRIT_DEVICE void FetchKeys(int key_tile) {
    const int key = tile_.FirstKey(key_tile, kKeys);
    Fetch(shared_.k, args_.k, tile_.KeyOffset(args_.k, key), tile_.keys - key, args_.head_size);
  }

  FRIT_DEVICE void Attend(const VisibleKeys& visible, int begin, int end) {
    if (begin < end) FetchKeys(begin);
    for (int key_tile = begin; key_tile < end; ++key_tile) {
      const int key = tile_.FirstKey(key_tile, kKeys);
      WaitForCopies();
      SyncBlock();  // The keys are here, and nobody reads the last values any more.
      Fetch(shared_.v, args_.v, tile_.KeyOffset(args_.v, key), tile_.keys - key, args_.value_size);

      Scores scores = {};
      MultiplyKeys(scores);
      Adjust(scores, visible, key);

      WaitForCopies();
      SyncBlock();  // The values are here, and nobody reads the keys any more.
      if (key_tile + 1 < end) FetchKeys(key_tile + 1);
      Exponentiate(scores);
      MultiplyValues(scores);
    }
  }

  FRIT_DEVICE void MultiplyKeys(Scores& scores) const {
    const int lane = Lane();
    FRIT_UNROLL
    for (int column = 0; column < kSize; column += 16) {
      uint32_t q[4];
      LoadMatrices(q, &shared_.q[WarpIndex() * 16 + lane % 16][column + lane / 16 * 8]);
      FRIT_UNROLL
      for (int f = 0; f < kKeys / 8; f += 2) {
        uint32_t k[4];
        LoadMatrices(k, &shared_.k[f * 8 + lane / 16 * 8 + lane % 8][column + lane / 8 % 2 * 8]);
        MultiplyAdd(T{}, scores[f], q, k[0], k[1]);
        MultiplyAdd(T{}, scores[f + 1], q, k[2], k[3]);
      }
    }
  }

  // Replaces each score by `change(half, column, score)`.
  template <class Change>
  static FRIT_DEVICE void Update(Scores& scores, Change change) {
    FRIT_UNROLL
    for (int f = 0; f < kKeys / 8; ++f) {
      FRIT_UNROLL
      for (int i = 0; i < 4; ++i) scores[f][i] = change(i / 2, Column(f, i), scores[f][i]);
    }
  }

  template <class Bias>
  FRIT_DEVICE void AddBias(Scores& scores, int key) const {
    const Bias* bias = static_cast<const Bias*>(args_.bias.data);
    const Bias* rows[2] = {bias + tile_.QueryOffset(args_.bias, Row(0)), bias + tile_.QueryOffset(args_.bias, Row(1))};
    const int last = args_.bias.column != 0 ? tile_.keys - 1 : 0;
    Update(scores,
           [&](int half, int column, float score) { return score + ToFloat(rows[half][Smaller(key + column, last)]); });
  }

  // Each option is one branch for the whole tile, so a plain tile pays for none of them.
  FRIT_DEVICE void Adjust(Scores& scores, const VisibleKeys& visible, int key) const {
    Update(scores, [&](int /*half*/, int /*column*/, float score) { return score * args_.scale; });
    if (args_.softcap > 0) Update(scores, [&](int /*half*/, int /*column*/, float score) { return Cap(args_, score); });
    if (args_.bias.data != nullptr) {
      if (args_.bias_type == Element::kFloat32) {
        AddBias<float>(scores, key);
      } else {
        AddBias<T>(scores, key);
      }
    }
    const bool all_visible = visible.unmasked && key >= visible.begin && key + kKeys <= visible.end &&
                             key - (tile_.first + tile_.count - 1) >= args_.band_low &&
                             key + kKeys - 1 - tile_.first <= args_.band_high;
    if (all_visible) return;
    const uint8_t* masks[2] = {MaskRow(args_, tile_, Row(0)), MaskRow(args_, tile_, Row(1))};
    Update(scores, [&](int half, int column, float score) {
      return Hide(args_, tile_, masks[half], Row(half), key + column, score);
    });
  }

  // The maximum is subtracted before the change of base: the lowest float times log2(e) would be -infinity.
  static FRIT_DEVICE float Weight(float score, float pivot) { return FastExp2((score - pivot) * 1.44269504F); }

  // Turns scores into weights, and brings what has been summed so far to the new maximum.
  FRIT_DEVICE void Exponentiate(Scores& scores) {
    FRIT_UNROLL
    for (int half = 0; half < 2; ++half) {
      float max = max_[half];
      FRIT_UNROLL
      for (const auto& fragment : scores) max = fmaxf(max, fmaxf(fragment[2 * half], fragment[2 * half + 1]));
      max = MaxOfLanes<4>(max);
      const float pivot = Pivot(max);
      const float shrink = Weight(max_[half], pivot);
      max_[half] = max;
      sum_[half] *= shrink;
      FRIT_UNROLL
      for (int i = 2 * half; i < 2 * half + 2; ++i) {
        FRIT_UNROLL
        for (auto& fragment : output_) fragment[i] *= shrink;
        FRIT_UNROLL
        for (auto& fragment : scores) {
          fragment[i] = Weight(fragment[i], pivot);
          sum_[half] += fragment[i];
        }
      }
    }
  }

  FRIT_DEVICE void MultiplyValues(const Scores& weights) {
    const int lane = Lane();
    FRIT_UNROLL
    for (int f = 0; f < kKeys / 8; f += 2) {
      // Two fragments of results have the layout of one left operand.
      const uint32_t p[4] = {RoundPair(T{}, weights[f][0], weights[f][1]), RoundPair(T{}, weights[f][2], weights[f][3]),
                             RoundPair(T{}, weights[f + 1][0], weights[f + 1][1]),
                             RoundPair(T{}, weights[f + 1][2], weights[f + 1][3])};
      FRIT_UNROLL
      for (int n = 0; n < kSize / 8; n += 2) {
        uint32_t v[4];
        LoadMatricesTransposed(v, &shared_.v[f * 8 + lane % 16][n * 8 + lane / 16 * 8]);
        MultiplyAdd(T{}, output_[n], p, v[0], v[1]);
        MultiplyAdd(T{}, output_[n + 1], p, v[2], v[3]);
      }
    }
  }

  FRIT_DEVICE void Store() const {
    FRIT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const RowFinish finish(args_, tile_.head, max_[half], SumOfLanes<4>(sum_[half]));
      T* row = static_cast<T*>(args_.output.data) + tile_.QueryOffset(args_.output, Row(half));
      FRIT_UNROLL
      for (int n = 0; n < kSize / 8; ++n) {
        if (Row(half) >= tile_.count || n * 8 >= args_.value_size) continue;
        *reinterpret_cast<uint32_t*>(row + Column(n, 0)) =
            RoundPair(T{}, finish(output_[n][2 * half]), finish(output_[n][2 * half + 1]));
      }
    }
  }

  FRIT_DEVICE void StorePartial() const {
    FRIT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float sum = SumOfLanes<4>(sum_[half]);
      if (Row(half) >= tile_.count) continue;
      float* row = tile_.Partial(args_, Row(half));
      FRIT_UNROLL
      for (int n = 0; n < kSize / 8; ++n) {
        if (n * 8 >= args_.value_size) continue;
        row[Column(n, 0)] = output_[n][2 * half];
        row[Column(n, 1)] = output_[n][2 * half + 1];
      }
      if (Lane() % 4 < 2) row[args_.value_size + Lane() % 4] = Lane() % 4 == 0 ? max_[half] : sum;
    }
  }

  const Args& args_;
  const QueryTile tile_;
  Shared& shared_;
  float output_[kSize / 8][4] = {};
  float max_[2] = {-kInfinity, -kInfinity};
  float sum_[2] = {};  // This lane's share, until the end.
};

}  // namespace frit::cuda
