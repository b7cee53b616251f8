#include "src/base/workers.h"

#include <algorithm>
#include <exception>
#include <map>
#include <thread>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "src/base/denormals.h"
#include "src/base/part.h"
#include "src/base/processors.h"
#include "src/base/wait_word.h"

namespace frit {
namespace {

constexpr size_t kCacheLine = 64;
// A wake-up is a system call, so each thread that joins a loop wakes only this many others.
constexpr size_t kWokenByEach = 4;

// Only a worker goes from kInvited to kWorking and on to kIdle. Its loop may take an invitation back.
enum State : uint8_t { kIdle, kInvited, kWorking, kStopping };

// Tasks that one thread starts on, and that the others take from when they have finished their own.
struct Share {
  void Assign(const Part& part) {
    next.store(part.first, std::memory_order_relaxed);
    end = part.first + part.size;
  }

  std::atomic<int64_t> next = 0;
  int64_t end = 0;
};

// Changes in the child of a fork, which inherits the workers' state but none of their threads.
int ProcessGeneration() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const bool registered = (os::CallInChildAfterFork([] { ++generation; }), true);
  return generation.load(std::memory_order_relaxed);
}

}  // namespace

// One cache line is all that a worker and its loop exchange. No word is written by every thread.
struct alignas(kCacheLine) Workers::Worker {
  void Serve();

  WaitWord state;
  Loop* loop = nullptr;
  int seat = 0;
  Share share;
  std::thread thread;
};

// Each thread starts on its own contiguous share of the tasks, so that consecutive loops over the same data find it
// in the same core's cache. The caller sits in seat 0, and waits only for workers that have joined: on a crowded
// machine, one that is not running delays nobody.
class Workers::Loop {
 public:
  Loop(const ThreadPool& pool, int64_t tasks, absl::FunctionRef<void(int64_t, int)> body)
      : pool_(pool), tasks_(tasks), body_(body), wanted_(std::min<int64_t>(tasks, pool.threads()) - 1) {
    members_.reserve(wanted_);
    first_members_ = members_.data();
  }

  const ThreadPool& pool() const { return pool_; }
  const auto& members() const { return members_; }
  int size() const { return static_cast<int>(members_.size()); }
  int missing() const { return static_cast<int>(wanted_ - size()); }
  void Add(Worker* worker) { members_.push_back(worker); }

  // Deals the tasks to the members so far.
  void Open() {
    shares_ = members_.size() + 1;
    for (size_t seat = 0; seat < shares_; ++seat)
      ShareOf(seat).Assign(Part(tasks_, static_cast<int64_t>(shares_), static_cast<int64_t>(seat)));
    // From the last, so that whoever wakes a worker does so after its invitation.
    for (size_t seat = members_.size(); seat > 0; --seat) Invite(seat);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  // For members from this seat on, which came after Open and have no shares.
  void InviteLatecomers(size_t seat) {
    for (; seat <= members_.size(); ++seat) {
      Invite(seat);
      std::atomic_thread_fence(std::memory_order_seq_cst);
      members_[seat - 1]->state.Wake();
    }
  }

  template <class AfterTask>
  void Work(size_t seat, const AfterTask& after_task) {
    for (size_t other = seat * kWokenByEach + 1; other < std::min(shares_, (seat + 1) * kWokenByEach + 1); ++other)
      first_members_[other - 1]->state.Wake();
    SetDenormalMode(denormal_mode_);
    try {
      for (size_t i = 0; i < shares_ && !all_taken_.load(std::memory_order_relaxed); ++i) {
        Share& share = ShareOf((seat + i) % shares_);
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task >= share.end) break;
          body_(task, static_cast<int>(seat));
          after_task();
        }
      }
      // Spares the slower threads a walk over every share.
      if (shares_ > kWokenByEach && !all_taken_.load(std::memory_order_relaxed))
        all_taken_.store(true, std::memory_order_relaxed);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  // Returns what a task threw, if any did.
  std::exception_ptr Close() {
    for (Worker* member : members_) {
      uint32_t state = member->state.word().load();
      if (state == kInvited) member->state.word().compare_exchange_strong(state, kIdle);
      if (state == kWorking) member->state.AwaitChange(kWorking);
    }
    return failure_;
  }

 private:
  Share& ShareOf(size_t seat) { return seat == 0 ? own_share_ : first_members_[seat - 1]->share; }

  void Invite(size_t seat) {
    Worker& worker = *members_[seat - 1];
    worker.loop = this;
    worker.seat = static_cast<int>(seat);
    worker.state.word().store(kInvited, std::memory_order_release);
  }

  const ThreadPool& pool_;
  const int64_t tasks_;
  const absl::FunctionRef<void(int64_t, int)> body_;
  const uint32_t denormal_mode_ = DenormalMode();
  std::atomic<bool> all_taken_ = false;
  size_t shares_ = 0;
  Worker* const* first_members_;  // Those with shares, which workers may read while latecomers are added.

  alignas(kCacheLine) Share own_share_;
  const int64_t wanted_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  alignas(kCacheLine) absl::InlinedVector<Worker*, 64> members_;
};

void Workers::Worker::Serve() {
  for (uint32_t seen = state.AwaitChange(kIdle); seen != kStopping; seen = state.AwaitChange(kIdle)) {
    if (!state.word().compare_exchange_strong(seen, kWorking)) continue;
    loop->Work(seat, [] {});
    state.word().store(kIdle);
    state.Wake();
  }
}

std::shared_ptr<Workers> Workers::ForThisThread() {
  struct Registry {
    std::mutex mutex;
    std::map<os::ProcessorSet, std::weak_ptr<Workers>> by_mask;
  };
  static auto& registry = *new Registry;  // Other threads may make sessions while the process exits.
  os::ProcessorSet processors = os::AllowedProcessors();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.by_mask, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Workers>& known = registry.by_mask[processors];
  std::shared_ptr<Workers> workers = known.lock();
  if (workers == nullptr) known = workers = std::make_shared<Workers>(std::move(processors));
  return workers;
}

Workers::Workers(os::ProcessorSet processors)
    : processors_(std::move(processors)), usable_(UsableProcessors(processors_)), generation_(ProcessGeneration()) {}

Workers::~Workers() {
  if (generation_ != ProcessGeneration()) ForgetParentsThreads();
  for (const auto& worker : all_) {
    worker->state.word().store(kStopping);
    worker->state.Wake();
  }
  for (const auto& worker : all_) os::Dismiss(worker->thread);
}

void Workers::Run(const ThreadPool& pool, int64_t tasks, absl::FunctionRef<void(int64_t, int)> body) {
  Loop loop(pool, tasks, body);
  uint32_t ended = loops_ended_.load(std::memory_order_relaxed);
  Begin(loop);
  loop.Open();
  loop.Work(0, [&] {
    if (loop.missing() == 0 || loops_ended_.load(std::memory_order_relaxed) == ended) return;
    std::unique_lock lock(mutex_);
    ended = loops_ended_.load(std::memory_order_relaxed);
    const size_t seat = loop.members().size() + 1;
    Lend(loop);
    lock.unlock();
    loop.InviteLatecomers(seat);
  });
  const std::exception_ptr failure = loop.Close();
  End(loop);
  if (failure) std::rethrow_exception(failure);
}

void Workers::Begin(Loop& loop) {
  const std::scoped_lock lock(mutex_);
  if (generation_ != ProcessGeneration()) {
    ForgetParentsThreads();
    processors_ = os::AllowedProcessors();  // Servers pin their children.
    usable_ = UsableProcessors(processors_);
    generation_ = ProcessGeneration();
  }
  loops_.push_back(&loop);
  Lend(loop);
}

void Workers::End(Loop& loop) {
  const std::scoped_lock lock(mutex_);
  idle_.insert(idle_.end(), loop.members().rbegin(), loop.members().rend());
  std::erase(loops_, &loop);
  loops_ended_.store(loops_ended_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

// Loops in flight divide evenly the processors that their callers leave, and those of one pool its cap.
void Workers::Lend(Loop& loop) {
  const auto room = [&](int workers, const auto& competes) {
    int loops = 0;
    int lent = 0;
    for (const Loop* other : loops_) {
      loops += competes(*other) ? 1 : 0;
      lent += competes(*other) ? other->size() : 0;
    }
    return std::min(workers - lent, (workers + loops - 1) / loops - loop.size());
  };
  const int cap = loop.pool().threads();
  // A caller who asks for more threads than there are processors gets them.
  const int spare = std::max(usable_, cap) - static_cast<int>(loops_.size());
  int count = std::min({loop.missing(), room(spare, [](const Loop& /*other*/) { return true; }),
                        room(cap - 1, [&](const Loop& other) { return &other.pool() == &loop.pool(); })});
  for (; count > 0 && (!idle_.empty() || StartWorker()); --count) {
    loop.Add(idle_.back());
    idle_.pop_back();
  }
}

bool Workers::StartWorker() {
  try {
    all_.reserve(all_.size() + 1);
    idle_.reserve(all_.size() + 1);  // So that End cannot fail.
    auto worker = std::make_shared<Worker>();
    worker->thread = std::thread([processors = processors_, self = worker] {
      os::NameThisThread("frit");
      os::ConfineThisThread(processors);  // Not to those of whichever caller first needed it.
      self->Serve();
    });
    idle_.push_back(all_.emplace_back(std::move(worker)).get());
    return true;
  } catch (const std::exception&) {
    return false;  // For want of threads or of memory. The loop makes do with fewer.
  }
}

void Workers::ForgetParentsThreads() {
  // The handles name threads of the parent process, so they can be neither joined nor detached. The workers that hold
  // them are never destroyed, as those threads never let go.
  all_.clear();
  idle_.clear();
}

}  // namespace frit
