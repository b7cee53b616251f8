#pragma once

#include <cstdint>

namespace frit {

// The calling thread's treatment of denormal numbers, in the processor's own bits. A parallel loop passes it on.
uint32_t DenormalMode();
void SetDenormalMode(uint32_t mode);

// While one lives, its thread reads and writes denormal numbers as zero, if `flush` is set.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool flush);
  FlushDenormals(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint32_t outer_;
  bool flush_;
};

}  // namespace frit
