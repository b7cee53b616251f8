#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/types/span.h"
#include "src/base/part.h"

namespace frit::cpu {

// An image or a result, through which a convolution's blocks move at an even pace. A block that found it in memory
// would wait at first and leave memory idle afterwards, so each block's products fetch what the next one needs.
struct Lookahead {
  // One of `parts` parts of what is new to the block after this one.
  absl::Span<const float> After(const Part& block, int64_t positions, int64_t part, int64_t parts) const {
    const double pace = static_cast<double>(size) / static_cast<double>(positions);
    const auto front = [&](int64_t done) {
      const double position = block.first + block.size * (1 + static_cast<double>(done) / parts);
      return static_cast<int64_t>(std::clamp<double>(lead + pace * position, 0, size));
    };
    return {data + front(part), static_cast<size_t>(front(part + 1) - front(part))};
  }

  const float* data;
  int64_t size;
  double lead;  // How far a position reaches beyond its own place.
};

}  // namespace frit::cpu
