#pragma once

#include <chrono>

#include "src/api/handles.h"

namespace frit::api {

// For a StopScope: whether a run's options ask it to stop. The timeout counts from when this is made.
class StopRequest {
 public:
  explicit StopRequest(const frit_run_options& options)
      : options_(options), start_(options.timeout ? Clock::now() : Clock::time_point()) {}

  bool operator()() const {
    return (options_.should_stop != nullptr && options_.should_stop(options_.user) != 0) ||
           (options_.timeout && std::chrono::duration<double>(Clock::now() - start_).count() >= *options_.timeout);
  }

 private:
  using Clock = std::chrono::steady_clock;

  const frit_run_options& options_;
  Clock::time_point start_;
};

}  // namespace frit::api
