// The 8-bit products of a processor that has no instruction for a dot product of bytes.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/integer.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/integer_tile-inl.h"
#include "providers/cpu/microkernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using namespace integer_tile;

void Multiply(const IntegerProduct& product) {
  const PanelFormat& format = product.panel.format;
  if (format.dot == Dot::kWords) return MultiplyPanel<Words>(product);
  if constexpr (kHasSmallByteDot) {
    if (format.run == 1) MultiplyPanel<SmallBytes<1>>(product);
    if (format.run == 2) MultiplyPanel<SmallBytes<2>>(product);
    if (format.run == kLongestRun) MultiplyPanel<SmallBytes<kLongestRun>>(product);
  }
}

}  // namespace

const IntegerMicrokernels* PortableIntegers() {
  static constexpr IntegerMicrokernels kEntry = {kHasSmallByteDot ? Dot::kSmallBytes : Dot::kWords, Multiply};
  return &kEntry;
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && defined(__x86_64__)
namespace frit::cpu {

bool StreamMatrixBytes(const IntegerProduct& product, IntegerSumsReceiver receive) {
  // Vectors are as fast on so few.
  constexpr int64_t kFewRows = 4;
  const PanelFormat& format = product.panel.format;
  if (format.dot != Dot::kMatrixBytes || product.rows <= kFewRows || !CanUseMatrixUnit()) return false;
  MultiplyOnMatrixUnit({.kind = GroupProduct::Groups::kBytes,
                        .rows = product.rows,
                        .groups = format.groups(),
                        .columns = product.columns,
                        .left = product.left,
                        .left_stride = format.groups(),
                        .panel = product.panel.levels,
                        .panel_stride = kIntegerPanelColumns,
                        .prefetch = product.panel.levels + format.bytes(),
                        .prefetch_bytes = product.is_cached ? 0 : format.bytes()},
                       [&](int64_t first_row, int64_t rows, const void* sums) {
                         receive({first_row, rows, static_cast<const int32_t*>(sums), kMatrixUnitColumns});
                       });
  return true;
}

}  // namespace frit::cpu
#endif
