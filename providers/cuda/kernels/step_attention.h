#pragma once

#include "providers/cuda/kernels/append_keys.h"
#include "providers/cuda/kernels/attention_rules.h"

namespace frit::cuda {

inline constexpr int kStepKeys = kSplitKeys;

template <int kWidth>
struct StepAttentionShared {
  QueryTile tile;  // The same for all threads, whose registers would otherwise leave room for fewer blocks.
  const void* values[kStepKeys];
  float weights[kStepKeys];
  float sums[kWidth][kStepKeys];
};

// One query's attention to its cache is bound by reading that, so it needs no tensor cores. A block takes one split of
// one head, in tiles of as many keys as it has threads. A thread stands for a key while scores are computed. Then the
// threads form teams, each as wide as a value at kWidth columns a thread, which take the keys in turn.
//
// The new key and a forked tail are read from where they come from, so that their copy needs no launch of its own.
template <class T, int kWidth>
class StepAttention : public BlockPerItem<kStepKeys, StepAttentionShared<kWidth>> {
  using Block = BlockPerItem<kStepKeys, StepAttentionShared<kWidth>>;
  static constexpr int kMostColumns = kStepKeys * kWidth;

 public:
  using Args = AppendArgs;

  static constexpr int kResidentBlocks = 3;  // 80 registers a thread.
  // The host uploads the spans, so they can be read early, and the cache asked for while the query is computed.
  static constexpr bool kWaitsItself = true;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = BlockIndex(); item < args.attention.items; item += BlockCount()) {
      const QueryTile found(args.attention, item, 1);
      if (found.count <= 0) continue;
      QueryTile& tile = Block::spare().tile;
      if (ThreadIndex() == 0) tile = found;
      SyncBlock();
      const bool leads_group = tile.head % args.attention.heads_per_kv == 0;
      if (leads_group) {
        GrowingHead::Keys(args, tile).PrefetchPast();
        GrowingHead::Values(args, tile).PrefetchPast();
      }
      WaitForEarlierKernels();
      // The last warps have the fewest keys.
      if (leads_group && tile.split == tile.splits - 1) {
        if (WarpIndex() == Block::kWarps - 2) GrowingHead::Keys(args, tile).Append(Lane(), kWarpSize);
        if (WarpIndex() == Block::kWarps - 1) GrowingHead::Values(args, tile).Append(Lane(), kWarpSize);
      }
      for (int column = 0; column < args.attention.value_size; column += kMostColumns) {
        StepAttention(args, tile, column).Compute();
      }
      SyncBlock();
    }
  }

 private:
  FRIT_DEVICE StepAttention(const Args& step, const QueryTile& tile, int first_column)
      : step_(step),
        args_(step.attention),
        tile_(tile),
        first_column_(first_column),
        team_size_(Smaller((args_.value_size - first_column) / kWidth, kStepKeys)),
        teams_(kStepKeys / team_size_) {}

  FRIT_DEVICE void Compute() {
    const auto attend = [&](int begin, int end) {
      for (int key_tile = begin; key_tile < end; ++key_tile) {
        const int key = tile_.FirstKey(key_tile, kStepKeys);
        Weigh(key + ThreadIndex());
        AddValues(Smaller(tile_.end_key - key, kStepKeys));
      }
    };
    VisitKeyTiles(args_, tile_, FindVisibleKeys(args_, tile_), kStepKeys, attend,
                  [&] { return max_ <= args_.ordinary_score_floor; });
    Store();
  }

  FRIT_DEVICE float MultiplyKey(int key) const {
    const T* q = static_cast<const T*>(args_.q.data) + tile_.QueryOffset(args_.q, 0);
    const T* k = static_cast<const T*>(GrowingHead::Keys(step_, tile_).Source(key));
    float product = 0;
    FRIT_UNROLL_BY_4
    for (int column = 0; column < args_.head_size; column += kWidth) {
      float a[kWidth], b[kWidth];
      LoadFloats(q + column, a);
      LoadFloats(k + column, b);
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) product += a[i] * b[i];
    }
    return product;
  }

  // Leaves the key's weight and the address of its value in shared memory, and brings what has been summed so far to
  // the new maximum.
  FRIT_DEVICE void Weigh(int key) {
    const bool exists = key < tile_.end_key;
    const float score = exists ? ScoreOf(args_, tile_, 0, key, MultiplyKey(key)) : -kInfinity;
    const float max = Block::Across(fmaxf(max_, score), Largest());
    const float shrink = expf(max_ - Pivot(max));
    const float weight = expf(score - Pivot(max));
    max_ = max;
    sum_ = sum_ * shrink + weight;
    FRIT_UNROLL
    for (float& value : output_) value *= shrink;
    Block::spare().weights[ThreadIndex()] = weight;
    if (exists) Block::spare().values[ThreadIndex()] = GrowingHead::Values(step_, tile_).Source(key);
    SyncBlock();
  }

  FRIT_DEVICE void AddValues(int keys) {
    const auto& shared = Block::spare();
    const int team = ThreadIndex() / team_size_, column = first_column_ + ThreadIndex() % team_size_ * kWidth;
    if (team >= teams_) return;
    FRIT_UNROLL_BY_4
    for (int j = team; j < keys; j += teams_) {
      float value[kWidth];
      LoadFloats(static_cast<const T*>(shared.values[j]) + column, value);
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) output_[i] += shared.weights[j] * value[i];
    }
  }

  // Adds up the teams' sums.
  FRIT_DEVICE void Store() const {
    auto& shared = Block::spare();
    const float sum = Block::Across(sum_, Plus());
    FRIT_UNROLL
    for (int i = 0; i < kWidth; ++i) shared.sums[i][ThreadIndex()] = output_[i];
    SyncBlock();
    for (int c = ThreadIndex(); c < team_size_ * kWidth; c += kStepKeys) {
      float total = 0;
      for (int team = 0; team < teams_; ++team) total += shared.sums[c % kWidth][team * team_size_ + c / kWidth];
      if (tile_.splits > 1) {
        tile_.Partial(args_, 0)[first_column_ + c] = total;
      } else {
        T* row = static_cast<T*>(args_.output.data) + tile_.QueryOffset(args_.output, 0);
        row[first_column_ + c] = FromFloat<T>(RowFinish(args_, tile_.head, max_, sum)(total));
      }
    }
    if (tile_.splits > 1 && ThreadIndex() < 2) {
      tile_.Partial(args_, 0)[args_.value_size + ThreadIndex()] = ThreadIndex() == 0 ? max_ : sum;
    }
  }

  const Args& step_;
  const AttentionArgs& args_;
  const QueryTile& tile_;
  const int first_column_, team_size_, teams_;
  float output_[kWidth] = {};
  float max_ = -kInfinity;
  float sum_ = 0;  // This thread's share, until the end.
};

}  // namespace frit::cuda
