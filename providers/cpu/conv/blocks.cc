#include "providers/cpu/conv/blocks.h"

#include "providers/cpu/conv/interval.h"

namespace frit::cpu {

BlockCut CutBlocks(const BlockWork& work, int threads) {
  // Fetching a panel for a block takes about as long as multiplying it by this many positions.
  constexpr double kFetchPositions = 4;
  const int64_t fewest = CeilDiv(work.positions, work.largest_block);
  BlockCut best = {};
  for (int64_t blocks = fewest; blocks <= std::min(fewest + threads - 1, work.positions); ++blocks) {
    const double size = CeilDiv(work.positions, blocks);
    const int64_t tasks = CeilDiv(blocks * work.panels, threads);
    const bool straddles = tasks % work.panels != 0 && work.panels % tasks != 0;
    const int64_t readied = std::min(CeilDiv(tasks, work.panels) + (straddles ? 1 : 0), blocks);
    const double time = tasks * (size + kFetchPositions) + readied * size * work.ready_cost;
    if (blocks == fewest || time < best.time) best = {blocks, time};
  }
  return best;
}

double ShareOfTapsToMultiply(const ConvProblem& problem) {
  // Each tap then stores its own sums, which costs as much as this many more channels.
  constexpr double kStoreChannels = 8;
  if (problem.channels < 32) return 1;
  double share = 1 + kStoreChannels / problem.channels;
  bool runs_end = false;
  for (size_t i = kConvAxes; i-- > 0;) {
    const WindowAxis& axis = problem.window[i];
    if (axis.kernel == 0) return 1;
    // Runs of positions end along the innermost axis that has several. Short ones leave the multipliers idle.
    const bool ends_runs = axis.output > 1 && !std::exchange(runs_end, true);
    double positions = 0;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t run = Inside(axis.start(0) + tap * axis.dilation, axis.stride, axis.output, axis.input).size();
      positions += ends_runs && run > 0 && run < axis.output ? std::max<int64_t>(run, 4) + 1 : run;
    }
    share *= positions / axis.kernel / axis.output;
  }
  return share < 0.9 ? share : 1;
}

}  // namespace frit::cpu
