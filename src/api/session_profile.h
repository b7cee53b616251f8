#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "src/api/node_timer.h"
#include "src/runtime/session.h"

namespace frit::api {

// The times of a session's loading and of all its runs, from any thread, in the format of ONNX Runtime's profiler.
class SessionProfile {
 public:
  explicit SessionProfile(std::string prefix) : prefix_(std::move(prefix)) {}

  void Loaded();
  StatusOr<std::vector<Datum>> Run(const Session& session, Span<const Feed> feeds, RunOptions options);
  // Writes the file and gives its path; empty the second time. The session must still exist.
  StatusOr<std::string> End();

  uint64_t start_nanoseconds() const { return std::chrono::nanoseconds(started_.time_since_epoch()).count(); }

 private:
  struct Event {
    NodeTimer::Event time;
    const char* phase;  // For an event that has no node.
    int thread;
  };

  void Record(const NodeTimer& timer, const char* phase, double begin);

  std::string prefix_;
  std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
  NodeTimer::Clock::time_point origin_ = NodeTimer::Clock::now();
  std::mutex mutex_;
  bool ended_ = false;
  std::vector<Event> events_;
  std::map<std::thread::id, int> threads_;
};

}  // namespace frit::api
