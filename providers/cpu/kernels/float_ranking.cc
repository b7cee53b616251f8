#include "providers/cpu/kernels/float_ranking.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/kernels/float_ranking.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

template <bool kLargest>
Contenders ScanFor(const float* x, int64_t first, int64_t extent, float bar) {
  const auto losers = [limit = Splat(bar)](const float* values) HWY_ATTR {
    return kLargest ? hn::Le(hn::LoadU(kFloats, values), limit) : hn::Ge(hn::LoadU(kFloats, values), limit);
  };
  for (; first + kScanBlock <= extent; first += kScanBlock) {
    auto all = losers(x + first);
#pragma GCC unroll 8
    for (int64_t i = kLanes; i < kScanBlock; i += kLanes) all = hn::And(all, losers(x + first + i));
    if (hn::AllTrue(kFloats, all)) continue;
    uint64_t lost = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kScanBlock; i += kLanes) lost |= hn::BitsFromMask(kFloats, losers(x + first + i)) << i;
    return {first, static_cast<uint32_t>(~lost)};
  }
  return {first};
}

Contenders Scan(const float* x, int64_t first, int64_t extent, float bar, bool largest) {
  return largest ? ScanFor<true>(x, first, extent, bar) : ScanFor<false>(x, first, extent, bar);
}

void RankLanes(int32_t* tile, int64_t extent, int64_t k, bool largest, int32_t* best) {
  const hn::ScalableTag<int32_t> tag;
  using Keys = hn::Vec<decltype(tag)>;
  constexpr int64_t kVectors = kLinesAbreast / kLanes;
  // The best value gets the largest key. None gets the lowest integer, which so marks those that are taken.
  constexpr int32_t kTaken = std::numeric_limits<int32_t>::min();
  const Keys highest = hn::Set(tag, std::numeric_limits<int32_t>::max());
  const Keys infinity = hn::BitCast(tag, hn::Inf(kFloats));
  const Keys flip = hn::Set(tag, largest ? 0 : -1);
  for (int64_t i = 0; i < extent * kLinesAbreast; i += kLanes) {
    const Keys bits = hn::LoadU(tag, tile + i);
    const Keys magnitude = hn::And(bits, highest);
    const Keys nan = hn::VecFromMask(tag, hn::Gt(magnitude, infinity));
    const Keys sign = hn::Xor(hn::AndNot(nan, hn::BroadcastSignBit(bits)), flip);
    hn::StoreU(hn::Sub(hn::Xor(hn::And(hn::Or(bits, nan), highest), sign), sign), tag, tile + i);
  }
  for (int64_t rank = 0; rank < k; ++rank, best += kLinesAbreast) {
    Keys keys[kVectors], positions[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      keys[v] = hn::LoadU(tag, tile + v * kLanes);
      positions[v] = hn::Zero(tag);
    }
    Keys position = hn::Zero(tag);
    for (int64_t i = 1; i < extent; ++i) {
      position = hn::Add(position, hn::Set(tag, 1));
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        const Keys next = hn::LoadU(tag, tile + i * kLinesAbreast + v * kLanes);
        positions[v] = hn::IfThenElse(hn::Gt(next, keys[v]), position, positions[v]);
        keys[v] = hn::Max(keys[v], next);
      }
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(positions[v], tag, best + v * kLanes);
    for (int64_t line = 0; rank + 1 < k && line < kLinesAbreast; ++line) {
      tile[best[line] * kLinesAbreast + line] = kTaken;
    }
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(Scan);
HWY_EXPORT(RankLanes);

Contenders FindContenders(const float* x, int64_t first, int64_t extent, float bar, bool largest) {
  return HWY_DYNAMIC_DISPATCH(Scan)(x, first, extent, bar, largest);
}

void RankAbreast(int32_t* tile, int64_t extent, int64_t k, bool largest, int32_t* best) {
  HWY_DYNAMIC_DISPATCH(RankLanes)(tile, extent, k, largest, best);
}

}  // namespace frit::cpu
#endif
