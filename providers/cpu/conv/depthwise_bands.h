#pragma once

#include <optional>

#include "providers/cpu/conv/depthwise_plan.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {

// A depthwise convolution, one panel of channels and a few rows at a time.
//
// The rows that a step reads are first put in the panel's ring, a small image of its own that has its padding in place
// and wraps round vertically. The loops then meet no border, and find their pixels in the first-level cache. A
// pointwise convolution before this one fills the rings itself, and those after it take each step's results while they
// are in the cache. So the wide images of an inverted residual never reach memory.
class DepthwiseBands {
 public:
  struct Operands {
    const float* image;
    int64_t image_stride;  // From one pixel to the next.
    const float* weights;  // As the depthwise method packs them.
    Epilogue epilogue;
    float* result = nullptr;  // Unless the plan runs the tail.
    float* means = nullptr;   // [batch, channels], if it pools.

    // Fills the ring of the panel that starts at `channel`, with whole vectors.
    std::optional<absl::FunctionRef<void(const PixelRun& run, int64_t channel)>> expand;
    // Changes the panel's results in place, after the activation.
    std::optional<absl::FunctionRef<void(const PixelRun& run, int64_t channel)>> adjust;
    // Takes consecutive results, from pixel `first` on.
    std::optional<absl::FunctionRef<void(const float* results, int64_t first, int64_t count, int worker)>> tail;
  };

  DepthwiseBands(const ConvProblem& problem, const DepthwiseNeighbours& neighbours, PrepareContext& context);

  bool runs_tail() const { return plan_.runs_tail; }
  // The most results that the tail is given at once.
  int64_t step_pixels() const { return plan_.step_rows * plan_.strip_width; }

  void Run(const Operands& operands, const RunContext& run) const;

 private:
  class Task;

  void Average(float* means, const RunContext& run) const;

  PixelKernels kernels_;
  DepthwisePlan plan_;
  int64_t batch_;
  bool expands_densely_;  // Rows are too short for the tiles of a product, so several are expanded and then copied.
  WorkerScratch<float> rings_, biases_, staged_, band_;
  WorkerScratch<DepthwiseRows::Line> lines_;
  WorkerScratch<int64_t> line_counts_;
  size_t row_sums_ = 0;  // [item, row, strip, channel]
};

}  // namespace frit::cpu
