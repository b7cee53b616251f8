#pragma once

#include <algorithm>

#include "providers/cpu/microkernels/neon/instructions.h"

namespace frit::cpu::neon {

// A tile for the instructions that multiply two rows by two columns, eight bytes deep. A register holds a square of
// 2 x 2 sums. A panel is [steps, kPanelColumns, 8 bytes], so only the rows need to be brought together, which takes one
// shuffle for every kColumns / 2 products. A last odd row is paired with itself.
template <class Vector, int kRows, int kColumns, int kPanelColumns>
class SquareSums {
 public:
  // The next 16 or 8 bytes of each row, from `offset` on.
  template <int kBytes>
  [[gnu::always_inline]] void Add(const uint8_t* const (&rows)[kRows], int64_t offset, const void* panel) {
    uint8x16_t left[2][kRowPairs];
    Unroll<kRowPairs>([&](int r) {
      const auto upper = vreinterpretq_u64_u8(LoadBytes<kBytes>(rows[2 * r] + offset));
      const auto lower = vreinterpretq_u64_u8(LoadBytes<kBytes>(rows[std::min(2 * r + 1, kRows - 1)] + offset));
      left[0][r] = vreinterpretq_u8_u64(vzip1q_u64(upper, lower));
      left[1][r] = vreinterpretq_u8_u64(vzip2q_u64(upper, lower));
    });
    Unroll<kBytes / 8>([&](int step) {
      Unroll<kColumnPairs>([&](int c) {
        const uint8x16_t right = vld1q_u8(static_cast<const uint8_t*>(panel) + 8 * (step * kPanelColumns + 2 * c));
        Unroll<kRowPairs>([&](int r) { AddSquare(sums_[r][c], left[step][r], right); });
      });
    });
  }

  // The sums of columns [4 * vector, 4 * vector + 4).
  [[gnu::always_inline]] Vector Get(int row, int vector) const {
    const auto first = reinterpret_cast<uint64x2_t>(sums_[row / 2][2 * vector]);
    const auto second = reinterpret_cast<uint64x2_t>(sums_[row / 2][2 * vector + 1]);
    return reinterpret_cast<Vector>(row % 2 == 0 ? vzip1q_u64(first, second) : vzip2q_u64(first, second));
  }

 private:
  static constexpr int kRowPairs = (kRows + 1) / 2, kColumnPairs = kColumns / 2;

  Vector sums_[kRowPairs][kColumnPairs] = {};
};

}  // namespace frit::cpu::neon
