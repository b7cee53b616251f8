#include "src/base/denormals.h"

namespace frit {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kFlush = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
uint32_t ReadControl() { return __builtin_ia32_stmxcsr(); }
void WriteControl(uint32_t control) { __builtin_ia32_ldmxcsr(control); }
#elif defined(__aarch64__)
constexpr uint32_t kFlush = 1U << 24;  // FPCR's flush-to-zero, which covers operands too.
uint32_t ReadControl() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return static_cast<uint32_t>(control);
}
void WriteControl(uint32_t control) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{control})); }
#else
constexpr uint32_t kFlush = 0;
uint32_t ReadControl() { return 0; }
void WriteControl(uint32_t /*control*/) {}
#endif

}  // namespace

uint32_t DenormalMode() { return ReadControl() & kFlush; }

void SetDenormalMode(uint32_t mode) {
  // Writing the register drains the pipeline.
  if (const uint32_t control = ReadControl(); (control & kFlush) != mode) WriteControl((control & ~kFlush) | mode);
}

FlushDenormals::FlushDenormals(bool flush) : outer_(flush ? DenormalMode() : 0), flush_(flush) {
  if (flush_) SetDenormalMode(kFlush);
}

FlushDenormals::~FlushDenormals() {
  if (flush_) SetDenormalMode(outer_);
}

}  // namespace frit
