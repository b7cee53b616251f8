#pragma once

#include <atomic>
#include <cstdint>

namespace frit {

// A word that threads wait on: first spinning, then asleep.
class WaitWord {
 public:
  std::atomic<uint32_t>& word() { return word_; }

  // Returns the word once it is no longer `seen`.
  uint32_t AwaitChange(uint32_t seen);
  // Call after changing the word, with sequential consistency or a fence. A sleeper that finds the word changed back
  // spins again, as more is likely to come.
  void Wake();

 private:
  std::atomic<uint32_t> word_ = 0;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace frit
