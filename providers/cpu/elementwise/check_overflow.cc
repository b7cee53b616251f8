#include "src/provider/overflow/check_overflow.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <limits>

#include "providers/cpu/kernels/families.h"

namespace frit::cpu {
namespace {

// Whether a magnitude lies in [kFirst, kLast]. Floats sort as their bits, and a loop without an exit is vectorised.
template <class Bits, Bits kFirst, Bits kLast>
bool AnyBetween(const void* data, int64_t begin, int64_t end) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  Bits found = 0;
  for (int64_t i = begin; i < end; ++i) {
    Bits bits;
    std::memcpy(&bits, static_cast<const Bits*>(data) + i, sizeof(bits));
    bits &= kMagnitude;
    found |= (bits >= kFirst) & (bits <= kLast);
  }
  return found != 0;
}

constexpr int16_t kHalfInfinity = 0x7c00;
constexpr auto kRoundsToInfinity = std::bit_cast<int32_t>(65520.0F);
constexpr auto kLargestFloat = std::bit_cast<int32_t>(std::numeric_limits<float>::max());

StatusOr<Step> PrepareCheckOverflow(PrepareContext& context) {
  const auto overflows = context.input(0).dtype == kFloat32 ? AnyBetween<int32_t, kRoundsToInfinity, kLargestFloat>
                                                            : AnyBetween<int16_t, kHalfInfinity, kHalfInfinity>;
  return [overflows, count = context.input(0).count(),
          &value = context.attributes().GetString("value")](const RunContext& run) {
    std::atomic<bool> found = false;
    run.pool().ForRanges(count, sizeof(float), [&](int64_t begin, int64_t end, int /*worker*/) {
      if (overflows(run.input(0), begin, end)) found = true;
    });
    return found ? Overflow(value) : OkStatus();
  };
}

}  // namespace

void AddCheckOverflow(KernelTable& table) { table.Add("frit.CheckOverflow", kAllTypes, PrepareCheckOverflow); }

}  // namespace frit::cpu
