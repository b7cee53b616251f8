#pragma once

#include "providers/cuda/kernels/attention_rules.h"

namespace frit::cuda {

// Attention in plain fp32 arithmetic, for any type, size and alignment. A block takes 32 queries, 8 to a warp, and
// 128 columns of their output, along tiles of 32 keys. A lane stands for a key while scores are computed, and for
// four columns while values are weighed.
template <class T>
class GeneralAttention {
  static constexpr int kRows = 8;
  static constexpr int kKeys = kWarpSize;
  static constexpr int kColumnsPerLane = kGeneralValues / kWarpSize;
  static_assert(kKeys == kGeneralQueries && kKeys == Spans::kBlockKeys);

  // Heads pass through in slices of 32 columns.
  struct alignas(kVectorBytes) Shared {
    float q[kGeneralQueries][kWarpSize];
    float weights[kGeneralQueries][kKeys];
    float k[kKeys][kWarpSize + 1];  // Padded, as lanes read down a column.
  };

 public:
  using Args = AttentionArgs;
  static constexpr int kThreads = kGeneralQueries / kRows * kWarpSize;
  static constexpr int kSharedBytes = sizeof(Shared);
  static constexpr int kItemsPerBlock = 1;
  static constexpr int kResidentBlocks = 2;  // ptxas would spill to fit a third.

  static FRIT_DEVICE void Run(const Args& args) {
    const int slices = (args.value_size + kGeneralValues - 1) / kGeneralValues;
    for (int64_t item = BlockIndex(); item < args.items; item += BlockCount()) {
      GeneralAttention(args, item / slices, static_cast<int>(item % slices) * kGeneralValues).Compute();
    }
  }

 private:
  FRIT_DEVICE GeneralAttention(const Args& args, int64_t item, int first_column)
      : args_(args),
        tile_(args, item, kGeneralQueries),
        shared_(*static_cast<Shared*>(SharedMemory())),
        first_column_(first_column + Lane()) {
    FRIT_UNROLL
    for (float& max : max_) max = -kInfinity;
  }

  static FRIT_DEVICE int Row(int r) { return WarpIndex() * kRows + r; }

  FRIT_DEVICE void Compute() {
    if (tile_.count <= 0) return;
    const auto attend = [&](int begin, int end) {
      for (int key_tile = begin; key_tile < end; ++key_tile) {
        const int key = tile_.FirstKey(key_tile, kKeys);
        float products[kRows] = {};
        MultiplyKeys(products, key);
        Exponentiate(products, key + Lane());
        MultiplyValues(key);
      }
    };
    VisitKeyTiles(args_, tile_, FindVisibleKeys(args_, tile_), kKeys, attend, [&] { return HasWeakRow(); });
    tile_.splits > 1 ? StorePartial() : Store();
  }

  FRIT_DEVICE bool HasWeakRow() const {
    bool weak = false;
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) weak |= Row(r) < tile_.count && max_[r] <= args_.ordinary_score_floor;
    return weak;
  }

  FRIT_DEVICE void MultiplyKeys(float (&products)[kRows], int key) {
    const T* q = static_cast<const T*>(args_.q.data);
    const T* k = static_cast<const T*>(args_.k.data) + tile_.KeyOffset(args_.k, key);
    for (int slice = 0; slice < args_.head_size; slice += kWarpSize) {
      const int column = slice + Lane();
      const bool inside = column < args_.head_size;
      FRIT_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const int64_t key_row = Smaller(Row(r), tile_.keys - 1 - key) * args_.k.row;
        shared_.q[Row(r)][Lane()] = inside ? ToFloat(q[tile_.QueryOffset(args_.q, Row(r)) + column]) : 0;
        shared_.k[Row(r)][Lane()] = inside ? ToFloat(k[key_row + column]) : 0;
      }
      SyncBlock();
      FRIT_UNROLL
      for (int c = 0; c < kWarpSize; ++c) {
        FRIT_UNROLL
        for (int r = 0; r < kRows; ++r) products[r] += shared_.q[Row(r)][c] * shared_.k[Lane()][c];
      }
      SyncBlock();
    }
  }

  // Leaves the weights in shared memory, and brings what has been summed so far to the new maximum.
  FRIT_DEVICE void Exponentiate(const float (&products)[kRows], int key) {
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float score = ScoreOf(args_, tile_, Row(r), key, products[r]);
      const float max = MaxOfLanes(fmaxf(max_[r], score));
      const float shrink = expf(max_[r] - Pivot(max));
      const float weight = expf(score - Pivot(max));
      max_[r] = max;
      sum_[r] = sum_[r] * shrink + weight;
      FRIT_UNROLL
      for (float& value : output_[r]) value *= shrink;
      shared_.weights[Row(r)][Lane()] = weight;
    }
  }

  FRIT_DEVICE void MultiplyValues(int key) {
    SyncWarp();
    const int keys = Smaller(tile_.keys - key, int{kKeys});
    const T* row = static_cast<const T*>(args_.v.data) + tile_.KeyOffset(args_.v, key);
    for (int j = 0; j < keys; ++j, row += args_.v.row) {
      FRIT_UNROLL
      for (int c = 0; c < kColumnsPerLane; ++c) {
        const int column = first_column_ + c * kWarpSize;
        if (column >= args_.value_size) continue;
        const float value = ToFloat(row[column]);
        FRIT_UNROLL
        for (int r = 0; r < kRows; ++r) output_[r][c] += shared_.weights[Row(r)][j] * value;
      }
    }
    SyncWarp();
  }

  FRIT_DEVICE void Store() const {
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const RowFinish finish(args_, tile_.head, max_[r], SumOfLanes(sum_[r]));
      T* row = static_cast<T*>(args_.output.data) + tile_.QueryOffset(args_.output, Row(r));
      FRIT_UNROLL
      for (int c = 0; c < kColumnsPerLane; ++c) {
        const int column = first_column_ + c * kWarpSize;
        if (Row(r) < tile_.count && column < args_.value_size) row[column] = FromFloat<T>(finish(output_[r][c]));
      }
    }
  }

  FRIT_DEVICE void StorePartial() const {
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float sum = SumOfLanes(sum_[r]);
      if (Row(r) >= tile_.count) continue;
      float* row = tile_.Partial(args_, Row(r));
      FRIT_UNROLL
      for (int c = 0; c < kColumnsPerLane; ++c) {
        const int column = first_column_ + c * kWarpSize;
        if (column < args_.value_size) row[column] = output_[r][c];
      }
      if (first_column_ < 2) row[args_.value_size + first_column_] = first_column_ == 0 ? max_[r] : sum;
    }
  }

  const Args& args_;
  const QueryTile tile_;
  Shared& shared_;
  const int first_column_;
  float output_[kRows][kColumnsPerLane] = {};
  float max_[kRows];
  float sum_[kRows] = {};  // This lane's share, until the end.
};

}  // namespace frit::cuda
