#include "tools/frit/progress.h"

#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "tools/frit/stopwatch.h"
#include "tools/frit/system/system.h"

namespace frit::cli {

Progress::Progress(std::string activity, size_t steps) : activity_(std::move(activity)), steps_(steps) {
  if (ErrorsGoToTerminal()) thread_ = std::jthread([this](const std::stop_token& stop) { Show(stop); });
}

void Progress::Show(const std::stop_token& stop) const {
  const Stopwatch stopwatch;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  bool is_shown = false;
  while (!wake.wait_for(lock, stop, std::chrono::milliseconds(500), [&] { return stop.stop_requested(); })) {
    const std::string count = steps_ > 0 ? " " + std::to_string(done_) + " of " + std::to_string(steps_) : "";
    // The cursor goes back to the start of the line, so that other output overwrites it.
    std::fprintf(stderr, "\33[K%s%s, %.0f s\r", activity_.c_str(), count.c_str(), stopwatch.Milliseconds() / 1000);
    is_shown = true;
  }
  if (is_shown) std::fputs("\33[K", stderr);
}

}  // namespace frit::cli
