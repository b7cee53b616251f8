#include "src/generate/engine.h"

#include "absl/cleanup/cleanup.h"
#include "src/base/memory_account.h"
#include "src/runtime/stop_scope.h"

namespace frit::generate {
namespace {

using namespace std::chrono_literals;

// How soon a request that waits sees that it should stop.
constexpr auto kStopInterval = 20ms;
// A step waits for a caller for this share of the last one's time, which is less than a step of its own would cost.
constexpr int kPatienceDivisor = 3;
constexpr auto kLeastPatience = 200us;
constexpr size_t kLeastIdleBytes = size_t{64} << 20;

BlockManager::Limits LimitsOf(const Decoder& decoder, const KvCache& cache, size_t bytes) {
  const auto blocks = [&](size_t room) -> int64_t {
    return cache.block_bytes() > 0 ? std::min<size_t>(room / cache.block_bytes(), INT32_MAX) : INT32_MAX;
  };
  if (bytes > 0) return {blocks(bytes), blocks(bytes), decoder.tokens_are_rows};
  // Steps need memory too. Prefixes that may never be asked for again should not dwarf the model.
  const size_t ceiling = MemoryAccount::Ceiling(cache.is_on_host() ? Memory::kHost : Memory::kDevice);
  const size_t weights = decoder.weight_bytes();
  return {std::max<int64_t>(blocks((ceiling - std::min(ceiling, weights)) / 4 * 3), 1),
          blocks(std::max(weights, kLeastIdleBytes)), decoder.tokens_are_rows};
}

}  // namespace

Engine::Engine(const Decoder& decoder, size_t cache_bytes)
    : shares_steps_(decoder.tokens_are_rows),
      cache_(decoder),
      scheduler_({LimitsOf(decoder, cache_, cache_bytes),
                  [this](int64_t blocks) { return cache_.Provide(blocks, block_limit()); }}) {}

void Engine::Serve(Request& caller, Runner run, Lock& lock) {
  const Clock::time_point now = Clock::now();
  if (now >= expected_until_) expected_.clear();
  const Chunks step = !shares_steps_                          ? scheduler_.NextApart(caller)
                      : running_.empty() && expected_.empty() ? scheduler_.NextForAll()
                                                              : Chunks();
  if (!step.empty()) {
    Run(step, caller, run, lock);
  } else if (caller.waiting) {
    changed_.wait_until(lock, expected_.empty() ? now + kStopInterval : std::min(now + kStopInterval, expected_until_));
  }
}

void Engine::Run(const Chunks& step, const Request& caller, Runner run, Lock& lock) {
  for (const Chunk& chunk : step) running_.insert(chunk.request);
  const Clock::time_point began = Clock::now();
  Status status = absl::InternalError("a step ended with an exception");
  lock.unlock();
  const absl::Cleanup complete = [&] {
    const Clock::time_point ended = Clock::now();
    lock.lock();
    scheduler_.Complete(step, status);
    for (const Chunk& chunk : step) {
      running_.erase(chunk.request);
      if (shares_steps_ && !chunk.request->waiting) expected_.insert(chunk.request);
    }
    expected_until_ = ended + std::max<Clock::duration>((ended - began) / kPatienceDivisor, kLeastPatience);
    if (shares_steps_) changed_.notify_all();
  };
  // The caller's wish to stop must not end the others' step.
  const auto never = [] { return false; };
  std::optional<StopScope> shield;
  if (step.front().request != &caller || step.back().request != &caller) shield.emplace(never);
  status = run(step);
}

Engine::Seat::Seat(Engine& engine, Request& request) : engine_(engine), request_(request) {
  const Lock lock(engine_.mutex_);
  engine_.scheduler_.Add(request_);
}

Engine::Seat::~Seat() {
  Lock lock(engine_.mutex_);
  request_.waiting = false;
  engine_.changed_.wait(lock, [&] { return !engine_.running_.contains(&request_); });
  engine_.expected_.erase(&request_);
  engine_.scheduler_.Remove(request_);
  engine_.changed_.notify_all();
}

void Engine::Seat::Continue(const Continuation& next) {
  const Lock lock(engine_.mutex_);
  engine_.scheduler_.Continue(request_, next);
}

Status Engine::Seat::Compute(Runner run) {
  for (bool is_new = true;; is_new = false) {
    FRIT_TRY(CheckStop());  // It is the caller's code, which must not run under the lock.
    Lock lock(engine_.mutex_);
    if (is_new) {
      request_.waiting = true;
      engine_.expected_.erase(&request_);
    }
    if (request_.waiting) engine_.Serve(request_, run, lock);
    if (!request_.waiting) return request_.status;
  }
}

}  // namespace frit::generate
