#pragma once

#include <arm_neon.h>

#include <cstdint>
#include <cstring>
#include <utility>

// Arm's extensions for dot products. They are written as assembly, so that the code round them stays that of every
// processor. They are volatile, or GCC would gather the products of each sum, and spill their operands.
namespace frit::cpu::neon {

// Calls body(index) for each index, as a constant, since instructions spell out their lanes.
template <int kCount, class Body>
[[gnu::always_inline, gnu::flatten]] inline void Unroll(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// Loads 4, 8 or 16 bytes, and zeros after them.
template <int kBytes>
[[gnu::always_inline]] inline uint8x16_t LoadBytes(const void* source) {
  uint8x16_t bytes = {};
  std::memcpy(&bytes, source, kBytes);
  return bytes;
}

// To each sum, the products of its own four signed bytes and those of one word of `shared`.
template <int kWord, class Shared>
[[gnu::always_inline]] inline void AddDot(int32x4_t& sums, int8x16_t own, Shared shared) {
  asm volatile(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.4b[%3]"
               : "+w"(sums)
               : "w"(own), "w"(shared), "i"(kWord));
}

// The same with two bfloat16. Subnormal numbers count as zero, and sums are rounded to odd.
template <int kWord, class Shared>
[[gnu::always_inline]] inline void AddPairDot(float32x4_t& sums, float32x4_t own, Shared shared) {
  asm volatile(".arch_extension bf16\n\tbfdot %0.4s, %1.8h, %2.2h[%3]"
               : "+w"(sums)
               : "w"(own), "w"(shared), "i"(kWord));
}

// Two rows of eight unsigned bytes times two columns of eight signed ones, into 2 x 2 sums.
[[gnu::always_inline]] inline void AddSquare(int32x4_t& sums, uint8x16_t rows, uint8x16_t columns) {
  asm volatile(".arch_extension i8mm\n\tusmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(columns));
}

// The same with four bfloat16. It gives the bits of two AddPairDot.
[[gnu::always_inline]] inline void AddSquare(float32x4_t& sums, uint8x16_t rows, uint8x16_t columns) {
  asm volatile(".arch_extension bf16\n\tbfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(rows), "w"(columns));
}

}  // namespace frit::cpu::neon
