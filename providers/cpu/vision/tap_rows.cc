#include "providers/cpu/vision/tap_rows.h"

#include <algorithm>

namespace frit::cpu {
namespace {

// The output positions [begin, end) at which a tap is inside the input, and where it would read at position 0.
struct Reach {
  Reach(const WindowAxis& axis, int64_t tap)
      : origin(tap * axis.dilation - axis.pad_begin),
        begin(CeilDiv(std::max<int64_t>(-origin, 0), axis.stride)),
        end(std::min(CeilDiv(std::max<int64_t>(axis.input - origin, 0), axis.stride), axis.output)) {}

  int64_t origin, begin, end;
};

}  // namespace

TapRows::TapRows(Window axes) : window(std::move(axes)), step(window.back().stride) {
  for (const WindowAxis& axis : window) {
    inputs *= axis.input;
    outputs *= axis.output;
    taps *= axis.kernel;
  }
}

void TapRows::Walk(size_t axis, int64_t tap, int64_t taps_left, int64_t position, int64_t source, Visit row) const {
  const WindowAxis& along = window[axis];
  const int64_t inner_taps = taps_left / along.kernel;
  const WindowAxis& last = window.back();
  const Reach here(along, tap / inner_taps);
  const Reach run(last, tap % last.kernel);
  if (run.begin >= run.end) return;
  const int64_t first = run.origin + run.begin * step;
  if (window.size() == 1) return row(run.begin, first, run.end - run.begin);
  for (int64_t i = here.begin; i < here.end; ++i) {
    const int64_t next_position = position * along.output + i;
    const int64_t next_source = source * along.input + here.origin + i * along.stride;
    if (axis + 2 == window.size()) {
      row(next_position * last.output + run.begin, next_source * last.input + first, run.end - run.begin);
    } else {
      Walk(axis + 1, tap % inner_taps, inner_taps, next_position, next_source, row);
    }
  }
}

}  // namespace frit::cpu
