// The functions of levels.h, on a vector of levels or the four vectors of floats that it stands for.
//
// x86 widens and narrows within each block of 128 bits. So four vectors are "interleaved" if the first has levels 0 to
// 3 of each block, the second levels 4 to 7, and so on.

#if defined(FRIT_QUANTIZED_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_LEVELS_INL_H
#undef FRIT_QUANTIZED_LEVELS_INL_H
#else
#define FRIT_QUANTIZED_LEVELS_INL_H
#endif

#include <array>
#include <bit>

#include "providers/cpu/quantized/levels.h"
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using LevelTag = hn::ScalableTag<uint8_t>;
using Levels = hn::Vec<LevelTag>;
using LevelSumTag = hn::ScalableTag<int32_t>;
using LevelSums = hn::Vec<LevelSumTag>;
inline constexpr int64_t kLevelLanes = 4 * kLanes;

// The first `count` lanes, or all.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadFirst(Tag tag, const hn::TFromD<Tag>* source, int64_t count) {
  return count >= static_cast<int64_t>(hn::MaxLanes(tag)) ? hn::LoadU(tag, source) : hn::LoadN(tag, source, count);
}

template <class Tag>
HWY_INLINE void StoreFirst(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* target, int64_t count) {
  count >= static_cast<int64_t>(hn::MaxLanes(tag)) ? hn::StoreU(values, tag, target)
                                                   : hn::StoreN(values, tag, target, count);
}

// Of levels that were narrowed from four consecutive vectors.
HWY_INLINE Levels InOrder(Levels levels) {
  if constexpr (kLanes == 4) return levels;
  static constexpr std::array<int32_t, kLanes> kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (int32_t i = 0; i < kLanes; ++i) order[i] = static_cast<int32_t>(i % (kLanes / 4) * 4 + i / (kLanes / 4));
    return order;
  }();
  const LevelSumTag words;
  return hn::BitCast(LevelTag(),
                     hn::TableLookupLanes(hn::BitCast(words, levels), hn::SetTableIndices(words, kOrder.data())));
}

// Gives the nearest levels, with ties to even.
class Rounder {
 public:
  HWY_INLINE explicit Rounder(const Rounding& rounding)
      : low_(Splat(rounding.bounds.low)),
        offset_(hn::Set(LevelSumTag(), rounding.zero_point - std::bit_cast<int32_t>(kIntegerSpacing))),
        flip_(hn::Set(LevelTag(), rounding.flip)) {
    const Floats high = Splat(rounding.bounds.high);
    high_ = Narrow(high, high, high, high);
  }

  HWY_INLINE Levels FromInterleaved(Floats a, Floats b, Floats c, Floats d) const {
    return hn::Xor(hn::Min(Narrow(a, b, c, d), high_), flip_);
  }

  HWY_INLINE Levels FromConsecutive(Floats a, Floats b, Floats c, Floats d) const {
    return InOrder(FromInterleaved(a, b, c, d));
  }

 private:
  // Floats of this size are one apart, so that a sum is rounded, and its bits count from those of this number. Those of
  // larger sums still rise, until narrowing saturates them.
  static constexpr float kIntegerSpacing = 0x1.8p23F;

  HWY_INLINE LevelSums Round(Floats x) const {
    return hn::Add(hn::BitCast(LevelSumTag(), hn::Add(hn::Max(x, low_), Splat(kIntegerSpacing))), offset_);
  }

  HWY_INLINE Levels Narrow(Floats a, Floats b, Floats c, Floats d) const {
    const hn::ScalableTag<int16_t> pairs;
    return hn::ReorderDemote2To(LevelTag(), hn::ReorderDemote2To(pairs, Round(a), Round(b)),
                                hn::ReorderDemote2To(pairs, Round(c), Round(d)));
  }

  Floats low_;
  LevelSums offset_;
  Levels flip_, high_;
};

// The same with half the work, for numbers that are known to fit int32.
class SmallRounder {
 public:
  HWY_INLINE explicit SmallRounder(const Rounding& rounding)
      : zero_point_(hn::Set(PairTag(), static_cast<int16_t>(rounding.zero_point))),
        flip_(hn::Set(LevelTag(), rounding.flip)) {
    const Floats low = Splat(rounding.bounds.low), high = Splat(rounding.bounds.high);
    low_ = Narrow(low, low, low, low);
    high_ = Narrow(high, high, high, high);
  }

  HWY_INLINE Levels FromConsecutive(Floats a, Floats b, Floats c, Floats d) const {
    return InOrder(hn::Xor(hn::Clamp(Narrow(a, b, c, d), low_, high_), flip_));
  }

 private:
  using PairTag = hn::ScalableTag<int16_t>;

  static HWY_INLINE LevelSums Round(Floats x) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // NearestInt would test for overflow.
    LevelSums nearest;
    asm("vcvtps2dq %1, %0" : "=v"(nearest.raw) : "v"(x.raw));
    return nearest;
#else
    return hn::NearestInt(x);
#endif
  }

  HWY_INLINE Levels Narrow(Floats a, Floats b, Floats c, Floats d) const {
    const auto ab = hn::SaturatedAdd(hn::ReorderDemote2To(PairTag(), Round(a), Round(b)), zero_point_);
    const auto cd = hn::SaturatedAdd(hn::ReorderDemote2To(PairTag(), Round(c), Round(d)), zero_point_);
    return hn::ReorderDemote2To(LevelTag(), ab, cd);
  }

  hn::Vec<PairTag> zero_point_;
  Levels flip_, low_, high_;
};

// A shuffle looks up 16 entries, and gives zero for a negative index. So an index that falls by 16 for each row picks
// the changes of all rows up to its own, which add up to its entry. Each half of the table does that with the same
// seven bits.
HWY_INLINE Levels LookUp(const LevelTable& table, Levels levels) {
  const LevelTag tag;
  if constexpr (kLanes == 4) {
    // SSE2 has no such shuffle, and NEON's is another.
    uint8_t lanes[kLevelLanes];
    hn::StoreU(levels, tag, lanes);
    for (uint8_t& lane : lanes) lane = table.entries[lane];
    return hn::LoadU(tag, lanes);
  } else {
    Levels index = hn::And(levels, hn::Set(tag, 0x7F));
    Levels lower = hn::Zero(tag), upper = hn::Zero(tag);
#pragma GCC unroll 8
    for (int64_t row = 0; row < LevelTable::kSize / 2; row += 16) {
      const uint8_t* changes = &table.changes[row];
      lower = hn::Xor(lower, hn::TableLookupBytesOr0(hn::LoadDup128(tag, changes), index));
      upper = hn::Xor(upper, hn::TableLookupBytesOr0(hn::LoadDup128(tag, changes + LevelTable::kSize / 2), index));
      index = hn::Sub(index, hn::Set(tag, 16));
    }
    const hn::RebindToSigned<LevelTag> signs;
    return hn::BitCast(
        tag, hn::IfNegativeThenElse(hn::BitCast(signs, levels), hn::BitCast(signs, upper), hn::BitCast(signs, lower)));
  }
}

class Combiner {
 public:
  HWY_INLINE explicit Combiner(const LevelArithmetic& arithmetic)
      : first_(arithmetic.first, 1),
        second_(arithmetic.second, arithmetic.op == LevelArithmetic::Operator::kSub ? -1 : 1),
        scale_(Splat(arithmetic.scale)),
        rounder_(arithmetic.rounding) {}

  template <bool kMultiplies>
  HWY_INLINE Levels Combine(Levels first, Levels second) const {
    return rounder_.FromInterleaved(Quotient<kMultiplies, 0>(first, second), Quotient<kMultiplies, 1>(first, second),
                                    Quotient<kMultiplies, 2>(first, second), Quotient<kMultiplies, 3>(first, second));
  }

 private:
  class Operand {
   public:
    HWY_INLINE Operand(const LevelArithmetic::Operand& operand, float sign)
        : flip_(hn::Set(LevelTag(), operand.flip)),
          zero_(Splat(kBase + static_cast<float>(operand.zero_point))),
          scale_(Splat(sign * operand.scale)) {}

    // One of the interleaved vectors of real numbers.
    template <int kQuarter>
    HWY_INLINE Floats Real(Levels levels) const {
      const hn::ScalableTag<uint16_t> pairs;
      const auto half = hn::BitCast(pairs, Widen<kQuarter / 2>(hn::Xor(levels, flip_), hn::Zero(LevelTag())));
      const auto based = Widen<kQuarter % 2>(half, hn::Set(pairs, std::bit_cast<uint32_t>(kBase) >> 16));
      // Adding zero keeps the compiler from fusing the product, unrounded, into a sum.
      return hn::MulAdd(hn::Sub(hn::BitCast(kFloats, based), zero_), scale_, Splat(0));
    }

   private:
    // With a level in its low bits, this is the sum of the two.
    static constexpr float kBase = 0x1p23F;

    template <int kHalf, class Vector>
    static HWY_INLINE Vector Widen(Vector low, Vector high) {
      const hn::DFromV<Vector> tag;
      return kHalf == 0 ? hn::InterleaveLower(tag, low, high) : hn::InterleaveUpper(tag, low, high);
    }

    Levels flip_;
    Floats zero_, scale_;
  };

  template <bool kMultiplies, int kQuarter>
  HWY_INLINE Floats Quotient(Levels first, Levels second) const {
    const Floats a = first_.Real<kQuarter>(first), b = second_.Real<kQuarter>(second);
    return hn::Div(kMultiplies ? hn::Mul(a, b) : hn::Add(a, b), scale_);
  }

  Operand first_, second_;
  Floats scale_;
  Rounder rounder_;
};

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
