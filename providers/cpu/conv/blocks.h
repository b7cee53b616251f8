#pragma once

#include <algorithm>
#include <utility>

#include "providers/cpu/conv/method.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/base/part.h"

namespace frit::cpu {

struct BlockWork {
  int64_t positions, largest_block, panels;
  // Of making a position ready, where multiplying it by one panel costs 1.
  double ready_cost = 0.2;
};

struct BlockCut {
  int64_t blocks;
  double time;  // Of the busiest thread, in the same unit.
};

// The number of blocks with which the threads finish soonest. Each takes a range of the tasks, which go through the
// panels of one block before the next. With few blocks, threads make the same one ready; with many, each reads all the
// weights for a few positions.
BlockCut CutBlocks(const BlockWork& work, int threads);

// Cuts a convolution into blocks of output positions times panels of filters. Each block must be made ready in the
// worker's scratch memory first, which a worker does once for all the panels that it takes in a row.
class BlockSchedule {
 public:
  BlockSchedule(PrepareContext& context, const BlockWork& work, int64_t cost_per_position)
      : positions_(work.positions), panels_(work.panels), ready_(context, 1) {
    constexpr double kMinParallelCost = 1 << 17;
    parallel_ = static_cast<double>(positions_) * static_cast<double>(cost_per_position) >= kMinParallelCost;
    blocks_ = CutBlocks(work, parallel_ ? context.threads() : 1).blocks;
  }
  BlockSchedule(PrepareContext& context, int64_t positions, int64_t largest_block, int64_t panels,
                int64_t cost_per_position)
      : BlockSchedule(context, {positions, largest_block, panels}, cost_per_position) {}

  int64_t largest_block() const { return CeilDiv(positions_, blocks_); }

  // Calls ready(block, worker) where needed, then work(block, panel, worker).
  template <class Ready, class Work>
  void Run(const RunContext& run, const Ready& ready, const Work& work) const {
    for (int worker = 0; worker < run.pool().threads(); ++worker) *ready_.Get(run, worker) = -1;
    const auto body = [&](int64_t task, int worker) {
      const int64_t unit = task / panels_;
      const Part block(positions_, blocks_, unit);
      if (std::exchange(*ready_.Get(run, worker), unit) != unit) ready(block, worker);
      work(block, task % panels_, worker);
    };
    const int64_t tasks = blocks_ * panels_;
    if (parallel_) return run.pool().ForEach(tasks, body);
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
  }

 private:
  int64_t positions_, blocks_, panels_;
  bool parallel_;
  WorkerScratch<int64_t> ready_;
};

// The cost of a direct sum that leaves out the taps in the padding, over that of one with all taps. It is 1 where too
// few lie there to be worth leaving out.
double ShareOfTapsToMultiply(const ConvProblem& problem);

// Whether the problem's positions are consecutive pixels of the result.
inline bool FillsResult(const ConvProblem& problem) {
  return std::ranges::all_of(problem.placement, [](const auto& placement) { return placement.step == 1; });
}

// The pixel of the result at a position.
inline int64_t PixelAt(const ConvProblem& problem, const Patches::Cursor& cursor) {
  int64_t pixel = cursor.item;
  for (size_t axis = 0; axis < kConvAxes; ++axis) {
    const ConvProblem::Placement& placement = problem.placement[axis];
    pixel = pixel * placement.extent + placement.first + cursor.index[axis] * placement.step;
  }
  return pixel;
}

}  // namespace frit::cpu
