#pragma once

#include <algorithm>
#include <cstdint>

#include "src/base/shape.h"

namespace frit::cpu {

struct Interval {
  int64_t size() const { return end - first; }

  int64_t first, end;
};

// Those i in [0, count) for which start + i * step lies in [0, extent). The others meet padding.
inline Interval Inside(int64_t start, int64_t step, int64_t count, int64_t extent) {
  const auto below = [=](int64_t limit) { return limit <= start ? 0 : std::min(CeilDiv(limit - start, step), count); };
  return {below(0), below(extent)};
}

}  // namespace frit::cpu
