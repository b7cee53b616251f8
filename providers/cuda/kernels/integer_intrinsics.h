#pragma once

#include "providers/cuda/kernels/intrinsics.h"

// The instructions on signed bytes, four to a word. Their sums wrap around. The test harness defines them for the host.
namespace frit::cuda {

// dp4a: c + a . b
FRIT_INTRINSIC uint32_t DotBytes(uint32_t a, uint32_t b, uint32_t c);
// mma.m16n8k32: c[16 x 8] += a[16 x 32] . b[32 x 8], over the warp. Fragments are laid out as those of MultiplyAdd,
// with two bytes for each half.
FRIT_INTRINSIC void MultiplyAddBytes(uint32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);

#ifdef __CUDACC__
FRIT_INTRINSIC uint32_t DotBytes(uint32_t a, uint32_t b, uint32_t c) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), static_cast<int>(c));
}

FRIT_INTRINSIC void MultiplyAddBytes(uint32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

}  // namespace frit::cuda
