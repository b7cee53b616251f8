#include "providers/cpu/quantized/byte_rows.h"

#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/byte_rows.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

template <int64_t kSize>
HWY_INLINE void QuantizeGroup(const float* x, ByteGroup& group) {
  constexpr float kHighestLevel = 127;
  const hn::CappedTag<float, ByteGroup::kMinSize / 2> floats;
  const hn::RebindToSigned<decltype(floats)> words;
  const hn::Repartition<int16_t, decltype(floats)> halves;
  const hn::Rebind<int8_t, decltype(halves)> bytes;
  constexpr int64_t kStep = hn::MaxLanes(floats);
  // As integers, magnitudes keep their order, and NaN is the largest.
  auto magnitudes = hn::Zero(words);
#pragma GCC unroll 8
  for (int64_t i = 0; i < kSize; i += kStep) {
    magnitudes = hn::Max(magnitudes, hn::BitCast(words, hn::Abs(hn::LoadU(floats, x + i))));
  }
  const auto largest = std::bit_cast<float>(hn::ReduceMax(words, magnitudes));
  const float scale = std::isfinite(largest) ? largest / kHighestLevel : std::numeric_limits<float>::quiet_NaN();
  const auto factor = hn::Set(floats, std::isnormal(scale) ? 1 / scale : 0);
  const auto even_first = hn::Dup128VecFromValues(bytes, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
  auto sum = hn::Zero(words);
#pragma GCC unroll 4
  for (int64_t i = 0; i < kSize; i += 2 * kStep) {
    const auto low = hn::NearestInt(hn::Mul(hn::LoadU(floats, x + i), factor));
    const auto high = hn::NearestInt(hn::Mul(hn::LoadU(floats, x + i + kStep), factor));
    const auto levels = hn::DemoteTo(bytes, hn::OrderedDemote2To(halves, low, high));
    hn::StoreU(hn::TableLookupBytes(levels, even_first), bytes, group.levels + i);
    sum = hn::Add(sum, hn::Add(low, high));
  }
  group.scale = scale;
  group.offset = -ByteGroup::kZeroPoint * static_cast<float>(hn::ReduceSum(words, sum)) * scale;
}

template <int64_t kSize>
void QuantizeGroupsOf(const ByteRows& rows, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float* x = rows.x + row * rows.depth;
    for (int64_t index = begin; index < end; ++index) {
      const float* values = x + std::min(index * kSize, rows.depth);
      float padded[kSize];
      if ((index + 1) * kSize > rows.depth) {
        std::fill(std::copy(values, x + rows.depth, padded), std::end(padded), 0.0F);
        values = padded;
      }
      QuantizeGroup<kSize>(values, rows.groups[index * rows.rows + row]);
    }
  }
}

void QuantizeGroups(const ByteRows& rows, int64_t begin, int64_t end) {
  constexpr int64_t kShort = ByteGroup::kMinSize, kLong = ByteGroup::kMaxSize;
  (rows.group_size == kShort ? QuantizeGroupsOf<kShort> : QuantizeGroupsOf<kLong>)(rows, begin, end);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(QuantizeGroups);

void QuantizeGroups(const ByteRows& rows, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(QuantizeGroups)(rows, begin, end);
}

}  // namespace frit::cpu
#endif
