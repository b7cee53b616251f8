#include "providers/cpu/kernels/ranking.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "providers/cpu/kernels/float_ranking.h"

namespace frit::cpu {
namespace {

constexpr size_t kFewestForRadixSort = 96;
constexpr int kMostDigitBits = 11;

// A stable sort by one member, from its lowest digit up. The digits that all candidates share cost nothing.
void RadixSort(Span<Candidate> candidates, Candidate* spare, int64_t Candidate::* member) {
  int64_t low = candidates[0].*member;
  int64_t high = low;
  for (const Candidate& candidate : candidates) {
    low = std::min(low, candidate.*member);
    high = std::max(high, candidate.*member);
  }
  const auto above_low = [low](int64_t value) { return static_cast<uint64_t>(value) - static_cast<uint64_t>(low); };
  const int64_t bits = std::bit_width(above_low(high));
  if (bits == 0) return;
  const int64_t passes = CeilDiv(bits, std::min<int64_t>(kMostDigitBits, std::bit_width(candidates.size())));
  const int64_t digit_bits = CeilDiv(bits, passes);
  const uint64_t mask = (uint64_t{1} << digit_bits) - 1;
  Span<Candidate> from = candidates;
  Span<Candidate> to(spare, candidates.size());
  std::array<int64_t, 1 << kMostDigitBits> starts;
  for (int64_t shift = 0; shift < bits; shift += digit_bits, std::swap(from, to)) {
    std::fill_n(starts.begin(), mask + 1, 0);
    for (const Candidate& candidate : from) ++starts[above_low(candidate.*member) >> shift & mask];
    std::exclusive_scan(starts.begin(), starts.begin() + mask + 1, starts.begin(), int64_t{0});
    for (const Candidate candidate : from) to[starts[above_low(candidate.*member) >> shift & mask]++] = candidate;
  }
  if (from.data() == spare) std::ranges::copy(from, candidates.begin());
}

// As FindContenders, for any type. The fixed length lets the compiler use vectors.
template <class T>
Contenders FindContendersOf(const T* x, int64_t first, int64_t extent, T bar, bool largest) {
  if constexpr (std::is_same_v<T, float>) {
    return FindContenders(x, first, extent, bar, largest);
  } else {
    for (; first + kScanBlock <= extent; first += kScanBlock) {
      int losers = 0;
      if (largest) {
        for (int i = 0; i < kScanBlock; ++i) losers += x[first + i] <= bar;
      } else {
        for (int i = 0; i < kScanBlock; ++i) losers += x[first + i] >= bar;
      }
      if (losers < kScanBlock) break;
    }
    return {first};
  }
}

// The best candidates so far, and the worst of the best k, which a newcomer must beat. A short list is kept in order.
// A long one takes newcomers until it is full, and only then finds its best k, so that the time stays linear.
class Leaders {
 public:
  Leaders(const Search& search, Candidate* room) : room_(room), k_(search.k), capacity_(search.capacity()) {}

  // Returns whether there is a new bar.
  bool Add(Candidate candidate) {
    if (k_ > kMostKeptInOrder) {
      room_[count_++] = candidate;
      if (count_ < capacity_ || capacity_ < 2 * k_) return false;
      std::nth_element(room_, room_ + k_ - 1, room_ + count_);
      count_ = k_;
      return true;
    }
    count_ = std::min(count_ + 1, k_);
    Candidate* place = room_ + count_ - 1;
    for (; place != room_ && candidate.key < place[-1].key; --place) *place = place[-1];
    *place = candidate;
    return count_ == k_;
  }
  const Candidate& bar() const { return room_[k_ - 1]; }

  int64_t Finish() {
    if (k_ > kMostKeptInOrder) SortCandidates({room_, static_cast<size_t>(count_)}, room_ + capacity_);
    return std::min(count_, k_);
  }

 private:
  static constexpr int64_t kMostKeptInOrder = 32;

  Candidate* room_;
  int64_t k_, capacity_, count_ = 0;
};

template <class T>
int64_t Rank(const void* values, const Search& search, const void* first_bar, Candidate* room) {
  const int64_t extent = search.extent, stride = search.stride;
  const int64_t flip = search.largest ? -1 : 0;
  const T* x = static_cast<const T*>(values);
  const T* bar = static_cast<const T*>(first_bar);
  if (search.k == 1 && bar == nullptr && extent <= 8 * kScanBlock) {
    // The lead of a short line changes too often for branches.
    Candidate best = {SortKey(*x) ^ flip, 0};
    for (int64_t i = 1; i < extent; ++i) {
      const int64_t key = SortKey(x[i * stride]) ^ flip;
      best.index += (i - best.index) & -static_cast<int64_t>(key < best.key);
      best.key = std::min(best.key, key);
    }
    *room = best;
    return 1;
  }
  int64_t bar_key = bar != nullptr ? SortKey(*bar) ^ flip : 0;
  Leaders leaders(search, room);
  const auto offer = [&](int64_t i) {
    const int64_t key = SortKey(x[i * stride]) ^ flip;
    if ((key >= bar_key && bar != nullptr) || !leaders.Add({key, i})) return;
    bar = x + leaders.bar().index * stride;
    bar_key = leaders.bar().key;
  };
  for (int64_t first = 0; first < extent; first += kScanBlock) {
    const Contenders found =
        stride == 1 && bar != nullptr ? FindContendersOf(x, first, extent, *bar, search.largest) : Contenders{first};
    first = found.first;
    uint32_t mask = extent - first < kScanBlock ? found.mask & ((uint32_t{1} << (extent - first)) - 1) : found.mask;
    for (; mask != 0; mask &= mask - 1) offer(first + std::countr_zero(mask));
  }
  return leaders.Finish();
}

}  // namespace

void SortCandidates(Span<Candidate> candidates, Candidate* spare) {
  if (candidates.size() < kFewestForRadixSort) return std::sort(candidates.begin(), candidates.end());
  if (!std::ranges::is_sorted(candidates, {}, &Candidate::index)) RadixSort(candidates, spare, &Candidate::index);
  RadixSort(candidates, spare, &Candidate::key);
}

StatusOr<Ranker> ChooseRanker(DataType dtype) {
  return Dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      dtype, []<class T>() -> StatusOr<Ranker> { return Rank<T>; });
}

}  // namespace frit::cpu
