#include "src/provider/overflow/check_overflow.h"

#include <atomic>
#include <bit>
#include <limits>

#include "providers/cpu/kernels/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/elementwise/check_overflow.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Whether a magnitude lies in [first, last]. Floats sort as their bits, so one loop serves both types.
template <class Bits>
bool AnyBetween(const Bits* elements, int64_t count, Bits first, Bits last) {
  const hn::ScalableTag<Bits> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  auto found = hn::MaskFalse(tag);
  for (int64_t i = 0; i < count; i += lanes) {
    const auto bits = count - i >= lanes ? hn::LoadU(tag, elements + i) : hn::LoadN(tag, elements + i, count - i);
    const auto magnitude = hn::And(bits, hn::Set(tag, std::numeric_limits<Bits>::max()));
    found = hn::Or(found, hn::And(hn::Ge(magnitude, hn::Set(tag, first)), hn::Le(magnitude, hn::Set(tag, last))));
  }
  return !hn::AllFalse(tag, found);
}

bool AnyOverflows(DataType dtype, const void* data, int64_t begin, int64_t end) {
  constexpr int16_t kHalfInfinity = 0x7c00;
  constexpr auto kRoundsToInfinity = std::bit_cast<int32_t>(65520.0F);
  constexpr auto kLargestFloat = std::bit_cast<int32_t>(std::numeric_limits<float>::max());
  return dtype == kFloat32
             ? AnyBetween(static_cast<const int32_t*>(data) + begin, end - begin, kRoundsToInfinity, kLargestFloat)
             : AnyBetween(static_cast<const int16_t*>(data) + begin, end - begin, kHalfInfinity, kHalfInfinity);
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(AnyOverflows);

StatusOr<Step> PrepareCheckOverflow(PrepareContext& context) {
  return [dtype = context.input(0).dtype, count = context.input(0).count(),
          &value = context.attributes().GetString("value")](const RunContext& run) {
    std::atomic<bool> found = false;
    run.pool().ForRanges(count, sizeof(float), [&](int64_t begin, int64_t end, int /*worker*/) {
      if (HWY_DYNAMIC_DISPATCH(AnyOverflows)(dtype, run.input(0), begin, end)) found = true;
    });
    return found ? Overflow(value) : OkStatus();
  };
}

}  // namespace

void AddCheckOverflow(KernelTable& table) { table.Add("frit.CheckOverflow", kAllTypes, PrepareCheckOverflow); }

}  // namespace frit::cpu
#endif
