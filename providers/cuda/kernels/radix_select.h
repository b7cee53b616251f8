#pragma once

#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// Finds where the largest of a block's keys end, in three passes over them and without sorting. Each pass counts the
// keys by their next digit, of those that have the digits found so far. A bisection of that histogram, which the
// threads hold in registers, then gives the digit. Only integers are added atomically, so every run finds the same.
template <int kKeyBits>
class RadixSelect {
 public:
  // Of the keys from some value up. The weight is their sum, if they are the bits of positive floats.
  struct Tally {
    float weight;
    int count;
  };

  static constexpr int kDigitBits = (kKeyBits + 2) / 3;
  static constexpr int kBuckets = 1 << kDigitBits;

  // For shared memory. `excess` sums how far each key lies above its bucket's first, and `carries` extends that.
  struct Histogram {
    uint32_t counts[kBuckets], excess[kBuckets], carries[kBuckets];
  };

  // The largest value whose Tally `is_enough`; failing that, zero. All threads of the Block, a BlockPerItem, call it.
  // `for_own_keys(visit)` shows a thread's keys. Weights are summed only if kWeighs.
  template <class Block, bool kWeighs, class ForOwnKeys, class Enough>
  static FRIT_DEVICE uint32_t Find(Histogram& histogram, ForOwnKeys for_own_keys, Enough is_enough) {
    constexpr int kOwn = kBuckets / Block::kMembers;
    static_assert(kOwn * Block::kMembers == kBuckets);
    uint32_t found = 0;
    Tally above = {};  // The keys that an earlier digit puts first.
    for (int shift = 2 * kDigitBits; shift >= 0; shift -= kDigitBits) {
      for (int bucket = Block::Member(); bucket < kBuckets; bucket += Block::kMembers) {
        histogram.counts[bucket] = histogram.excess[bucket] = histogram.carries[bucket] = 0;
      }
      SyncBlock();
      for_own_keys([&](uint32_t key) { Count<kWeighs>(histogram, (key ^ found) >> shift, key & ((1U << shift) - 1)); });
      SyncBlock();

      Tally own[kOwn];
      FRIT_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        const uint32_t bucket = i * Block::kMembers + Block::Member();
        own[i] = {kWeighs ? WeightOf(histogram, bucket, found | bucket << shift) : 0,
                  static_cast<int>(histogram.counts[bucket])};
      }
      uint32_t digit = 0;
      const Tally earlier = above;
      for (uint32_t bit = kBuckets / 2; bit > 0; bit /= 2) {
        Tally from = {};
        FRIT_UNROLL
        for (int i = 0; i < kOwn; ++i) {
          if (i * Block::kMembers + Block::Member() >= (digit | bit)) from = Join()(from, own[i]);
        }
        from = Join()(earlier, Block::Across(from, Join()));
        if (is_enough(from)) {
          digit |= bit;
        } else {
          above = from;  // The last digit to fail is the one after the answer.
        }
      }
      found |= digit << shift;
    }
    return found;
  }

 private:
  struct Join {
    FRIT_DEVICE Tally operator()(Tally a, Tally b) const { return {a.weight + b.weight, a.count + b.count}; }
  };

  // A key that differs in an earlier digit has a bucket beyond the last.
  template <bool kWeighs>
  static FRIT_DEVICE void Count(Histogram& histogram, uint32_t bucket, uint32_t excess) {
    if (bucket >= kBuckets) return;
    AddToShared(&histogram.counts[bucket], 1);
    if (kWeighs && AddToShared(&histogram.excess[bucket], excess) > ~excess) AddToShared(&histogram.carries[bucket], 1);
  }

  // The floats of one bucket share an exponent, so they are evenly spaced.
  static FRIT_DEVICE float WeightOf(const Histogram& histogram, uint32_t bucket, uint32_t first_key) {
    const auto first = BitCast<float>(first_key);
    const auto excess = static_cast<float>(uint64_t{histogram.carries[bucket]} << 32 | histogram.excess[bucket]);
    return static_cast<float>(histogram.counts[bucket]) * first + excess * (BitCast<float>(first_key + 1) - first);
  }
};

}  // namespace frit::cuda
