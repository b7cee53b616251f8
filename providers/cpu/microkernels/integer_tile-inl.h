// The tiles of an 8-bit product. Each 32-bit lane holds one sum, and multiplies a group of neighbours in depth: one
// from the left operand, which is broadcast, and one from its column of the panel.
//
// A tile is written once for any way to do that. A way is a class with:
//
//   kDot    The layout of the groups.
//   kRun    How many groups are added up in 16 bits before they are widened.
//   kRows   The height of a tile. Its width is two vectors, which leaves AVX2 a few registers for operands.
//   AddDot  Adds the products of a vector of groups to a vector of sums.

#if defined(FRIT_MICROKERNELS_INTEGER_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_INTEGER_TILE_INL_H
#undef FRIT_MICROKERNELS_INTEGER_TILE_INL_H
#else
#define FRIT_MICROKERNELS_INTEGER_TILE_INL_H
#endif

#include <cstring>

#include "hwy/cache_control.h"
#include "providers/cpu/microkernels/integer.h"
#include "providers/cpu/quantized/small_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::integer_tile {

using SumTag = hn::ScalableTag<int32_t>;
using Sums = hn::Vec<SumTag>;
using PairTag = hn::ScalableTag<int16_t>;
using Pairs = hn::Vec<PairTag>;

template <Dot kDot>
HWY_INLINE Sums LoadGroups(const int8_t* levels) {
  if constexpr (kDot == Dot::kWords) {
    return hn::BitCast(SumTag(), hn::PromoteTo(PairTag(), hn::LoadU(hn::Rebind<int8_t, PairTag>(), levels)));
  } else {
    return hn::BitCast(SumTag(), hn::LoadU(hn::ScalableTag<int8_t>(), levels));
  }
}

HWY_INLINE Sums BroadcastGroup(const uint8_t* levels) {
  int32_t group = 0;
  std::memcpy(&group, levels, sizeof(group));
  return hn::Set(SumTag(), group);
}

// Adds here and now. GCC would put off the sums and run out of registers for their terms, or copy each sum twice.
template <class Vector>
HWY_INLINE Vector Accumulate(Vector term, Vector sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(hn::TFromV<Vector>) ==
                sizeof(int16_t)) {  // NOLINT(bugprone-branch-clone): the assembly differs.
    asm volatile("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
  } else {
    asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(term.raw));
  }
  return sum;
#else
  return hn::Add(sum, term);
#endif
}

HWY_INLINE Pairs MultiplySmallBytes(Sums left, Sums right) {
  return hn::SatWidenMulPairwiseAdd(PairTag(), hn::BitCast(hn::ScalableTag<uint8_t>(), left),
                                    hn::BitCast(hn::ScalableTag<int8_t>(), right));
}

HWY_INLINE Sums AddPairs(Pairs pairs, Sums sum) {
  return Accumulate(hn::WidenMulPairwiseAdd(SumTag(), pairs, hn::Set(PairTag(), 1)), sum);
}

struct Words {
  static constexpr Dot kDot = Dot::kWords;
  static constexpr int kRun = 1, kRows = 6;

  static HWY_INLINE Sums AddDot(Sums left, Sums right, Sums sum) {
    return Accumulate(hn::WidenMulPairwiseAdd(SumTag(), hn::BitCast(PairTag(), left), hn::BitCast(PairTag(), right)),
                      sum);
  }
};

template <int kGroups>
struct SmallBytes {
  static constexpr Dot kDot = Dot::kSmallBytes;
  // The 16-bit sums need registers of their own.
  static constexpr int kRun = kGroups, kRows = 4;

  static HWY_INLINE Sums AddDot(Sums left, Sums right, Sums sum) {
    return AddPairs(MultiplySmallBytes(left, right), sum);
  }
};

// By an instruction that adds the products of four unsigned and four signed bytes to each sum.
template <class Instruction>
struct Bytes {
  static constexpr Dot kDot = Dot::kBytes;
  static constexpr int kRun = 1, kRows = 6;

  static HWY_INLINE Sums AddDot(Sums left, Sums right, Sums sum) { return Instruction::AddDot(left, right, sum); }
};

template <class Way>
inline constexpr int64_t kGroupSize = Way::kDot == Dot::kWords ? 2 : 4;

HWY_INLINE Sums ZeroPointTerm(const IntegerProduct& p, int64_t column) {
  return hn::Mul(hn::Set(SumTag(), -p.zero_point), hn::LoadU(SumTag(), &p.panel.tail().sums[column]));
}

// What the tiles of one product share.
struct Tiling {
  const uint8_t* left;
  const int64_t* segments;
  const int64_t* segments_end;
  int64_t segment_bytes;
  const int64_t* spill_bounds;  // Null if there are no spills.
  const int32_t* addends;       // May be null.
  int64_t addend_stride;
  // Each tile fetches its share of the next panel, two steps at a time.
  const int8_t* prefetch;
  int64_t prefetch_step;
};

// The parts of the levels that the panel has no room for. They meet the left operand as it is, and not capped.
template <int kRows, int kVectors>
HWY_INLINE void AddSpills(const IntegerProduct& p, const Tiling& tiling, const int64_t (&starts)[kRows], int64_t column,
                          Sums (&sums)[kRows][kVectors]) {
  const int64_t* bounds = tiling.spill_bounds + column / kLanes;
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
    for (int64_t at = bounds[v]; at != bounds[v + 1]; at += kSpillBytes) {
      const Sums right = LoadGroups<Dot::kSmallBytes>(p.panel.spills + at);
      SpillPlace place{};
      std::memcpy(&place, p.panel.spills + at + sizeof(Sums), sizeof(place));
      const uint8_t* left = static_cast<const uint8_t*>(p.left) + tiling.segments[place.segment] + place.byte;
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        sums[r][v] = SmallBytes<1>::AddDot(BroadcastGroup(left + starts[r]), right, sums[r][v]);
      }
    }
  }
}

// One run of groups.
template <class Way, int kRows, int kVectors>
HWY_INLINE void AddRun(const uint8_t* left, const int64_t (&starts)[kRows], const int8_t* panel,
                       Sums (&sums)[kRows][kVectors]) {
  constexpr int kRun = Way::kRun;
  [[maybe_unused]] Pairs partial[kRows][kVectors];
#pragma GCC unroll 24
  for (int step = 0; step < kRun * kRows; ++step) {
    // The panel's part of a short run fits in registers, so that each row can finish its 16-bit sums before the next.
    const int r = kRun <= 2 ? step / kRun : step % kRows, i = kRun <= 2 ? step % kRun : step / kRows;
    const Sums factor = BroadcastGroup(left + starts[r] + 4 * i);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Sums right = LoadGroups<Way::kDot>(panel + kGroupSize<Way> * (i * kIntegerPanelColumns + v * kLanes));
      if constexpr (kRun == 1) {
        sums[r][v] = Way::AddDot(factor, right, sums[r][v]);
      } else {
        const Pairs products = MultiplySmallBytes(factor, right);
        partial[r][v] = i == 0 ? products : Accumulate(products, partial[r][v]);
        if (i == kRun - 1) sums[r][v] = AddPairs(partial[r][v], sums[r][v]);
      }
    }
  }
}

// `starts` says where each row lies in the left operand.
template <class Way, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const IntegerProduct& p, Tiling& tiling, const int64_t (&starts)[kRows], int64_t row,
                             int64_t column) {
  constexpr int kRun = Way::kRun;
  const SumTag words;
  Sums sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(words);
  }
  const int8_t* panel = p.panel.levels + kGroupSize<Way> * column;
  const int8_t* prefetch = tiling.prefetch;
  const int64_t prefetch_step = kRun * tiling.prefetch_step;
  const int64_t* segment = tiling.segments;
  do {
    const uint8_t* left = tiling.left + *segment;
    const uint8_t* const end = left + tiling.segment_bytes;
    do {
      hwy::Prefetch(prefetch);
      if constexpr (kRun > 1 || kRows == 1) hwy::Prefetch(prefetch + prefetch_step);
      prefetch += 2 * prefetch_step;
      AddRun<Way>(left, starts, panel, sums);
      left += 4 * kRun;
      panel += kRun * kGroupSize<Way> * kIntegerPanelColumns;
    } while (left != end);
  } while (++segment != tiling.segments_end);
  tiling.prefetch = prefetch;
  if constexpr (Way::kDot == Dot::kSmallBytes) {
    if (tiling.spill_bounds != nullptr) AddSpills(p, tiling, starts, column, sums);
  }
  if (tiling.addends != nullptr) {
    const int32_t* addends = tiling.addends + row * tiling.addend_stride + column;
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r, addends += tiling.addend_stride) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Add(sums[r][v], hn::LoadU(words, addends + v * kLanes));
    }
  }
  int32_t* result = p.result + row * p.result_stride + column;
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r, result += p.result_stride) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], words, result + v * kLanes);
  }
}

// The rows from `row` on, in tiles of kRows and then one that is lower.
template <class Way, int kRows>
HWY_NOINLINE void MultiplyRows(const IntegerProduct& product, const Tiling& start, int64_t row) {
  // A lone row has registers for a whole panel, which it then reads once and in order.
  constexpr int kVectors = kRows == 1 ? kIntegerPanelColumns / kLanes : 2;
  constexpr int64_t kLeftOver = kRows == Way::kRows ? kLanes : 0;
  // Copies, which the stores cannot alias.
  Tiling tiling = start;
  const IntegerProduct p = product;  // NOLINT(performance-unnecessary-copy-initialization)
  for (; row + kRows <= p.rows; row += kRows) {
    int64_t starts[kRows];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      starts[r] = p.row_starts != nullptr ? p.row_starts[row + r] : (row + r) * tiling.segment_bytes;
    }
    int64_t column = 0;
    for (; column + kLeftOver < p.columns; column += kVectors * kLanes) {
      MultiplyTile<Way, kRows, kVectors>(p, tiling, starts, row, column);
    }
    if constexpr (kLeftOver > 0) {
      if (column < p.columns) MultiplyTile<Way, kRows, 1>(p, tiling, starts, row, column);
    }
  }
  if constexpr (kRows > 1) {
    if (row < p.rows) MultiplyRows<Way, kRows - 1>(product, Tiling(tiling), row);
  }
}

template <class Way>
void MultiplyPanel(const IntegerProduct& p) {
  // How far ahead to prefetch from the second- or third-level cache, in bytes.
  constexpr int64_t kCachedLead = 1024;
  static constexpr int64_t kOneSegment = 0;
  const PanelFormat& format = p.panel.format;
  const int64_t tiles = p.rows == 1 ? 1 : CeilDiv(p.rows, Way::kRows) * CeilDiv(p.columns, 2 * kLanes);
  int32_t addends[kIntegerPanelColumns];
  for (int64_t c = 0; c < kIntegerPanelColumns; c += kLanes) hn::StoreU(ZeroPointTerm(p, c), SumTag(), addends + c);
  const int64_t* segments = p.segment_starts != nullptr ? p.segment_starts : &kOneSegment;
  const int64_t* bounds = p.panel.tail().spill_bounds.data();
  const bool spills = Way::kDot == Dot::kSmallBytes && bounds[0] != bounds[kIntegerPanelColumns / kLanes];
  Tiling tiling = {.left = static_cast<const uint8_t*>(p.capped != nullptr ? p.capped->groups : p.left),
                   .segments = segments,
                   .segments_end = segments + format.segments,
                   .segment_bytes = format.segment_bytes(),
                   .spill_bounds = spills ? bounds : nullptr,
                   .addends = p.zero_point != 0 ? addends : nullptr,
                   .prefetch = p.panel.levels + (p.is_cached ? kCachedLead : format.bytes()),
                   .prefetch_step = CeilDiv(format.group_size() * kIntegerPanelColumns, 2 * tiles)};
  (p.rows == 1 ? MultiplyRows<Way, 1> : MultiplyRows<Way, Way::kRows>)(p, tiling, 0);
  if (p.capped == nullptr || !p.capped->is_dense) return;
  // The spills have met the whole levels already.
  tiling.left = reinterpret_cast<const uint8_t*>(p.capped->changed);
  tiling.spill_bounds = nullptr;
  tiling.addends = p.result;
  tiling.addend_stride = p.result_stride;
  MultiplyRows<Way, Way::kRows>(p, tiling, 0);
}

// The entry of a processor that has an instruction for Dot::kBytes.
template <class Instruction>
inline constexpr IntegerMicrokernels kByteMicrokernels = {Dot::kBytes, MultiplyPanel<Bytes<Instruction>>};

}  // namespace frit::cpu::HWY_NAMESPACE::integer_tile
HWY_AFTER_NAMESPACE();

#endif
