// Four-bit weights times int8 activations. The sums of a group are exact, so every instruction set gives the same ones.
//
// A panel is two vectors wide. Its weights are unpacked one group at a time, once for all rows, and tiles of four rows
// then run down that group. A tile's integer sums end with the group, so it has no use for registers across groups, and
// adds to float32 sums in the first-level cache instead.

#if defined(FRIT_MICROKERNELS_INT4_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_INT4_TILE_INL_H
#undef FRIT_MICROKERNELS_INT4_TILE_INL_H
#else
#define FRIT_MICROKERNELS_INT4_TILE_INL_H
#endif

#include <cstring>

#include "hwy/cache_control.h"
#include "providers/cpu/quantized/block_matrix-inl.h"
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
    sums = hn::BitCast(WordTag(), hn::Add(hn::BitCast(kHalves, sums), products));
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // Or GCC would form all the products before it adds any, and spill them.
    asm volatile("" : "+v"(sums.raw));
#endif
    return sums;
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

inline constexpr int kVectors = 2;
inline constexpr int64_t kColumns = kVectors * kLanes;
inline constexpr int kRows = 4;
// A step multiplies four levels of each column: the low nibbles of a word, or the high ones.
inline constexpr int kMinSteps = ByteGroup::kMinSize / 4, kMaxSteps = ByteGroup::kMaxSize / 4;

// One group of one panel.
struct PackedGroup {
  HWY_INLINE Words Levels(int step, int vector) const {
    const Words packed = hn::LoadU(WordTag(), words + step / 2 * kColumns + vector * kLanes);
    return hn::And(step % 2 == 0 ? packed : hn::ShiftRight<4>(packed), hn::Set(WordTag(), 0x0F0F0F0F));
  }

  const int32_t* words;
};

// Calls body(step) for each step of a group, in straight code.
template <class Body>
HWY_INLINE HWY_FLATTEN void ForEachStep(bool is_long, const Body& body) {
#pragma GCC unroll 4
  for (int step = 0; step < kMinSteps; ++step) body(step);
  if (HWY_UNLIKELY(!is_long)) return;
#pragma GCC unroll 4
  for (int step = kMinSteps; step < kMaxSteps; ++step) body(step);
}

// The same with a byte for each level.
class UnpackedGroup {
 public:
  HWY_INLINE UnpackedGroup(const PackedGroup& packed, bool is_long) {
    ForEachStep(is_long, [&](int step) HWY_ATTR {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) levels_[step][v] = packed.Levels(step, v);
    });
  }

  HWY_INLINE Words Levels(int step, int vector) const { return levels_[step][vector]; }
  // Makes the next tile load the levels step by step, as they would crowd its sums out of 16 registers.
  HWY_INLINE void Forget() { asm volatile("" : "+m"(levels_)); }

 private:
  Words levels_[kMaxSteps][kVectors];
};

template <class Dot, int kHeight, class Group>
HWY_INLINE void MultiplyTile(const Group& weights, bool is_long, const Floats (&scales)[kVectors],
                             const ByteGroup* groups, float* totals) {
  Words sums[kHeight][kVectors];
#pragma GCC unroll 4
  for (int r = 0; r < kHeight; ++r) sums[r][0] = sums[r][1] = hn::Zero(WordTag());
  ForEachStep(is_long, [&](int step) HWY_ATTR {
    const Words first = weights.Levels(step, 0), second = weights.Levels(step, 1);
#pragma GCC unroll 4
    for (int r = 0; r < kHeight; ++r) {
      int32_t four = 0;
      std::memcpy(&four, groups[r].levels + 4 * step, sizeof(four));
      const Words x = hn::Set(WordTag(), four);
      sums[r][0] = Dot::AddDot(first, x, sums[r][0]);
      sums[r][1] = Dot::AddDot(second, x, sums[r][1]);
    }
  });
#pragma GCC unroll 4
  for (int r = 0; r < kHeight; ++r) {
    const Floats scale = Splat(groups[r].scale), offset = Splat(groups[r].offset);
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v, totals += kLanes) {
      const Floats centred = hn::MulAdd(hn::ConvertTo(kFloats, Dot::Total(sums[r][v])), scale, offset);
      hn::Store(hn::MulAdd(centred, scales[v], hn::Load(kFloats, totals)), kFloats, totals);
    }
  }
}

template <class Dot>
HWY_INLINE void MultiplyTiles(const PackedGroup& packed, bool is_long, const Floats (&scales)[kVectors],
                              const ByteGroup* groups, int64_t rows, float* totals) {
  UnpackedGroup weights(packed, is_long);
  for (; rows >= kRows; rows -= kRows, groups += kRows, totals += kRows * kColumns) {
    weights.Forget();
    MultiplyTile<Dot, kRows>(weights, is_long, scales, groups, totals);
  }
  if (rows >= 2) {
    weights.Forget();
    MultiplyTile<Dot, 2>(weights, is_long, scales, groups, totals);
  }
  if (rows % 2 == 0) return;
  weights.Forget();
  MultiplyTile<Dot, 1>(weights, is_long, scales, groups + rows - 1, totals + (rows - 1) * kColumns);
}

// Tiles take each zero point for the usual one. This adds the difference.
HWY_INLINE void CorrectZeroPoints(const BlockPanel& panel, int64_t block, const Floats (&scales)[kVectors],
                                  const ByteGroup* groups, int64_t rows, float* totals) {
  Floats factors[kVectors];
#pragma GCC unroll 2
  for (int v = 0; v < kVectors; ++v) {
    const Floats zero_points = LoadZeroPoints(panel, block, v * kLanes);
    factors[v] = hn::Mul(hn::MulSub(zero_points, Splat(1 / ByteGroup::kZeroPoint), Splat(1)), scales[v]);
  }
  for (int64_t r = 0; r < rows; ++r) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v, totals += kLanes) {
      hn::Store(hn::MulAdd(Splat(groups[r].offset), factors[v], hn::Load(kFloats, totals)), kFloats, totals);
    }
  }
}

// As many lines as a group and its parameters take.
HWY_INLINE void PrefetchGroup(const int32_t* words) {
  constexpr int64_t kAhead = 256, kLineWords = 16;
#pragma GCC unroll 10
  for (int64_t i = 0; i < (kMaxSteps / 2 + 1) * kColumns; i += kLineWords) hwy::Prefetch(words + kAhead + i);
}

// Adds one group of one panel to the totals of all rows. A processor that needs another shape of tile brings its own.
template <class Dot>
struct GroupTiles {
  // A lone row unpacks in registers.
  template <bool kIsOneRow>
  static HWY_INLINE void Multiply(const PackedGroup& packed, bool is_long, const Floats (&scales)[kVectors],
                                  const ByteGroup* groups, int64_t rows, float* totals) {
    if constexpr (kIsOneRow) {
      MultiplyTile<Dot, 1>(packed, is_long, scales, groups, totals);
    } else {
      MultiplyTiles<Dot>(packed, is_long, scales, groups, rows, totals);
    }
  }
};

// The panels advance side by side, as memory delivers several streams faster than one.
template <class Tiles, bool kIsOneRow>
HWY_NOINLINE void MultiplyPanels(Span<const BlockPanel> panels, const ByteGroup* groups, int64_t rows, float* sums) {
  if constexpr (kIsOneRow) rows = 1;
  const int64_t size = ByteGroup::Size(panels[0].format), block_size = panels[0].format.block_size;
  const bool is_long = size == ByteGroup::kMaxSize;
  for (int64_t block = 0, blocks = panels[0].blocks; block < blocks; ++block) {
    for (int64_t k = 0; k < block_size; k += size, groups += rows) {
      float* totals = sums;
      for (const BlockPanel& panel : panels) {
        const PackedGroup packed = {panel.words(block) + k * kColumns / ByteGroup::kLevelsPerWord};
        PrefetchGroup(packed.words);
        const Floats scales[kVectors] = {LoadScales(panel, block, 0), LoadScales(panel, block, kLanes)};
        Tiles::template Multiply<kIsOneRow>(packed, is_long, scales, groups, rows, totals);
        if (panel.has_zero_points()) CorrectZeroPoints(panel, block, scales, groups, rows, totals);
        totals += rows * kColumns;
      }
    }
  }
}

template <class Tiles>
void Multiply(Span<const BlockPanel> panels, const ByteGroup* groups, int64_t rows, float* sums) {
  (rows == 1 ? MultiplyPanels<Tiles, true> : MultiplyPanels<Tiles, false>)(panels, groups, rows, sums);
}

template <class Dot>
inline constexpr Int4Microkernels kMicrokernels = {kColumns, kRows, Multiply<GroupTiles<Dot>>};

}  // namespace frit::cpu::HWY_NAMESPACE::int4
HWY_AFTER_NAMESPACE();

#endif
