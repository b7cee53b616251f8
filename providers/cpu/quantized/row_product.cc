#include "providers/cpu/quantized/row_product.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/row_product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/small_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32_t> kWords;
constexpr hn::ScalableTag<int16_t> kPairs;
constexpr hn::ScalableTag<int8_t> kSigned;
constexpr hn::ScalableTag<uint8_t> kUnsigned;
using Words = hn::Vec<hn::ScalableTag<int32_t>>;

bool HasSmallByteDot() { return kHasSmallByteDot; }

SplitRow Split(const uint8_t* levels, int64_t depth, int zero_point, int32_t* buffer) {
  const int64_t room = SplitRow::Words(depth) / 3, count = CeilDiv(depth, 4);
  int32_t *excesses = buffer + room, *excess_groups = excesses + room;
  const auto middle = hn::Set(kUnsigned, 128);
  Words total = hn::Zero(kWords);
  int64_t excess_count = 0;
  for (int32_t group = 0; group < count; group += kLanes) {
    const int64_t first = int64_t{4} * group;
    const auto x = hn::BitCast(kSigned, hn::Xor(hn::LoadNOr(middle, kUnsigned, levels + first, depth - first), middle));
    const auto pairs = hn::SatWidenMulPairwiseAdd(kPairs, hn::Set(kUnsigned, 1), x);
    total = hn::Add(total, hn::WidenMulPairwiseAdd(kWords, pairs, hn::Set(kPairs, 1)));
    const auto beyond = hn::VecFromMask(kPairs, hn::Gt(hn::Abs(pairs), hn::Set(kPairs, 128)));
    const auto is_cut = hn::Ne(hn::BitCast(kWords, beyond), hn::Zero(kWords));
    const auto kept = hn::Clamp(x, hn::Set(kSigned, -64), hn::Set(kSigned, 64));
    hn::StoreU(hn::IfThenElse(is_cut, hn::BitCast(kWords, kept), hn::BitCast(kWords, x)), kWords, buffer + group);
    hn::CompressStore(hn::BitCast(kWords, hn::Sub(x, kept)), is_cut, kWords, excesses + excess_count);
    excess_count += hn::CompressStore(hn::Iota(kWords, group), is_cut, kWords, excess_groups + excess_count);
  }
  const int32_t centre = 128 - zero_point;
  const auto sum = static_cast<int32_t>(hn::ReduceSum(kWords, total) + centre * depth);
  return {buffer, excesses, excess_groups, count, excess_count, centre, sum};
}

HWY_FLATTEN void MultiplyRow(const SplitRow& row, const uint8_t* panel, const int32_t* zero_points, int32_t* result) {
  constexpr int64_t kVectors = std::min<int64_t>(RowPanels::kColumns / kLanes, 8),
                    kGroupBytes = 4 * RowPanels::kColumns;
  for (int64_t column = 0; column < RowPanels::kColumns; column += kVectors * kLanes) {
    const uint8_t* first = panel + 4 * column;
    const auto* column_sums = reinterpret_cast<const int32_t*>(first + row.group_count * kGroupBytes);
    Words sums[kVectors];
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) {
      const Words unsigned_zeros = hn::Add(hn::LoadU(kWords, zero_points + column + v * kLanes), hn::Set(kWords, 128));
      sums[v] = hn::Sub(hn::Mul(hn::Set(kWords, row.centre), hn::LoadU(kWords, column_sums + v * kLanes)),
                        hn::Mul(hn::Set(kWords, row.sum), unsigned_zeros));
    }
    const auto add = [&](int32_t group, const uint8_t* weights) HWY_ATTR {
      const auto factor = hn::BitCast(kSigned, hn::Set(kWords, group));
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors; ++v) {
        const auto pairs = hn::SatWidenMulPairwiseAdd(kPairs, hn::LoadU(kUnsigned, weights + 4 * v * kLanes), factor);
        sums[v] = hn::Add(sums[v], hn::WidenMulPairwiseAdd(kWords, pairs, hn::Set(kPairs, 1)));
      }
    };
    for (int64_t i = 0; i < row.group_count; ++i) add(row.groups[i], first + i * kGroupBytes);
    for (int64_t i = 0; i < row.excess_count; ++i) add(row.excesses[i], first + row.excess_groups[i] * kGroupBytes);
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(sums[v], kWords, result + column + v * kLanes);
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(HasSmallByteDot);
HWY_EXPORT(Split);
HWY_EXPORT(MultiplyRow);

bool PrefersRowProduct() { return HWY_DYNAMIC_DISPATCH(HasSmallByteDot)() && PlainFormat(1).dot == Dot::kWords; }

void RowPanels::Pack(DataType dtype, const uint8_t* source, int64_t matrices, uint8_t* panels) const {
  std::fill_n(panels, matrices * matrix_bytes(), 0);
  for (int64_t matrix = 0; matrix < matrices; ++matrix, source += depth * columns) {
    for (int64_t first = 0; first < columns; first += kColumns, panels += panel_bytes()) {
      auto* sums = reinterpret_cast<uint32_t*>(panels + groups() * 4 * kColumns);
      const int64_t width = std::min(kColumns, columns - first);
      for (int64_t k = 0; k < depth; ++k) {
        const uint8_t* row = source + k * columns + first;
        uint8_t* target = panels + k / 4 * 4 * kColumns + k % 4;
        for (int64_t c = 0; c < width; ++c) sums[c] += target[4 * c] = UnsignedLevel(row[c], dtype);
      }
    }
  }
}

SplitRow SplitRow::Of(const uint8_t* levels, int64_t depth, int zero_point, int32_t* buffer) {
  return HWY_DYNAMIC_DISPATCH(Split)(levels, depth, zero_point, buffer);
}

void MultiplyRow(const SplitRow& row, const uint8_t* panel, const int32_t* zero_points, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(MultiplyRow)(row, panel, zero_points, sums);
}

}  // namespace frit::cpu
#endif
