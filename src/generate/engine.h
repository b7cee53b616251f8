#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "src/generate/kv_cache.h"

namespace frit::generate {

// Lets any number of threads share a decoder's KV cache and its steps.
//
// It has no thread of its own. A caller that needs a step runs it, for everyone who waits, and the others sleep.
// Between steps each caller chooses its tokens and runs its callbacks, so that its faults and delays are its own: the
// next step waits for it only briefly. If the decoder runs requests apart, each caller runs its own steps, all at the
// same time.
class Engine {
 public:
  // Computes the chunks' keys and values, and the logits of the rows that they complete.
  using Runner = absl::FunctionRef<Status(const Chunks&)>;

  // A request's place in the engine, and its hold on blocks.
  class Seat {
   public:
    Seat(Engine& engine, Request& request);
    Seat(const Seat&) = delete;
    ~Seat();

    // Returns when the request's pending tokens are computed, or its thread's StopScope says to stop.
    Status Compute(Runner run);
    void Continue(const Continuation& next);

   private:
    Engine& engine_;
    Request& request_;
  };

  // Zero for `cache_bytes` takes what memory allows.
  Engine(const Decoder& decoder, size_t cache_bytes);

  KvCache& cache() { return cache_; }
  int64_t block_limit() const { return scheduler_.block_limit(); }

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  // Runs one step if it can, and otherwise waits a while.
  void Serve(Request& caller, Runner run, Lock& lock);
  void Run(const Chunks& step, const Request& caller, Runner run, Lock& lock);

  const bool shares_steps_;
  KvCache cache_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Scheduler scheduler_;
  Clock::time_point expected_until_;  // When the next step stops waiting for expected requests.
};

}  // namespace frit::generate
