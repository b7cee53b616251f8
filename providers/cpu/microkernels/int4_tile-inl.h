// Four-bit weights times int8 activations. The sums of a group are exact, so every instruction set gives the same ones.

#if defined(FRIT_MICROKERNELS_INT4_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_INT4_TILE_INL_H
#undef FRIT_MICROKERNELS_INT4_TILE_INL_H
#else
#define FRIT_MICROKERNELS_INT4_TILE_INL_H
#endif

#include <array>
#include <bit>
#include <cstring>

#include "hwy/cache_control.h"
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/quantized/byte_rows.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::int4 {

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;

// How the four unsigned and four signed bytes in each word are multiplied and added up. This way keeps two sums of 16
// bits in the word until the group ends.
struct PortableDot {
  static HWY_INLINE Words AddDot(Words unsigned_bytes, Words signed_bytes, Words sums) {
    const auto products = hn::SatWidenMulPairwiseAdd(kHalves, hn::BitCast(hn::ScalableTag<uint8_t>(), unsigned_bytes),
                                                     hn::BitCast(hn::ScalableTag<int8_t>(), signed_bytes));
    return hn::BitCast(WordTag(), hn::Add(hn::BitCast(kHalves, sums), products));
  }
  static HWY_INLINE Words Total(Words sums) {
    return hn::WidenMulPairwiseAdd(WordTag(), hn::BitCast(kHalves, sums), hn::Set(kHalves, 1));
  }

  static constexpr hn::ScalableTag<int16_t> kHalves{};
};

// The same for an instruction that adds all four products to one int32.
template <class Instruction>
struct WordDot : Instruction {
  static HWY_INLINE Words Total(Words sums) { return sums; }
};

// Two vectors of columns.
template <class Dot, int kRows>
void MultiplyByteTile(const BlockPanel& panel, const ByteGroup* groups, int64_t group_count, int64_t column,
                      float (*result)[kTileColumns]) {
  const WordTag words;
  const int64_t size = ByteGroup::Size(panel.format);
  const int groups_per_block_log2 = std::countr_zero<uint64_t>(panel.format.block_size / size);
  const int32_t* source = panel.words + column;
  for (int64_t g = 0; g < group_count; ++g) {
    Words sums[kRows][2];
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) sums[r][0] = sums[r][1] = hn::Zero(words);
    for (int64_t k = 0; k < size; k += ByteGroup::kLevelsPerWord, source += kTileColumns) {
      hwy::Prefetch(source + 32 * kTileColumns);
      const auto first = hn::LoadU(words, source);
      const auto second = hn::LoadU(words, source + kLanes);
#pragma GCC unroll 2
      for (int odd = 0; odd < 2; ++odd) {
        const auto nibbles = [&](auto packed) HWY_ATTR {
          return hn::And(odd == 0 ? packed : hn::ShiftRight<4>(packed), hn::Set(words, 0x0F0F0F0F));
        };
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) {
          int32_t four = 0;
          std::memcpy(&four, groups[r * group_count + g].levels + k + 4 * odd, sizeof(four));
          const Words x = hn::Set(words, four);
          sums[r][0] = Dot::AddDot(nibbles(first), x, sums[r][0]);
          sums[r][1] = Dot::AddDot(nibbles(second), x, sums[r][1]);
        }
      }
    }
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      const int64_t index = (g >> groups_per_block_log2) * kTileColumns + column + v * kLanes;
      const Floats scales = hn::LoadU(kFloats, panel.scales + index);
      const Floats zero_points =
          panel.zero_points != nullptr ? hn::LoadU(kFloats, panel.zero_points + index) : Splat(8);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        const ByteGroup& group = groups[r * group_count + g];
        const Floats sum = hn::ConvertTo(kFloats, Dot::Total(sums[r][v]));
        const Floats centred = hn::NegMulAdd(zero_points, Splat(group.level_sum), sum);
        float* total = result[r] + column + v * kLanes;
        hn::StoreU(hn::MulAdd(centred, hn::Mul(scales, Splat(group.scale)), hn::LoadU(kFloats, total)), kFloats, total);
      }
    }
  }
}

template <class Dot>
void MultiplyByteRows(const BlockPanel& panel, const ByteGroup* groups, int64_t rows, const BlockResult& result) {
  static constexpr std::array kTiles = {MultiplyByteTile<Dot, 1>, MultiplyByteTile<Dot, 2>, MultiplyByteTile<Dot, 3>,
                                        MultiplyByteTile<Dot, 4>};
  constexpr auto kByteTileRows = static_cast<int64_t>(kTiles.size());
  const int64_t group_count = panel.blocks * panel.format.block_size / ByteGroup::Size(panel.format);
  for (int64_t row = 0; row < rows; row += kByteTileRows) {
    const int64_t height = std::min(kByteTileRows, rows - row);
    float totals[kByteTileRows][kTileColumns] = {};
    for (int64_t r = 0; r < height && result.bias != nullptr; ++r) std::copy_n(result.bias, result.columns, totals[r]);
    for (int64_t column = 0; column < result.columns; column += 2 * kLanes) {
      kTiles[height - 1](panel, groups + row * group_count, group_count, column, totals);
    }
    for (int64_t r = 0; r < height; ++r)
      std::copy_n(totals[r], result.columns, result.values + (row + r) * result.stride);
  }
}

template <class Dot>
inline constexpr Int4Microkernels kMicrokernels = {MultiplyByteRows<Dot>};

}  // namespace frit::cpu::HWY_NAMESPACE::int4
HWY_AFTER_NAMESPACE();

#endif
