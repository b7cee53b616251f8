#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace frit::cli {

// While one lives, a terminal shows what is being done and for how long, once that takes over half a second.
class Progress {
 public:
  explicit Progress(std::string activity, size_t steps = 0);

  void Advance() { ++done_; }
  void Reach(size_t done) { done_ = done; }

 private:
  void Show(const std::stop_token& stop) const;

  std::string activity_;
  size_t steps_;
  std::atomic<size_t> done_ = 0;
  std::jthread thread_;
};

template <class Work>
auto WithProgress(std::string activity, const Work& work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace frit::cli
