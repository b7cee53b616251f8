#pragma once

#include <vector>

#include "src/ops/resampling.h"

namespace frit::cpu {

// A tensor's filters, seen as rows: the last filtered axis runs along a row, and the axes after it make one pixel.
// The output's rows form planes: `down` runs over the rows of one, and `outer` over the planes.
struct RowFilters {
  explicit RowFilters(std::vector<AxisFilter> filters);

  // Calls `visit(offset, weight)` for each input plane under an output plane. Offsets count elements.
  template <class Visit>
  void ForEachLayer(int64_t plane, const Visit& visit) const {
    Descend(outer.size(), plane, down.input * along.input * pixel, 0, 1, visit);
  }
  int64_t MostLayers() const;

  std::vector<AxisFilter> outer;
  AxisFilter down, along;   // These always have taps.
  int64_t pixel = 1;        // Elements.
  int64_t rows = 1;         // Of the output.
  bool mixes_rows = false;  // Otherwise each output row is made from the input row of the same number.

 private:
  template <class Visit>
  void Descend(size_t axes, int64_t plane, int64_t stride, int64_t offset, double weight, const Visit& visit) const {
    if (axes == 0) return visit(offset, weight);
    const AxisFilter& filter = outer[axes - 1];
    if (axes == 1 && filter.taps.empty()) return visit(offset + plane * stride, weight);
    const int64_t position = plane % filter.output;
    const AxisFilter::Taps taps = filter.taps.empty() ? AxisFilter::Taps{position, 1} : filter.taps[position];
    for (int64_t t = 0; t < taps.count; ++t) {
      const double share = filter.taps.empty() ? 1 : filter.weights[taps.weight + t] * taps.scale;
      Descend(axes - 1, plane / filter.output, stride * filter.input, offset + (taps.first + t * filter.step) * stride,
              weight * share, visit);
    }
  }
};

// The most inputs that one output position has.
int64_t MostTaps(const AxisFilter& filter);

}  // namespace frit::cpu
