// Reads the scales and zero points of a BlockPanel.

#if defined(FRIT_QUANTIZED_BLOCK_MATRIX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_QUANTIZED_BLOCK_MATRIX_INL_H
#undef FRIT_QUANTIZED_BLOCK_MATRIX_INL_H
#else
#define FRIT_QUANTIZED_BLOCK_MATRIX_INL_H
#endif

#include "providers/cpu/microkernels/half_panel-inl.h"
#include "providers/cpu/quantized/block_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

template <class Half>
HWY_INLINE Floats LoadHalves(const std::byte* halves, int64_t column) {
  return tiles::Widen<Half>(hn::LoadU(tiles::HalfTag<Half>(), reinterpret_cast<const Half*>(halves) + column));
}

HWY_INLINE Floats LoadParameters(DataType type, const std::byte* parameters, int64_t column) {
  if (type == kBFloat16) return LoadHalves<hwy::bfloat16_t>(parameters, column);
  if (type == kFloat16) return LoadHalves<hwy::float16_t>(parameters, column);
  return hn::LoadU(kFloats, reinterpret_cast<const float*>(parameters) + column);
}

HWY_INLINE Floats LoadScales(const BlockPanel& panel, int64_t block, int64_t column) {
  return LoadParameters(panel.parameter_type, panel.scales(block), column);
}

HWY_INLINE Floats LoadZeroPoints(const BlockPanel& panel, int64_t block, int64_t column) {
  return panel.has_zero_points() ? LoadParameters(panel.parameter_type, panel.zero_points(block), column)
                                 : Splat(static_cast<float>(panel.format.default_zero_point()));
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
