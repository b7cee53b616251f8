#pragma once

#include <cstdint>
#include <vector>

#include "src/ops/window.h"

// Resize and pooling are separable: each axis has its own table of which inputs an output position combines.
namespace frit {

struct AxisFilter {
  // Inputs first + t * step for t below count, with weights[weight + t]. A weighted sum is then multiplied by `scale`.
  // A position with no inputs takes the operator's fill value.
  struct Taps {
    int64_t first = 0, count = 0, weight = 0;
    double scale = 1;
  };

  int64_t input = 1, output = 1, step = 1;
  std::vector<Taps> taps;  // One per output position; empty if the axis passes through unchanged.
  std::vector<double> weights;
};

// Weights of one; the scale makes the sum a mean if the attributes are AveragePool's.
AxisFilter PoolFilter(const Attributes& attributes, const WindowAxis& axis);

// One filter per axis of the input. Nearest-neighbour filters have at most one tap per position.
// `roi`, `scales` and `sizes` are Resize's inputs, undefined where left out.
std::vector<AxisFilter> ResizeFilters(const Attributes& attributes, const Shape& input, const Shape& output,
                                      const Tensor& roi, const Tensor& scales, const Tensor& sizes);

// The axes that Resize's roi, scales and sizes refer to.
StatusOr<Shape> ResizedAxes(const Attributes& attributes, size_t rank);

// Under keep_aspect_ratio_policy, the index into `sizes` whose ratio to the input holds for all axes; else -1.
int LimitingSize(const Attributes& attributes, const Shape& input, const Shape& axes, const Shape& sizes);

}  // namespace frit
