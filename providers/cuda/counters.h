#pragma once

#include <atomic>
#include <cstdint>

namespace frit::cuda {

// Whatever a driver or a library refuses has a slower way that gives the same result, so only these show it.
struct Counters {
  using Count = std::atomic<int64_t>;

  Count graph_captures = 0, failed_graph_captures = 0, graph_replays = 0;
  // Each sent a call to Frit's plain kernel, or its epilogue to a kernel of its own. Replays do not ask again.
  Count cublaslt_refusals = 0, cudnn_refusals = 0;
};

}  // namespace frit::cuda
