#include "src/base/thread_pool.h"

#include <algorithm>
#include <chrono>

#include "absl/cleanup/cleanup.h"
#include "src/base/loop_timer.h"
#include "src/base/part.h"
#include "src/base/workers.h"

namespace frit {
namespace {

// About a microsecond of work, which is what handing a range to another core costs.
constexpr double kMinRangeCost = 32768;
// Spare ranges let the others finish the share of a thread that is late or slow.
constexpr int kRangesPerThread = 4;

thread_local bool is_in_task = false;
thread_local LoopTimer* timer = nullptr;

void RunTimed(int64_t tasks, absl::FunctionRef<void(int64_t, int)> body) {
  std::vector<double>& seconds = timer->loops.emplace_back(tasks);
  auto start = std::chrono::steady_clock::now();
  for (int64_t task = 0; task < tasks; ++task) {
    body(task, 0);
    const auto end = std::chrono::steady_clock::now();
    seconds[task] = std::chrono::duration<double>(end - start).count();
    start = end;
  }
}

}  // namespace

LoopTimer::LoopTimer() { timer = this; }

LoopTimer::~LoopTimer() { timer = nullptr; }

ThreadPool::ThreadPool(int threads)
    : threads_(std::max(threads, 1)), workers_(threads > 1 ? Workers::ForThisThread() : nullptr) {}

void ThreadPool::ForEach(int64_t tasks, absl::FunctionRef<void(int64_t, int)> body) {
  if (tasks <= 1 || threads_ == 1 || is_in_task) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const auto flagged = [body](int64_t task, int worker) {
    is_in_task = true;
    const absl::Cleanup leave = [] { is_in_task = false; };
    body(task, worker);
  };
  timer != nullptr ? RunTimed(tasks, flagged) : workers_->Run(*this, tasks, flagged);
}

void ThreadPool::ForRanges(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / kMinRangeCost;
  int64_t ranges = std::min(count, static_cast<int64_t>(std::min<double>(worthwhile, threads_ * kRangesPerThread)));
  if (ranges <= 1 || threads_ == 1) return body(0, count, 0);
  if (ranges > threads_) ranges -= ranges % threads_;
  ForEach(ranges, [&](int64_t range, int worker) {
    const Part part(count, ranges, range);
    body(part.first, part.first + part.size, worker);
  });
}

}  // namespace frit
