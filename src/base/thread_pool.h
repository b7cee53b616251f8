#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"

namespace frit {

class Workers;

// Runs parallel loops on the process's workers, which all pools share. The calling thread takes part, and idle workers
// go to sleep.
class ThreadPool {
 public:
  // No loop takes more than `threads`, which counts the caller.
  explicit ThreadPool(int threads);

  int threads() const { return threads_; }

  // Calls `body` for every task in [0, tasks). `worker` is below threads() and is unique among the calls
  // that this loop has in flight, so it can index scratch memory. Loops of concurrent runs divide the
  // workers between them, and a nested loop runs on its caller. Results must not depend on the worker.
  void ForEach(int64_t tasks, absl::FunctionRef<void(int64_t task, int worker)> body);

  // Cuts [0, count) into ranges, given that one item costs about `cost` float operations or bytes moved.
  // Work that is too small to repay waking a thread runs as one range.
  void ForRanges(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t begin, int64_t end, int worker)> body);

 private:
  int threads_;
  std::shared_ptr<Workers> workers_;  // Null for one thread.
};

}  // namespace frit
