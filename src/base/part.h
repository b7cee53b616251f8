#pragma once

#include <algorithm>
#include <cstdint>

namespace frit {

// One of `parts` ranges of [0, total) whose sizes differ by at most one. The larger ones come first.
struct Part {
  Part(int64_t total, int64_t parts, int64_t index)
      : first(index * (total / parts) + std::min(index, total % parts)),
        size(total / parts + (index < total % parts ? 1 : 0)) {}

  int64_t first, size;
};

}  // namespace frit
