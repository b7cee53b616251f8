#include "providers/cpu/quantized/byte_rows.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/byte_rows.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

HWY_INLINE void QuantizeGroup(const float* x, int64_t size, ByteGroup& group) {
  constexpr float kHighestLevel = 127;
  const hn::FixedTag<float, 4> floats;
  const hn::RebindToSigned<decltype(floats)> words;
  const hn::Rebind<int8_t, decltype(floats)> bytes;
  auto largest = hn::Zero(floats);
  auto poison = hn::Zero(floats);  // NaN unless every element is finite.
  for (int64_t i = 0; i < size; i += 4) {
    const auto values = hn::LoadU(floats, x + i);
    largest = hn::Max(largest, hn::Abs(values));
    poison = hn::Add(poison, hn::Sub(values, values));
  }
  group.scale = hn::ReduceMax(floats, largest) / kHighestLevel + hn::ReduceSum(floats, poison);
  const auto factor = hn::Set(floats, std::isnormal(group.scale) ? 1 / group.scale : 0);
  auto sum = hn::Zero(words);
  for (int64_t i = 0; i < size; i += ByteGroup::kLevelsPerWord) {
    const auto low = hn::NearestInt(hn::Mul(hn::LoadU(floats, x + i), factor));
    const auto high = hn::NearestInt(hn::Mul(hn::LoadU(floats, x + i + 4), factor));
    hn::StoreU(hn::DemoteTo(bytes, hn::ConcatEven(words, high, low)), bytes, group.levels + i);
    hn::StoreU(hn::DemoteTo(bytes, hn::ConcatOdd(words, high, low)), bytes, group.levels + i + 4);
    sum = hn::Add(sum, hn::Add(low, high));
  }
  group.level_sum = static_cast<float>(hn::ReduceSum(words, sum));
}

void QuantizeRow(const float* x, int64_t depth, const ops::BlockFormat& format, ByteGroup* groups) {
  const int64_t size = ByteGroup::Size(format);
  for (int64_t k = 0, end = format.blocks(depth) * format.block_size; k < end; k += size, ++groups) {
    if (k + size <= depth) {
      QuantizeGroup(x + k, size, *groups);
      continue;
    }
    float padded[ByteGroup::kMaxSize] = {};
    std::copy(x + std::min(k, depth), x + depth, padded);
    QuantizeGroup(padded, size, *groups);
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(QuantizeRow);

void QuantizeRow(const float* x, int64_t depth, const ops::BlockFormat& format, ByteGroup* groups) {
  HWY_DYNAMIC_DISPATCH(QuantizeRow)(x, depth, format, groups);
}

}  // namespace frit::cpu
#endif
