#pragma once

#include "providers/cuda/kernels/attention_rules.h"

namespace frit::cuda {

template <int kWidth>
struct StepAttentionShared {
  int64_t slots[kStepKeys];
  float weights[kStepKeys];
  float sums[kWidth][kStepKeys];
};

// One query's attention to its cache is bound by reading that, so it needs no tensor cores. A thread stands for a key
// while scores are computed, and then for kWidth columns of some of the values. The last key is the new one. It is read
// from the step's operands, so that its copy into the stores needs no launch of its own.
template <class T, int kWidth>
class StepAttention : public BlockPerItem<kStepKeys, StepAttentionShared<kWidth>> {
  using Block = BlockPerItem<kStepKeys, StepAttentionShared<kWidth>>;

 public:
  using Args = StepAttentionArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = BlockIndex(); item < args.attention.items; item += BlockCount()) {
      StepAttention(args, item).Compute();
    }
  }

 private:
  FRIT_DEVICE StepAttention(const Args& step, int64_t item)
      : step_(step), args_(step.attention), tile_(args_, item, 1) {}

  FRIT_DEVICE void Compute() {
    const int key = tile_.first_key + ThreadIndex();
    const int64_t slot = key < tile_.keys ? step_.slots[tile_.batch * tile_.keys + key] : -1;
    const float score = slot >= 0 ? ScoreOf(args_, tile_, 0, key, MultiplyKey(key, slot)) : -kInfinity;
    const float max = Block::Across(fmaxf(score, -kInfinity), Largest());
    const float weight = expf(score - Pivot(max));
    Block::spare().slots[ThreadIndex()] = slot;
    Block::spare().weights[ThreadIndex()] = weight;
    const float sum = Block::Across(weight, Plus());
    MultiplyValues(max, sum);
    if (args_.splits > 1 && ThreadIndex() < 2) {
      tile_.Partial(args_, 0)[args_.value_size + ThreadIndex()] = ThreadIndex() == 0 ? max : sum;
    }
    if (tile_.end_key == tile_.keys && tile_.head % args_.heads_per_kv == 0) {
      Append(args_.k, step_.new_k, args_.head_size);
      Append(args_.v, step_.new_v, args_.value_size);
    }
  }

  FRIT_DEVICE const T* Stored(const Heads<const void*>& store, int64_t slot) const {
    return static_cast<const T*>(store.data) + tile_.batch / step_.group * store.batch + tile_.kv_head * store.head +
           slot * store.row;
  }

  FRIT_DEVICE const T* New(const Heads<const void*>& operand) const {
    return static_cast<const T*>(operand.data) + tile_.KeyOffset(operand, 0);
  }

  FRIT_DEVICE float MultiplyKey(int key, int64_t slot) const {
    const T* q = static_cast<const T*>(args_.q.data) + tile_.QueryOffset(args_.q, 0);
    const T* k = key == tile_.keys - 1 ? New(step_.new_k) : Stored(args_.k, slot);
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

  // Threads form teams, each as wide as a value, which take the keys in turn.
  FRIT_DEVICE void MultiplyValues(float max, float sum) const {
    const int team_size = Smaller(args_.value_size / kWidth, kStepKeys);
    const int teams = kStepKeys / team_size;
    auto& shared = Block::spare();
    for (int first = 0; first < args_.value_size; first += team_size * kWidth) {
      const int column = first + ThreadIndex() % team_size * kWidth;
      float sums[kWidth] = {};
      if (ThreadIndex() < teams * team_size && column < args_.value_size) AddValues(column, team_size, teams, sums);
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) shared.sums[i][ThreadIndex()] = sums[i];
      SyncBlock();
      const int columns = Smaller(team_size * kWidth, args_.value_size - first);
      for (int c = ThreadIndex(); c < columns; c += kStepKeys) {
        float total = 0;
        for (int team = 0; team < teams; ++team) total += shared.sums[c % kWidth][team * team_size + c / kWidth];
        Store(first + c, total, max, sum);
      }
      SyncBlock();
    }
  }

  FRIT_DEVICE void AddValues(int column, int team_size, int teams, float (&sums)[kWidth]) const {
    const auto& shared = Block::spare();
    FRIT_UNROLL_BY_4
    for (int j = ThreadIndex() / team_size; j < kStepKeys; j += teams) {
      const int64_t slot = shared.slots[j];
      if (slot < 0) continue;
      float value[kWidth];
      LoadFloats((tile_.first_key + j == tile_.keys - 1 ? New(step_.new_v) : Stored(args_.v, slot)) + column, value);
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) sums[i] += shared.weights[j] * value[i];
    }
  }

  FRIT_DEVICE void Store(int column, float total, float max, float sum) const {
    if (args_.splits > 1) {
      tile_.Partial(args_, 0)[column] = total;
    } else {
      T* row = static_cast<T*>(args_.output.data) + tile_.QueryOffset(args_.output, 0);
      row[column] = FromFloat<T>(RowFinish(args_, tile_.head, max, sum)(total));
    }
  }

  FRIT_DEVICE void Append(const Heads<const void*>& store, const Heads<const void*>& operand, int size) const {
    T* target = const_cast<T*>(Stored(store, step_.slots[(tile_.batch + 1) * tile_.keys - 1]));
    for (int column = ThreadIndex(); column < size; column += kStepKeys) target[column] = New(operand)[column];
  }

  const Args& step_;
  const AttentionArgs& args_;
  const QueryTile tile_;
};

}  // namespace frit::cuda
