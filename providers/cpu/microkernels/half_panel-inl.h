// Packs panels of float16 or bfloat16 that are widened as they are read.

#if defined(FRIT_MICROKERNELS_HALF_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_HALF_PANEL_INL_H
#undef FRIT_MICROKERNELS_HALF_PANEL_INL_H
#else
#define FRIT_MICROKERNELS_HALF_PANEL_INL_H
#endif

#include <cstring>
#include <type_traits>

#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::tiles {

template <class Half>
using HalfTag = hn::Rebind<Half, FloatTag>;

template <class Half>
HWY_INLINE Floats Widen(hn::Vec<HalfTag<Half>> halves) {
  const Floats floats = hn::PromoteTo(kFloats, halves);
  constexpr bool kIsEmulated = HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_WASM || HWY_TARGET == HWY_EMU128;
  if constexpr (!kIsEmulated || !std::is_same_v<Half, hwy::float16_t>) return floats;
  // Highway's emulation takes the exponent of infinity and NaN for an ordinary one.
  const auto is_special = hn::Ge(hn::Abs(floats), Splat(0x1p16F));
  return hn::Or(floats, hn::IfThenElseZero(is_special, hn::Inf(kFloats)));
}

template <class Half>
bool HoldsExactly(const void* floats, int64_t count) {
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const auto survives = [&](auto stored) HWY_ATTR {
    const Floats back = Widen<Half>(hn::DemoteTo(HalfTag<Half>(), hn::BitCast(kFloats, stored)));
    return hn::AllTrue(bytes, hn::Eq(hn::BitCast(bytes, back), stored));
  };
  const auto* source = static_cast<const uint8_t*>(floats);
  for (; count >= kLanes; count -= kLanes, source += sizeof(Floats)) {
    if (!survives(hn::LoadU(bytes, source))) return false;
  }
  return survives(hn::LoadN(bytes, source, count * sizeof(float)));
}

template <class Half>
void PackHalves(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel) {
  const int64_t columns = std::min(kTileColumns, source.columns - first_column), width = PanelWidth(columns);
  auto* target = reinterpret_cast<Half*>(panel);
  if (source.dtype == kFloat32) {
    constexpr int64_t kRows = 32;
    alignas(kAlignment) float wide[kRows * kTileColumns];
    for (int64_t k = 0; k < depth; k += kRows) {
      const int64_t rows = std::min(kRows, depth - k);
      PackPanel(source, first_row + k, rows, first_column, wide);
      for (int64_t i = 0; i < rows * width; i += kLanes, target += kLanes) {
        hn::StoreU(hn::DemoteTo(HalfTag<Half>(), hn::Load(kFloats, wide + i)), HalfTag<Half>(), target);
      }
    }
    return;
  }
  if (columns < width) std::memset(panel, 0, depth * width * sizeof(Half));
  // Through memcpy, because the source may be unaligned.
  const int64_t stride = source.stride * static_cast<int64_t>(sizeof(Half));
  const auto* data = static_cast<const std::byte*>(source.data);
  for (int64_t k = first_row; k < first_row + depth; ++k, target += width) {
    if (!source.transposed) {
      std::memcpy(static_cast<void*>(target), data + k * stride + first_column * sizeof(Half), columns * sizeof(Half));
      continue;
    }
    for (int64_t c = 0; c < columns; ++c) {
      std::memcpy(static_cast<void*>(target + c), data + (first_column + c) * stride + k * sizeof(Half), sizeof(Half));
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
