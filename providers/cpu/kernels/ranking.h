#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "src/base/data_type.h"
#include "src/base/shape.h"

// Orders values by integer keys, so that one sort serves all types.
namespace frit::cpu {

// Sorts as the value does. NaN comes last, and the zeros are equal.
template <class T>
int64_t SortKey(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Bits kLargest = std::numeric_limits<Bits>::max();
    if (value != value) return kLargest;
    const auto bits = std::bit_cast<Bits>(value);
    const Bits sign = bits >> std::numeric_limits<Bits>::digits;
    return ((bits & kLargest) ^ sign) - sign;
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(value) ^ std::numeric_limits<int64_t>::min();
  } else {
    return value;
  }
}

// Better candidates are smaller, and of two equal values the earlier is better.
struct Candidate {
  int64_t key;
  int64_t index;
  bool operator<(const Candidate& other) const { return key != other.key ? key < other.key : index < other.index; }
};

// `spare` has room for as many.
void SortCandidates(Span<Candidate> candidates, Candidate* spare);

// A search for the best k values of one line.
struct Search {
  // The room that it needs, in candidates.
  int64_t room() const { return 2 * capacity(); }
  int64_t capacity() const { return std::min(2 * k + 4, extent); }

  int64_t extent;
  int64_t stride;
  int64_t k;  // From 1 to the extent.
  bool largest;
};

// Leaves the best k at the front of `room`, in order, and returns their number. If `bar` is not null, only values that
// beat it count. Takes linear time whatever the order of the values.
using Ranker = int64_t (*)(const void* values, const Search& search, const void* bar, Candidate* room);
StatusOr<Ranker> ChooseRanker(DataType dtype);

}  // namespace frit::cpu
