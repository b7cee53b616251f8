#include "providers/cpu/vision/row_filters.h"

#include <algorithm>

namespace frit::cpu {
namespace {

// The last filter if it has taps; otherwise one that passes a single position through.
AxisFilter TakeFiltered(std::vector<AxisFilter>& filters) {
  if (filters.empty() || filters.back().taps.empty()) return {.taps = {{.count = 1}}, .weights = {1}};
  AxisFilter last = std::move(filters.back());
  filters.pop_back();
  return last;
}

}  // namespace

RowFilters::RowFilters(std::vector<AxisFilter> filters) {
  for (AxisFilter& filter : filters) {
    if (filter.taps.empty() && !outer.empty() && outer.back().taps.empty()) {
      outer.back().output = outer.back().input *= filter.input;
    } else if (!filter.taps.empty() || filter.input != 1) {
      outer.push_back(std::move(filter));
    }
  }
  if (!outer.empty() && outer.back().taps.empty()) {
    pixel = outer.back().input;
    outer.pop_back();
  }
  along = TakeFiltered(outer);
  for (const AxisFilter& filter : outer) {
    rows *= filter.output;
    mixes_rows |= !filter.taps.empty();
  }
  down = TakeFiltered(outer);
}

int64_t RowFilters::MostLayers() const {
  int64_t layers = 1;
  for (const AxisFilter& filter : outer) layers *= MostTaps(filter);
  return layers;
}

int64_t MostTaps(const AxisFilter& filter) {
  return filter.taps.empty() ? 1 : std::ranges::max(filter.taps, {}, &AxisFilter::Taps::count).count;
}

}  // namespace frit::cpu
