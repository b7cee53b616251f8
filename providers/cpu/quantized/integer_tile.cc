#include "providers/cpu/quantized/integer_tile.h"

#include <algorithm>
#include <cstring>

#include "providers/cpu/microkernels/table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/integer_tile.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/integer_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using namespace integer_tile;

void StoreSums(const IntegerProduct& p, const IntegerSums& block) {
  const SumTag words;
  for (int64_t c = 0; c < p.columns; c += kLanes) {
    const Sums term = ZeroPointTerm(p, c);
    const int32_t* sums = block.sums + c;
    int32_t* result = p.result + block.first_row * p.result_stride + c;
    const int64_t stride = block.stride, result_stride = p.result_stride;
    for (int64_t r = block.rows; r > 0; --r, sums += stride, result += result_stride) {
      hn::StoreU(hn::Add(hn::LoadU(words, sums), term), words, result);
    }
  }
}

// What capping took from the left operand, a group at a time.
HWY_FLATTEN void MultiplyExcesses(const IntegerProduct& p) {
  const SumTag words;
  const hn::ScalableTag<uint8_t> bytes;
  const int64_t groups = p.panel.format.groups(), result_stride = p.result_stride;
  const auto* left = static_cast<const uint8_t*>(p.left);
  const int8_t* panel = p.panel.levels;
  int32_t* results = p.result;
  const auto multiply = [&](uint32_t place) HWY_ATTR {
    const int64_t row = place % CappedRows::kMostRows, group = place / CappedRows::kMostRows;
    const auto levels = hn::BitCast(bytes, BroadcastGroup(left + 4 * (row * groups + group)));
    const Sums excess = hn::BitCast(words, hn::SaturatedSub(levels, hn::Set(bytes, kLeftCap)));
    int32_t* result = results + row * result_stride;
#pragma GCC unroll 4
    for (int64_t c = 0; c < kIntegerPanelColumns; c += kLanes) {
      const Sums right = LoadGroups<Dot::kSmallBytes>(panel + 4 * (group * kIntegerPanelColumns + c));
      hn::StoreU(SmallBytes<1>::AddDot(excess, right, hn::LoadU(words, result + c)), words, result + c);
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
  // Copies, which the stores cannot alias.
  const int64_t rows = p.rows, stride = p.result_stride;
  const int32_t first_zero = p.zero_point;
  const Correction* corrections = p.corrections;
  int32_t* results = p.result;
  for (int64_t c = 0; c < p.columns; c += kLanes) {
    const Sums zero_points = hn::LoadU(words, p.zero_points + c);
    const Sums sums = hn::LoadU(words, &p.panel.tail().sums[c]);
    for (int64_t row = 0; row < rows; ++row) {
      const auto [sum, zero_point] = corrections[row];
      const Sums excess =
          hn::Add(hn::Mul(hn::Set(words, sum), zero_points), hn::Mul(hn::Set(words, zero_point - first_zero), sums));
      int32_t* result = results + row * stride + c;
      hn::StoreU(hn::Sub(hn::LoadU(words, result), excess), words, result);
    }
  }
}

void SumRows(const IntegerProduct& p, int32_t* sums) {
  // Patches are often narrower than the widest vectors.
  const hn::CappedTag<uint8_t, 32> bytes;
  const hn::Repartition<uint64_t, decltype(bytes)> totals;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(bytes));
  const PanelFormat& format = p.panel.format;
  const int64_t count = format.depth * (4 / format.group_size()), whole = count - count % kWidth;
  const auto tail = hn::VecFromMask(bytes, hn::Not(hn::FirstN(bytes, kWidth - (count - whole))));
  for (int64_t row = 0; row < p.rows; ++row) {
    const int64_t start = p.row_starts != nullptr ? p.row_starts[row] : row * format.segment_bytes();
    auto sum = hn::Zero(totals);
    for (int64_t s = 0; s < format.segments; ++s) {
      const uint8_t* levels =
          static_cast<const uint8_t*>(p.left) + start + (p.segment_starts != nullptr ? p.segment_starts[s] : 0);
      for (int64_t i = 0; i < whole; i += kWidth) sum = hn::Add(sum, hn::SumsOf8(hn::LoadU(bytes, levels + i)));
      if (whole == count) continue;
      const auto rest =
          whole > 0 ? hn::And(hn::LoadU(bytes, levels + count - kWidth), tail) : hn::LoadN(bytes, levels, count);
      sum = hn::Add(sum, hn::SumsOf8(rest));
    }
    sums[row] = static_cast<int32_t>(hn::ReduceSum(totals, sum));
  }
}

void CapRows(const uint8_t* left, int64_t rows, int64_t groups, CappedRows& capped) {
  static_assert(kLanes <= CappedRows::kSlack);
  const SumTag words;
  const hn::ScalableTag<uint8_t> bytes;
  const auto load = [&](int64_t group) HWY_ATTR { return hn::BitCast(words, hn::LoadU(bytes, left + 4 * group)); };
  const Sums first_places = hn::Mul(hn::Iota(words, 0), hn::Set(words, CappedRows::kMostRows));
  int32_t* target = capped.groups;
  int32_t* changed = capped.changed;
  for (int32_t row = 0; row < rows; ++row) {
    Sums places = hn::Add(first_places, hn::Set(words, row));
    for (int64_t group = 0; group < groups; group += kLanes) {
      const Sums levels = load(row * groups + group);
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
    hn::StoreU(hn::Sub(load(i), hn::LoadU(words, target + i)), words, capped.changed + i);
  }
}

void MakeUnsigned(const uint8_t* levels, int64_t count, DataType dtype, bool widens, uint8_t* target) {
  const hn::ScalableTag<uint16_t> pairs;
  const hn::Rebind<uint8_t, decltype(pairs)> bytes;
  const uint8_t flip = UnsignedLevel(0, dtype);
  auto* wide = reinterpret_cast<uint16_t*>(target);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const auto flipped = hn::Xor(hn::LoadU(bytes, levels + i), hn::Set(bytes, flip));
    widens ? hn::StoreU(hn::PromoteTo(pairs, flipped), pairs, wide + i) : hn::StoreU(flipped, bytes, target + i);
  }
  for (; widens && i < count; ++i) wide[i] = levels[i] ^ flip;
  for (; i < count; ++i) target[i] = levels[i] ^ flip;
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

HWY_EXPORT(StoreSums);
HWY_EXPORT(MultiplyExcesses);
HWY_EXPORT(CorrectRows);
HWY_EXPORT(SumRows);
HWY_EXPORT(CapRows);
HWY_EXPORT(MakeUnsigned);
HWY_EXPORT(GroupRow);

void CapRows(const void* left, int64_t rows, int64_t groups, CappedRows& capped) {
  HWY_DYNAMIC_DISPATCH(CapRows)(static_cast<const uint8_t*>(left), rows, groups, capped);
}

void MultiplyIntegers(const IntegerProduct& product) {
  if (product.panel.format.depth == 0) {
    for (int64_t row = 0; row < product.rows; ++row) {
      std::fill_n(product.result + row * product.result_stride, product.columns, 0);
    }
    return;
  }
  const IntegerMicrokernels& entry = *CurrentMicrokernels().integers;
  const auto store = [&](const IntegerSums& sums) { HWY_DYNAMIC_DISPATCH(StoreSums)(product, sums); };
  if (entry.stream == nullptr || !entry.stream(product, store)) entry.multiply(product);
  if (product.capped != nullptr && !product.capped->is_dense) HWY_DYNAMIC_DISPATCH(MultiplyExcesses)(product);
  if (product.corrections != nullptr) HWY_DYNAMIC_DISPATCH(CorrectRows)(product);
}

void MultiplyIntegers(const IntegerProduct& product, IntegerSumsReceiver receive) {
  const IntegerMicrokernels& entry = *CurrentMicrokernels().integers;
  if (entry.stream != nullptr && product.corrections == nullptr && entry.stream(product, receive)) return;
  MultiplyIntegers(product);
  receive({0, product.rows, product.result, product.result_stride});
}

void MakeUnsigned(const uint8_t* levels, int64_t count, DataType dtype, bool widens, uint8_t* target) {
  HWY_DYNAMIC_DISPATCH(MakeUnsigned)(levels, count, dtype, widens, target);
}

void SumRows(const IntegerProduct& product, int32_t* sums) { HWY_DYNAMIC_DISPATCH(SumRows)(product, sums); }

Correction GroupRow(const PanelFormat& format, const uint8_t* row, DataType dtype, int zero_point, int32_t* groups) {
  return HWY_DYNAMIC_DISPATCH(GroupRow)(format, row, dtype, zero_point, groups);
}

}  // namespace frit::cpu
#endif
