#include "providers/cpu/quantized/integer_tile.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/integer_tile.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/cache_control.h"
#include "providers/cpu/quantized/small_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using SumTag = hn::ScalableTag<int32_t>;
using Sums = hn::Vec<SumTag>;
using PairTag = hn::ScalableTag<int16_t>;
using Pairs = hn::Vec<PairTag>;

// How far ahead to prefetch from the second- or third-level cache, in bytes.
constexpr int64_t kCachedLead = 1024;

// A lone row has registers for a whole panel, which it then reads once and in order.
constexpr int64_t TileColumns(int64_t rows) { return rows == 1 ? kIntegerPanelColumns : 2 * kLanes; }

template <Dot kDot>
HWY_INLINE Sums LoadGroups(const int8_t* levels) {
  if constexpr (kDot == Dot::kWords) {
    return hn::BitCast(SumTag(), hn::PromoteTo(PairTag(), hn::LoadU(hn::Rebind<int8_t, PairTag>(), levels)));
  } else {
    return hn::BitCast(SumTag(), hn::LoadU(hn::ScalableTag<int8_t>(), levels));
  }
}

HWY_INLINE Pairs MultiplySmallBytes(Sums left, Sums right) {
  return hn::SatWidenMulPairwiseAdd(PairTag(), hn::BitCast(hn::ScalableTag<uint8_t>(), left),
                                    hn::BitCast(hn::ScalableTag<int8_t>(), right));
}

HWY_INLINE Sums AddPairs(Pairs pairs, Sums sum) {
  return hn::Add(sum, hn::WidenMulPairwiseAdd(SumTag(), pairs, hn::Set(PairTag(), 1)));
}

template <Dot kDot>
HWY_INLINE Sums AddDot(Sums left, Sums right, Sums sum) {
  if constexpr (kDot == Dot::kWords) {
    return hn::Add(sum, hn::WidenMulPairwiseAdd(SumTag(), hn::BitCast(PairTag(), left), hn::BitCast(PairTag(), right)));
  } else if constexpr (kDot == Dot::kBytes) {
    return AddByteDot(left, right, sum);
  } else {
    return AddPairs(MultiplySmallBytes(left, right), sum);
  }
}

HWY_INLINE Sums ZeroPointTerm(const IntegerProduct& p, int64_t column) {
  return hn::Mul(hn::Set(SumTag(), -p.zero_point), hn::LoadU(SumTag(), &p.panel.tail().sums[column]));
}

// What the tiles of one product share.
struct Tiling {
  const int32_t* left;
  int64_t groups;
  const int64_t* spill_bounds;
  const int32_t* addends;
  int64_t addend_stride;
  // Each tile fetches its share of the next panel, two lines at a time.
  const int8_t* prefetch;
  int64_t prefetch_step;
};

template <Dot kDot, int kRun, int kRows>
HWY_INLINE void MultiplyTile(const IntegerProduct& p, Tiling& tiling, int64_t row, int64_t column) {
  constexpr int64_t kGroupSize = kDot == Dot::kWords ? 2 : 4;
  constexpr int64_t kGroupBytes = kGroupSize * kIntegerPanelColumns;
  constexpr int64_t kColumns = TileColumns(kRows), kVectors = kColumns / kLanes;
  const SumTag words;
  const int32_t* addends = tiling.addends + row * tiling.addend_stride + column;
  Sums sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::LoadU(words, addends + r * tiling.addend_stride + v * kLanes);
  }
  const int64_t stride = tiling.groups;
  const int32_t* const first = tiling.left + row * stride;
  const int8_t* panel = p.panel.levels + kGroupSize * column;
  const int8_t* prefetch = tiling.prefetch;
  const int64_t prefetch_step = kRun * tiling.prefetch_step;
  for (const int32_t* left = first; left != first + stride; left += kRun, panel += kRun * kGroupBytes) {
    hwy::Prefetch(prefetch);
    hwy::Prefetch(prefetch + prefetch_step);
    prefetch += 2 * prefetch_step;
    Pairs partial[kRows][kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kRun; ++i) {
      const int8_t* levels = panel + i * kGroupBytes;
      Sums right[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) right[v] = LoadGroups<kDot>(levels + v * kGroupSize * kLanes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const Sums factor = hn::Set(words, left[r * stride + i]);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          if constexpr (kRun == 1) {
            sums[r][v] = AddDot<kDot>(factor, right[v], sums[r][v]);
          } else {
            const Pairs products = MultiplySmallBytes(factor, right[v]);
            partial[r][v] = i == 0 ? products : hn::Add(partial[r][v], products);
            // Or the compiler puts off the sums, and runs out of registers for their terms.
            asm("" : "+v"(partial[r][v].raw));
            if (i == kRun - 1) sums[r][v] = AddPairs(partial[r][v], sums[r][v]);
          }
        }
      }
    }
  }
  tiling.prefetch = prefetch;
  if constexpr (kDot == Dot::kSmallBytes) {
    const int32_t* uncapped = p.left + row * stride;
    const int64_t* bounds = tiling.spill_bounds + column / kLanes;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      for (int64_t at = bounds[v]; at != bounds[v + 1]; at += kSpillBytes) {
        const Sums right = LoadGroups<kDot>(p.panel.spills + at);
        int32_t group = 0;
        std::memcpy(&group, p.panel.spills + at + sizeof(Sums), sizeof(group));
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) {
          sums[r][v] = AddDot<kDot>(hn::Set(words, uncapped[r * stride + group]), right, sums[r][v]);
        }
      }
    }
  }
  const int64_t columns = p.columns - column;
  int32_t edge[kRows][kColumns];
  const bool whole = columns >= kColumns;
  int32_t* result = p.result + row * p.result_stride + column;
  int32_t* target = whole ? result : edge[0];
  const int64_t target_stride = whole ? p.result_stride : kColumns;
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], words, target + r * target_stride + v * kLanes);
  }
  for (int r = 0; !whole && r < kRows; ++r) std::copy_n(edge[r], columns, result + r * p.result_stride);
}

// The rows from `row` on, in tiles of kRows and then one that is lower.
template <Dot kDot, int kRun, int kRows>
HWY_NOINLINE void MultiplyRows(const IntegerProduct& product, const Tiling& start, int64_t row) {
  // Copies, which the stores cannot alias.
  Tiling tiling = start;
  const IntegerProduct p = product;  // NOLINT(performance-unnecessary-copy-initialization)
  for (; row + kRows <= p.rows; row += kRows) {
    for (int64_t column = 0; column < p.columns; column += TileColumns(kRows)) {
      MultiplyTile<kDot, kRun, kRows>(p, tiling, row, column);
    }
  }
  if constexpr (kRows > 1) {
    if (row < p.rows) MultiplyRows<kDot, kRun, kRows - 1>(product, Tiling(tiling), row);
  }
}

template <Dot kDot, int kRun = 1>
void MultiplyPanel(const IntegerProduct& p) {
  // The 16-bit sums need registers of their own.
  constexpr int kRows = kDot == Dot::kSmallBytes ? 4 : 6;
  const PanelFormat& format = p.panel.format;
  const PanelTail& tail = p.panel.tail();
  const int64_t tiles = CeilDiv(p.rows, kRows) * CeilDiv(p.columns, TileColumns(p.rows));
  int32_t addends[kIntegerPanelColumns];
  for (int64_t c = 0; c < kIntegerPanelColumns; c += kLanes) hn::StoreU(ZeroPointTerm(p, c), SumTag(), addends + c);
  const Tiling tiling = {.left = p.capped != nullptr ? p.capped->groups : p.left,
                         .groups = format.groups(),
                         .spill_bounds = tail.spill_bounds.data(),
                         .addends = addends,
                         .prefetch = p.panel.levels + (p.is_cached ? kCachedLead : format.bytes()),
                         .prefetch_step = CeilDiv(format.group_size() * kIntegerPanelColumns, 2 * tiles)};
  (p.rows == 1 ? MultiplyRows<kDot, kRun, 1> : MultiplyRows<kDot, kRun, kRows>)(p, tiling, 0);
  if (p.capped == nullptr || !p.capped->is_dense) return;
  // The spills have met the whole levels already.
  static constexpr PanelTail kNoSpills{};
  const Tiling excesses = {.left = p.capped->changed,
                           .groups = format.groups(),
                           .spill_bounds = kNoSpills.spill_bounds.data(),
                           .addends = p.result,
                           .addend_stride = p.result_stride,
                           .prefetch = p.panel.levels};
  MultiplyRows<kDot, kRun, kRows>(p, excesses, 0);
}

[[maybe_unused]] void MultiplyMatrixBytes(const IntegerProduct& p) {
  const PanelFormat& format = p.panel.format;
  const auto receive = [&](int64_t first_row, int64_t rows, const void* block) HWY_ATTR {
    const SumTag words;
    const int64_t stride = p.result_stride;
    for (int64_t c = 0; c < p.columns; c += kLanes) {
      const Sums term = ZeroPointTerm(p, c);
      const auto wanted = hn::FirstN(words, p.columns - c);
      const int32_t* sums = static_cast<const int32_t*>(block) + c;
      int32_t* result = p.result + first_row * stride + c;
      for (int64_t r = 0; r < rows; ++r, sums += kMatrixUnitColumns, result += stride) {
        hn::BlendedStore(hn::Add(hn::Load(words, sums), term), wanted, words, result);
      }
    }
  };
  MultiplyOnMatrixUnit({.kind = GroupProduct::Groups::kBytes,
                        .rows = p.rows,
                        .groups = format.groups(),
                        .columns = p.columns,
                        .left = p.left,
                        .left_stride = format.groups(),
                        .panel = p.panel.levels,
                        .panel_stride = kIntegerPanelColumns,
                        .prefetch = p.panel.levels + format.bytes(),
                        .prefetch_bytes = format.bytes()},
                       receive);
}

[[maybe_unused]] HWY_FLATTEN void MultiplyExcesses(const IntegerProduct& p) {
  const SumTag words;
  const hn::ScalableTag<uint8_t> bytes;
  const int64_t groups = p.panel.format.groups(), result_stride = p.result_stride;
  const int32_t* left = p.left;
  const int8_t* panel = p.panel.levels;
  int32_t* results = p.result;
  const auto multiply = [&](uint32_t place) HWY_ATTR {
    const int64_t row = place % CappedRows::kMostRows, group = place / CappedRows::kMostRows;
    const auto levels = hn::BitCast(bytes, hn::Set(words, left[row * groups + group]));
    const Sums excess = hn::BitCast(words, hn::SaturatedSub(levels, hn::Set(bytes, kLeftCap)));
    int32_t* result = results + row * result_stride;
#pragma GCC unroll 4
    for (int64_t c = 0; c < kIntegerPanelColumns; c += kLanes) {
      const Sums right = LoadGroups<Dot::kSmallBytes>(panel + 4 * (group * kIntegerPanelColumns + c));
      hn::StoreU(AddDot<Dot::kSmallBytes>(excess, right, hn::LoadU(words, result + c)), words, result + c);
    }
  };
  // Neighbours in the list tend to add to one row, and would wait for each other.
  constexpr int64_t kWays = 4;
  const int32_t* changed = p.capped->changed;
  const int64_t count = p.capped->changed_count, share = count / kWays;
  for (int64_t i = 0; i < share; ++i) {
    for (int64_t way = 0; way < kWays; ++way) multiply(changed[way * share + i]);
  }
  for (int64_t i = kWays * share; i < count; ++i) multiply(changed[i]);
}

void CorrectRows(const IntegerProduct& p) {
  const SumTag words;
  for (int64_t c = 0; c < p.columns; c += kLanes) {
    const Sums zero_points = hn::LoadU(words, p.zero_points + c);
    const Sums sums = hn::LoadU(words, &p.panel.tail().sums[c]);
    const int64_t count = p.columns - c;
    for (int64_t row = 0; row < p.rows; ++row) {
      const auto [sum, zero_point] = p.corrections[row];
      const Sums excess =
          hn::Add(hn::Mul(hn::Set(words, sum), zero_points), hn::Mul(hn::Set(words, zero_point - p.zero_point), sums));
      int32_t* result = p.result + row * p.result_stride + c;
      if (count >= kLanes) {
        hn::StoreU(hn::Sub(hn::LoadU(words, result), excess), words, result);
      } else {
        hn::StoreN(hn::Sub(hn::LoadN(words, result, count), excess), words, result, count);
      }
    }
  }
}

void MultiplyIntegers(const IntegerProduct& product) {
  const Dot dot = product.panel.format.dot;
  if (dot == Dot::kWords) MultiplyPanel<Dot::kWords>(product);
  if constexpr (kMayHaveDots) {
    // A few rows do not repay setting up the matrix unit.
    if (dot == Dot::kMatrixBytes && product.rows > 4) {
      MultiplyMatrixBytes(product);
    } else if (dot == Dot::kBytes || dot == Dot::kMatrixBytes) {
      MultiplyPanel<Dot::kBytes>(product);
    }
  }
  if constexpr (kHasSmallByteDot) {
    const int64_t run = dot == Dot::kSmallBytes ? product.panel.format.run : 0;
    if (run == 1) MultiplyPanel<Dot::kSmallBytes, 1>(product);
    if (run == 2) MultiplyPanel<Dot::kSmallBytes, 2>(product);
    if (run == kLongestRun) MultiplyPanel<Dot::kSmallBytes, kLongestRun>(product);
    if (product.capped != nullptr && !product.capped->is_dense) MultiplyExcesses(product);
  }
  if (product.corrections != nullptr) CorrectRows(product);
}

void CapRows(const int32_t* left, int64_t rows, int64_t groups, CappedRows& capped) {
  static_assert(kLanes <= CappedRows::kSlack);
  const SumTag words;
  const hn::ScalableTag<uint8_t> bytes;
  const Sums first_places = hn::Mul(hn::Iota(words, 0), hn::Set(words, CappedRows::kMostRows));
  int32_t* target = capped.groups;
  int32_t* changed = capped.changed;
  for (int32_t row = 0; row < rows; ++row) {
    Sums places = hn::Add(first_places, hn::Set(words, row));
    for (int64_t group = 0; group < groups; group += kLanes) {
      const Sums levels = hn::LoadU(words, left + row * groups + group);
      const Sums kept = hn::BitCast(words, hn::Min(hn::BitCast(bytes, levels), hn::Set(bytes, kLeftCap)));
      hn::StoreU(kept, words, target + row * groups + group);
      auto differs = hn::Ne(levels, kept);
      if (HWY_UNLIKELY(group + kLanes > groups)) differs = hn::And(differs, hn::FirstN(words, groups - group));
      changed += hn::CompressStore(places, differs, words, changed);
      places = hn::Add(places, hn::Set(words, kLanes * CappedRows::kMostRows));
    }
  }
  capped.changed_count = changed - capped.changed;
  // A group on its own takes about three times as long as in a tile.
  capped.is_dense = 3 * capped.changed_count > rows * groups;
  for (int64_t i = 0; capped.is_dense && i < rows * groups; i += kLanes) {
    hn::StoreU(hn::Sub(hn::LoadU(words, left + i), hn::LoadU(words, target + i)), words, capped.changed + i);
  }
}

Correction GroupRow(const PanelFormat& format, const uint8_t* row, DataType dtype, int zero_point, int32_t* groups) {
  const SumTag words;
  const PairTag pairs;
  const hn::Rebind<uint8_t, PairTag> bytes;
  const uint8_t flip = UnsignedLevel(0, dtype);
  const auto offset = static_cast<int16_t>(zero_point);
  const int64_t count = format.depth;
  // Words have room to be centred; bytes leave their zero point to the correction.
  const bool keeps_bytes = format.dot != Dot::kWords;
  auto* target = reinterpret_cast<uint8_t*>(groups);
  Sums sums = hn::Zero(words);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const auto levels = hn::Xor(hn::LoadU(bytes, row + i), hn::Set(bytes, flip));
    const auto centred = hn::Sub(hn::PromoteTo(pairs, levels), hn::Set(pairs, offset));
    if (keeps_bytes) {
      hn::StoreU(levels, bytes, target + i);
    } else {
      hn::StoreU(hn::BitCast(hn::ScalableTag<uint8_t>(), centred), hn::ScalableTag<uint8_t>(), target + 2 * i);
    }
    sums = AddPairs(centred, sums);
  }
  uint32_t sum = hn::ReduceSum(words, sums);
  for (; i < count; ++i) {
    const auto centred = static_cast<int16_t>((row[i] ^ flip) - offset);
    sum += centred;
    if (keeps_bytes) {
      target[i] = row[i] ^ flip;
    } else {
      std::memcpy(target + 2 * i, &centred, sizeof(centred));
    }
  }
  return {static_cast<int32_t>(sum), keeps_bytes ? offset : 0};
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(MultiplyIntegers);
HWY_EXPORT(CapRows);
HWY_EXPORT(GroupRow);

void CapRows(const int32_t* left, int64_t rows, int64_t groups, CappedRows& capped) {
  HWY_DYNAMIC_DISPATCH(CapRows)(left, rows, groups, capped);
}

void MultiplyIntegers(const IntegerProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyIntegers)(product); }

Correction GroupRow(const PanelFormat& format, const uint8_t* row, DataType dtype, int zero_point, int32_t* groups) {
  return HWY_DYNAMIC_DISPATCH(GroupRow)(format, row, dtype, zero_point, groups);
}

}  // namespace frit::cpu
#endif
