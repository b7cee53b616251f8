#pragma once

#include "providers/cpu/microkernels/neon/instructions.h"
#include "providers/cpu/quantized/byte_rows.h"

// NEON's tile of four-bit weights, for the loops of ../int4_tile-inl.h. A step multiplies four levels of each column.
namespace frit::cpu::neon {

// The products of one row's group with the columns of one vector. Each keeps 16 bits of its own until the group ends.
struct WideningProducts {
  static constexpr int kRows = 2;

  [[gnu::always_inline]] static int8x16x2_t Unpack(uint8x16_t packed) {
    const uint8x16_t zero_point = vdupq_n_u8(8);
    return {vreinterpretq_s8_u8(vsubq_u8(vandq_u8(packed, vdupq_n_u8(0x0F)), zero_point)),
            vreinterpretq_s8_u8(vsubq_u8(vshrq_n_u8(packed, 4), zero_point))};
  }

  [[gnu::always_inline]] void Clear() { low = high = vdupq_n_s16(0); }

  // As assembly, or GCC keeps a copy of the low half of each weight.
  template <int kWord>
  [[gnu::always_inline]] void Add(int8x16_t weights, int8x16_t levels) {
    const int32x4_t factors = vdupq_laneq_s32(vreinterpretq_s32_s8(levels), kWord);
    asm volatile("smlal %0.8h, %2.8b, %3.8b\n\tsmlal2 %1.8h, %2.16b, %3.16b"
                 : "+&w"(low), "+w"(high)
                 : "w"(weights), "w"(factors));
  }

  [[gnu::always_inline]] float32x4_t Total() const {
    return vcvtq_f32_s32(vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
  }

  int16x8_t low, high;
};

// The same by the dot product.
struct DotProducts {
  static constexpr int kRows = 4;

  // Into the high half of a byte, which takes fewer instructions. The conversion to float undoes that.
  [[gnu::always_inline]] static int8x16x2_t Unpack(uint8x16_t packed) {
    const uint8x16_t centred = veorq_u8(packed, vdupq_n_u8(0x88));
    return {vreinterpretq_s8_u8(vshlq_n_u8(centred, 4)), vreinterpretq_s8_u8(vandq_u8(centred, vdupq_n_u8(0xF0)))};
  }

  // As assembly, or GCC keeps a register of zeros to copy.
  [[gnu::always_inline]] void Clear() { asm volatile("movi %0.2d, #0" : "=w"(sums)); }

  template <int kWord>
  [[gnu::always_inline]] void Add(int8x16_t weights, int8x16_t levels) {
    AddDot<kWord>(sums, weights, levels);
  }

  [[gnu::always_inline]] float32x4_t Total() const { return vcvtq_n_f32_s32(sums, 4); }

  int32x4_t sums;
};

// One group of a panel of two vectors. Its weights fill 16 registers, and stay there for all rows. They lose their
// usual zero point as they are unpacked, which saves each row an addition.
template <class Products, int kSteps>
class Int4Group {
 public:
  [[gnu::always_inline]] Int4Group(const int32_t* words, float32x4x2_t scales) : scales_{scales.val[0], scales.val[1]} {
    Unroll<kSteps>([&](int i) {
      const int8x16x2_t nibbles = Products::Unpack(vreinterpretq_u8_s32(vld1q_s32(words + 4 * i)));
      weights_[i / 2 * 2][i % 2] = nibbles.val[0];
      weights_[i / 2 * 2 + 1][i % 2] = nibbles.val[1];
    });
  }

  [[gnu::always_inline]] void AddTo(const ByteGroup* groups, int64_t rows, float* totals) const {
    constexpr int kRows = Products::kRows;
    for (; rows >= kRows; rows -= kRows, groups += kRows, totals += 8 * kRows) AddTile<kRows>(groups, totals);
    for (; rows > 0; --rows, ++groups, totals += 8) AddTile<1>(groups, totals);
  }

 private:
  template <int kRows>
  [[gnu::always_inline]] void AddTile(const ByteGroup* groups, float* totals) const {
    Products products[kRows][2];
    Unroll<2 * kRows>([&](int i) { products[i / 2][i % 2].Clear(); });
    Unroll<kSteps / 4>([&](int half) {
      int8x16_t levels[kRows];
      Unroll<kRows>([&](int r) { levels[r] = vld1q_s8(groups[r].levels + 16 * half); });
      Unroll<4>([&](auto word) {
        Unroll<2 * kRows>(
            [&](int i) { products[i / 2][i % 2].template Add<word>(weights_[4 * half + word][i % 2], levels[i / 2]); });
      });
    });
    Unroll<kRows>([&](int r) {
      const float scale = groups[r].scale;
      float32x4_t sums[2];
      Unroll<2>([&](int v) {
        sums[v] = vld1q_f32(totals + 8 * r + 4 * v);
        // In place, or GCC copies each sum first.
        asm("fmla %0.4s, %1.4s, %2.4s"
            : "+w"(sums[v])
            : "w"(vmulq_n_f32(products[r][v].Total(), scale)), "w"(scales_[v]));
      });
      Unroll<2>([&](int v) { vst1q_f32(totals + 8 * r + 4 * v, sums[v]); });
    });
  }

  int8x16_t weights_[kSteps][2];
  float32x4_t scales_[2];
};

}  // namespace frit::cpu::neon
