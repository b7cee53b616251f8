#include "src/generate/engine.h"

#include <algorithm>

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
constexpr size_t kLeastIdleBytes = size_t{256} << 20;
// A decoder without stores still has its blocks' entries and tokens.
constexpr size_t kBytesOfAnEmptyBlock = 512;
constexpr int64_t kMostSnapshots = 64;

size_t StateBytes(const Signature& signature) {
  size_t bytes = 0;
  for (const Cache& cache : signature.caches) {
    if (cache.is_state) bytes += ElementCount(cache.ShapeFor(1, 0)) * ElementSize(cache.dtype);
  }
  return bytes;
}

BlockManager::Limits LimitsOf(const Decoder& decoder, const KvCache& cache, size_t limit) {
  // Steps need memory too. Prefixes that may never be asked for again should not dwarf the model.
  const size_t ceiling = MemoryAccount::Ceiling(cache.is_on_host() ? Memory::kHost : Memory::kDevice);
  const size_t weights = decoder.weight_bytes();
  size_t bytes = limit > 0 ? limit : std::max((ceiling - std::min(ceiling, weights)) / 4 * 3, cache.block_bytes());
  size_t idle_bytes = limit > 0 ? limit : std::min(std::max(weights, kLeastIdleBytes), bytes / 4);
  BlockManager::Limits limits = {.keeps_prefixes = decoder.shares_steps};
  if (decoder.shares_steps && decoder.signature.has_state()) {
    const size_t each = std::max<size_t>(StateBytes(decoder.signature), 1);
    limits.snapshots = std::min<int64_t>(idle_bytes / 2 / each, kMostSnapshots);
    bytes -= *limits.snapshots * each;
    idle_bytes -= *limits.snapshots * each;
  }
  const auto blocks = [&](size_t room) -> int64_t {
    return std::min<size_t>(room / (cache.block_bytes() > 0 ? cache.block_bytes() : kBytesOfAnEmptyBlock), INT32_MAX);
  };
  limits.blocks = blocks(bytes);
  limits.blocks_for_idle = blocks(idle_bytes);
  return limits;
}

}  // namespace

Engine::Engine(const Decoder& decoder, size_t cache_bytes)
    : shares_steps_(decoder.shares_steps),
      cache_(decoder),
      scheduler_({LimitsOf(decoder, cache_, cache_bytes),
                  [this](int64_t blocks) { return cache_.Provide(blocks, block_limit()); }},
                 decoder.long_rope) {}

void Engine::Serve(Request& caller, Runner run, Lock& lock) {
  const Clock::time_point now = Clock::now();
  const std::vector<Request*>& requests = scheduler_.requests();
  const bool expects = now < expected_until_ && std::ranges::any_of(requests, &Request::expected);
  const Chunks step = !shares_steps_                                                  ? scheduler_.NextApart(caller)
                      : !expects && std::ranges::none_of(requests, &Request::running) ? scheduler_.NextForAll()
                                                                                      : Chunks();
  if (!step.empty()) {
    Run(step, caller, run, lock);
  } else if (caller.waiting) {
    changed_.wait_until(lock, expects ? std::min(now + kStopInterval, expected_until_) : now + kStopInterval);
  }
}

void Engine::Run(const Chunks& step, const Request& caller, Runner run, Lock& lock) {
  const Clock::time_point began = Clock::now();
  Status status = absl::InternalError("a step ended with an exception");
  for (Request* request : scheduler_.requests()) request->expected = false;
  for (const Chunk& chunk : step) chunk.request->running = true;
  lock.unlock();
  const absl::Cleanup complete = [&] {
    const Clock::time_point ended = Clock::now();
    lock.lock();
    scheduler_.Complete(step, status);
    for (const Chunk& chunk : step) {
      chunk.request->running = false;
      chunk.request->expected = shares_steps_ && !chunk.request->waiting;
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
  engine_.changed_.wait(lock, [&] { return !request_.running; });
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
      request_.expected = false;
    }
    if (request_.waiting) engine_.Serve(request_, run, lock);
    if (!request_.waiting) return request_.status;
  }
}

}  // namespace frit::generate
