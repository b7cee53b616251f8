#pragma once

#include <chrono>
#include <vector>

#include "src/runtime/run_observer.h"

namespace frit::api {

// Times the nodes of one run.
class NodeTimer final : public RunObserver {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    const Node* node;
    double begin = 0, end = 0;  // In microseconds.
  };

  explicit NodeTimer(Clock::time_point origin = Clock::now()) : origin_(origin) {}

  void BeforeNode(const Node& node) override {
    open_.push_back(events_.size());
    events_.push_back({&node});
    events_.back().begin = events_.back().end = Microseconds();
  }

  Status AfterNode(const Node& /*node*/, Fetch /*fetch*/) override {
    events_[open_.back()].end = Microseconds();
    open_.pop_back();
    return OkStatus();
  }

  const std::vector<Event>& events() const { return events_; }
  double Microseconds() const { return std::chrono::duration<double, std::micro>(Clock::now() - origin_).count(); }

 private:
  Clock::time_point origin_;
  std::vector<Event> events_;
  std::vector<size_t> open_;  // Nodes in a body run inside their parent.
};

}  // namespace frit::api
