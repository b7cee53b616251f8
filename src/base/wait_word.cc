#include "src/base/wait_word.h"

#include <chrono>
#include <thread>

#include "src/base/system/system.h"

namespace frit {
namespace {

// Long enough to bridge the serial steps of a run, as a sleeping thread takes tens of microseconds to wake.
constexpr std::chrono::microseconds kSpinTime{300};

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
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

uint32_t WaitWord::AwaitChange(uint32_t seen) {
  uint32_t now = seen;
  const auto changed = [&] { return (now = word_.load()) != seen; };
  while (!changed() && !SpinUntil(changed)) {
    ++sleepers_;
    if (!changed()) os::SleepOn(word_, seen);
    --sleepers_;
  }
  return now;
}

void WaitWord::Wake() {
  if (sleepers_.load() > 0) os::WakeAll(word_);
}

}  // namespace frit
