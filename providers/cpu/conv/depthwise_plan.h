#pragma once

#include "providers/cpu/conv/depthwise_row.h"
#include "providers/cpu/conv/method.h"
#include "providers/cpu/conv/pixel_kernels.h"

namespace frit::cpu {

// The work that is fused with a depthwise convolution.
struct DepthwiseNeighbours {
  int64_t expansion_depth = 0;  // The channels of the pointwise convolution before it, or zero.
  int64_t tail_weights = 0;     // The weights of those after it.
  bool pools = false;           // Whether the mean of each channel is wanted too.
};

// How DepthwiseBands cuts a problem up. A task is a band of rows of a strip of columns, for a group of panels. It goes
// down in steps of a few rows.
struct DepthwisePlan {
  DepthwisePlan(const ConvProblem& problem, const DepthwiseNeighbours& neighbours, const PixelKernels& kernels,
                int threads);

  int64_t tasks() const { return items * strips * bands * groups; }
  int64_t taps() const { return window[0].kernel * window[1].kernel * window[2].kernel; }
  int64_t plane_size() const { return ring_rows * ring_width * panel; }
  int64_t ring_size() const { return window[0].kernel * column_planes * plane_size(); }
  // A band of one step is done with a panel's ring before it starts the next panel's.
  int64_t rings() const { return step_rows * bands >= window[1].output ? 1 : CeilDiv(panels, groups); }

  ConvWindow window;
  std::array<ConvProblem::Placement, kConvAxes> placement;
  int64_t channels, panel, panels;
  int64_t items;  // Images, times the slices of a volume.

  DepthwiseRowKernel kernel = nullptr;
  int64_t line_taps = 1;
  // A ring has a plane for each tap in depth. Where a window's columns are far apart, it has one for each of those too,
  // with only the pixels that this column meets, `column_step` apart.
  int64_t column_planes = 1, column_step = 1;
  int64_t ring_rows = 1, ring_width = 1;

  // The strips do not depend on the threads, as they order the sums of the pooling.
  int64_t strips = 1, strip_width = 1;
  int64_t bands = 1, groups = 1, step_rows = 1;
  // Whether each step goes on through the pointwise convolutions that follow. A task then has all channels.
  bool runs_tail = false;
};

}  // namespace frit::cpu
