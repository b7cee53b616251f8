#include "src/base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <cmath>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "src/base/cgroup.h"

namespace frit {
namespace {

constexpr size_t kCacheLine = 64;
// Long enough to bridge the serial steps of a run, as a sleeping thread takes tens of microseconds to wake.
constexpr std::chrono::microseconds kSpinTime{300};
// About a microsecond of work, which is what handing a range to another core costs.
constexpr double kMinRangeCost = 32768;
// Spare ranges let the others finish the share of a thread that is late or slow.
constexpr int kRangesPerThread = 4;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Gives up after kSpinTime. It yields now and then, in case the awaited thread needs this very core.
template <class Condition>
bool SpinUntil(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 256; ++i) {
      if (condition()) return true;
      Pause();
    }
    sched_yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// A word that threads wait on: first spinning, then asleep.
class Signal {
 public:
  std::atomic<uint32_t>& word() { return word_; }

  // Returns the word once it is no longer `seen`.
  uint32_t AwaitChange(uint32_t seen) {
    uint32_t now = seen;
    const auto changed = [&] { return (now = word_.load()) != seen; };
    if (SpinUntil(changed)) return now;
    ++sleepers_;
    while (!changed()) syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, seen, nullptr);
    --sleepers_;
    return now;
  }

  // Call after changing the word.
  void Wake() {
    if (sleepers_.load() > 0) syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  std::atomic<uint32_t> word_ = 0;
  std::atomic<int> sleepers_ = 0;
};

// Changes in the child of a fork, which inherits a pool but none of its threads.
int ProcessGeneration() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace

int AvailableProcessors() {
  std::array<cpu_set_t, 8> mask;  // One set stops at 1,024 processors.
  const int allowed = sched_getaffinity(0, sizeof(mask), mask.data()) == 0
                          ? CPU_COUNT_S(sizeof(mask), mask.data())
                          : static_cast<int>(std::thread::hardware_concurrency());
  // Rounded down: a throttled thread stalls all the others at the end of each loop.
  return std::max(1, static_cast<int>(std::min<double>(allowed, std::floor(ProcessorQuota().value_or(allowed)))));
}

// Each thread starts on its own contiguous share of the tasks, so that consecutive loops over the same data find it
// in the same core's cache, and then helps with the others' shares. The caller waits only for threads that joined.
struct ThreadPool::State {
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };
  // Set in `helpers` while threads may join the loop. The other bits count those inside.
  static constexpr uint32_t kOpen = 1U << 31;

  explicit State(int threads) : shares(threads) {}

  void Serve(int worker) {
    pthread_setname_np(pthread_self(), "frit");
    for (uint32_t seen = 0;;) {
      seen = loops.AwaitChange(seen);
      if (stopping) return;
      if (!Join()) continue;
      Work(worker);
      if (--helpers.word() == 0) helpers.Wake();
    }
  }

  bool Join() {
    uint32_t inside = helpers.word().load();
    while ((inside & kOpen) != 0) {
      if (helpers.word().compare_exchange_weak(inside, inside + 1)) return true;
    }
    return false;
  }

  void Work(int worker) {
    try {
      for (size_t i = 0; i < shares.size(); ++i) {
        Share& share = shares[(worker + i) % shares.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) (*body)(task, worker);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  // Returns what a task threw, if any did.
  std::exception_ptr Run(int64_t tasks, const absl::FunctionRef<void(int64_t, int)>& loop_body) {
    body = &loop_body;
    const auto count = static_cast<int64_t>(shares.size());
    for (int64_t i = 0, begin = 0; i < count; ++i) {
      shares[i].next.store(begin, std::memory_order_relaxed);
      begin += tasks / count + (i < tasks % count ? 1 : 0);
      shares[i].end = begin;
    }
    helpers.word().store(kOpen, std::memory_order_release);
    ++loops.word();
    loops.Wake();
    Work(0);
    for (uint32_t inside = helpers.word() -= kOpen; inside != 0;) inside = helpers.AwaitChange(inside);
    failed.store(false, std::memory_order_relaxed);
    return std::exchange(failure, nullptr);
  }

  alignas(kCacheLine) Signal loops;  // Counts the loops begun.
  Signal helpers;
  const absl::FunctionRef<void(int64_t, int)>* body = nullptr;
  std::vector<Share> shares;
  std::atomic<bool> stopping = false;

  alignas(kCacheLine) std::atomic<bool> busy = false;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  std::vector<std::thread> workers;
  const int generation = ProcessGeneration();
};

ThreadPool::ThreadPool(int threads) : threads_(std::max(threads, 1)), state_(std::make_unique<State>(threads_)) {
  for (int worker = 1; worker < threads_; ++worker) {
    try {
      state_->workers.emplace_back(&State::Serve, state_.get(), worker);
    } catch (const std::exception&) {
      break;  // For want of threads or of memory. Those that did start take over the remaining shares.
    }
  }
}

ThreadPool::~ThreadPool() {
  if (state_->generation != ProcessGeneration()) {
    // The handles name threads of the parent process, so they can be neither joined nor detached.
    [[maybe_unused]] const State* abandoned = state_.release();
    return;
  }
  state_->stopping = true;
  ++state_->loops.word();
  state_->loops.Wake();
  for (std::thread& worker : state_->workers) worker.join();
}

void ThreadPool::ForEach(int64_t tasks, absl::FunctionRef<void(int64_t, int)> body) {
  if (tasks <= 1 || threads_ == 1 || state_->generation != ProcessGeneration() ||
      state_->busy.exchange(true, std::memory_order_acquire)) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const std::exception_ptr failure = state_->Run(tasks, body);
  state_->busy.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::ForRanges(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / kMinRangeCost;
  int64_t ranges = std::min(count, static_cast<int64_t>(std::min<double>(worthwhile, threads_ * kRangesPerThread)));
  if (ranges <= 1 || threads_ == 1) return body(0, count, 0);
  if (ranges > threads_) ranges -= ranges % threads_;
  const auto start = [&](int64_t range) { return range * (count / ranges) + std::min(range, count % ranges); };
  ForEach(ranges, [&](int64_t range, int worker) { body(start(range), start(range + 1), worker); });
}

}  // namespace frit
