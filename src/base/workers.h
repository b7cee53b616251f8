#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "src/base/system/system.h"
#include "src/base/thread_pool.h"

namespace frit {

// The threads behind every ThreadPool. A loop borrows some, and returns them when it ends. They start when first
// needed, also in the child of a fork, and end with the last pool.
class Workers {
 public:
  // A process has one set, unless it makes sessions under different affinity masks, as one per socket.
  static std::shared_ptr<Workers> ForThisThread();

  explicit Workers(os::ProcessorSet processors);
  ~Workers();

  // As ThreadPool::ForEach.
  void Run(const ThreadPool& pool, int64_t tasks, absl::FunctionRef<void(int64_t task, int worker)> body);

 private:
  struct Worker;
  class Loop;

  void Begin(Loop& loop);
  void End(Loop& loop);
  // These need the mutex.
  void Lend(Loop& loop);
  bool StartWorker();
  void ForgetParentsThreads();

  std::mutex mutex_;
  os::ProcessorSet processors_;
  int usable_;
  int generation_;
  std::vector<std::shared_ptr<Worker>> all_;  // Each thread holds its own too, as it may outlast this.
  std::vector<Worker*> idle_;  // The last goes first, so that a run's loops find the same worker in each seat.
  std::vector<Loop*> loops_;
  std::atomic<uint32_t> loops_ended_ = 0;  // Tells a loop that is short of workers to ask again.
};

}  // namespace frit
