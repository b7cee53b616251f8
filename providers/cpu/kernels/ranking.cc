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

// Moves the best k to the front, with the worst of them last.
void KeepBest(Candidate* candidates, int64_t count, int64_t k) {
  std::nth_element(candidates, candidates + k - 1, candidates + count);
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

// Collects values that beat the k-th best so far, and raises that bar whenever the list is full.
template <class T>
int64_t Rank(const void* values, const Search& search, const void* first_bar, Candidate* room) {
  const int64_t extent = search.extent, stride = search.stride, k = search.k, capacity = search.capacity();
  const bool largest = search.largest;
  const int64_t flip = largest ? -1 : 0;
  const T* x = static_cast<const T*>(values);
  const T* bar = static_cast<const T*>(first_bar);
  int64_t count = 0;
  for (; bar == nullptr && count < capacity; ++count) room[count] = {SortKey(x[count * stride]) ^ flip, count};
  int64_t bar_key = bar != nullptr ? SortKey(*bar) ^ flip : 0;
  const auto raise_bar = [&] {
    KeepBest(room, count, k);
    count = k;
    bar = x + room[k - 1].index * stride;
    bar_key = room[k - 1].key;
  };
  int64_t first = count;
  if (count > 0 && first < extent) raise_bar();
  for (; first < extent; first += kScanBlock) {
    const Contenders found = stride == 1 ? FindContendersOf(x, first, extent, *bar, largest) : Contenders{first};
    first = found.first;
    uint32_t mask = extent - first < kScanBlock ? found.mask & ((uint32_t{1} << (extent - first)) - 1) : found.mask;
    for (; mask != 0; mask &= mask - 1) {
      if (count == capacity) raise_bar();
      const int64_t i = first + std::countr_zero(mask);
      room[count] = {SortKey(x[i * stride]) ^ flip, i};
      count += room[count].key < bar_key;
    }
  }
  SortCandidates({room, static_cast<size_t>(count)}, room + capacity);
  return std::min(count, k);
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
