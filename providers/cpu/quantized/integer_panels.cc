#include "providers/cpu/quantized/integer_panels.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/integer_panels.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/small_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using PairTag = hn::ScalableTag<int16_t>;
using LevelTag = hn::ScalableTag<int8_t>;
using Levels = hn::Vec<LevelTag>;

// What the levels that meet in each 16-bit sum may still add up to, on either side.
class Room {
 public:
  explicit Room(int16_t highest_left)
      : above_(hn::Set(PairTag(), static_cast<int16_t>(INT16_MAX / highest_left))), below_(hn::Neg(above_)) {}

  // As much of the levels as there is room for.
  Levels Take(Levels levels) {
    const auto pairs = hn::BitCast(PairTag(), levels);
    const auto even = TakeOne(hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)));
    const auto odd = TakeOne(hn::ShiftRight<8>(pairs));
    return hn::BitCast(LevelTag(), hn::Or(hn::And(even, hn::Set(PairTag(), 0xFF)), hn::ShiftLeft<8>(odd)));
  }

 private:
  hn::Vec<PairTag> TakeOne(hn::Vec<PairTag> levels) {
    const auto taken = hn::Clamp(levels, below_, above_);
    above_ = hn::Sub(above_, hn::Max(taken, hn::Zero(PairTag())));
    below_ = hn::Sub(below_, hn::Min(taken, hn::Zero(PairTag())));
    return taken;
  }

  hn::Vec<PairTag> above_, below_;
};

// Moves what could saturate from one vector of columns to `spills`, from byte `end` on, and returns the new end.
// Without `spills` it only measures.
[[maybe_unused]] int64_t SpillVector(const PanelFormat& format, int8_t* levels, int8_t* spills, int64_t end) {
  const LevelTag tag;
  const Room for_run(format.caps_left ? kLeftCap : UINT8_MAX), for_spill(UINT8_MAX);
  Room room = for_run;
  for (int32_t group = 0; group < format.groups(); ++group, levels += 4 * kIntegerPanelColumns) {
    if ((group & (format.run - 1)) == 0) room = for_run;
    Levels rest = hn::LoadU(tag, levels);
    const Levels kept = room.Take(rest);
    if (spills != nullptr) hn::StoreU(kept, tag, levels);
    for (rest = hn::Sub(rest, kept); !hn::AllTrue(tag, hn::Eq(rest, hn::Zero(tag))); end += kSpillBytes) {
      const Levels spill = Room(for_spill).Take(rest);
      rest = hn::Sub(rest, spill);
      if (spills == nullptr) continue;
      hn::StoreU(spill, tag, spills + end);
      std::memcpy(spills + end + sizeof(Levels), &group, sizeof(group));
    }
  }
  return end;
}

// The same for whole panels.
int64_t SpillPanels(const PanelFormat& format, int64_t count, int8_t* panels, int8_t* spills) {
  int64_t end = 0;
  if constexpr (kHasSmallByteDot) {
    for (; count > 0; --count, panels += format.bytes()) {
      int64_t* bound = reinterpret_cast<PanelTail*>(panels + format.level_bytes())->spill_bounds.data();
      *bound = end;
      for (int64_t column = 0; column < kIntegerPanelColumns; column += kLanes) {
        *++bound = end = SpillVector(format, panels + 4 * column, spills, end);
      }
    }
  }
  return end;
}

bool NeedsSmallBytes() { return kHasSmallByteDot && !HasByteDot(); }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(SpillPanels);
HWY_EXPORT(NeedsSmallBytes);
HWY_EXPORT(HasByteDot);
HWY_EXPORT(HasMatrixUnit);

// The time that a level takes in a panel, where one in a spill takes 1. Measured on Zen 3.
struct Candidate {
  int64_t run;
  bool caps_left;
  double cost;
};
constexpr Candidate kCandidates[] = {
    {4, false, 0.75}, {4, true, 0.83}, {2, false, 0.84}, {2, true, 0.92}, {1, false, 1}};
constexpr double kWordsCost = 1.28;
constexpr int64_t kSampledPanels = 4;

// The fastest format for panels that are packed for Dot::kSmallBytes and not yet spilled.
PanelFormat ChooseFormat(const LevelMatrices& matrices, int8_t* panels, bool may_cap) {
  const int64_t count = matrices.count * matrices.panels();
  const int64_t sampled = std::min(count, kSampledPanels);
  const auto columns = static_cast<double>(matrices.count * matrices.columns * sampled) / static_cast<double>(count);
  PanelFormat best = {Dot::kWords, matrices.depth()};
  double least_cost = kWordsCost * columns * static_cast<double>(best.depth);
  for (const Candidate& candidate : kCandidates) {
    const PanelFormat format = {Dot::kSmallBytes, best.depth, candidate.run, candidate.caps_left};
    double cost = candidate.cost * columns * static_cast<double>(format.groups() * format.group_size());
    if (cost >= least_cost || (format.caps_left && !may_cap)) continue;
    cost += static_cast<double>(HWY_DYNAMIC_DISPATCH(SpillPanels)(format, sampled, panels, nullptr));
    if (cost < least_cost) best = format, least_cost = cost;
  }
  return best;
}

template <int kGroupSize>
void PackPanel(const LevelMatrices& matrices, const uint8_t* source, int64_t width, int8_t* panel, PanelTail& tail) {
  const uint8_t flip = matrices.dtype == kInt8 ? 0 : 0x80;
  const int64_t column_stride = matrices.column_stride;
  std::array<uint32_t, kIntegerPanelColumns> sums{};
  int64_t tap = 0, channel = 0;
  for (int64_t left = matrices.depth(); left > 0; left -= kGroupSize, panel += kGroupSize * kIntegerPanelColumns) {
    const int64_t count = std::min<int64_t>(kGroupSize, left);
    std::array<const uint8_t*, kGroupSize> rows{};
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = source + tap * matrices.tap_stride + channel * matrices.channel_stride;
      if (++channel == matrices.channels) channel = 0, ++tap;
    }
    for (int64_t c = 0; c < width; ++c) {
      uint32_t sum = sums[c];
#pragma GCC unroll 4
      for (int64_t i = 0; i < kGroupSize; ++i) {
        if (i < count) sum += panel[kGroupSize * c + i] = static_cast<int8_t>(rows[i][c * column_stride] ^ flip);
      }
      sums[c] = sum;
    }
  }
  std::ranges::copy(sums, tail.sums.begin());
}

}  // namespace

PanelFormat PlainFormat(int64_t depth) {
  if (depth > kMatrixUnitStep && HWY_DYNAMIC_DISPATCH(HasMatrixUnit)()) return {Dot::kMatrixBytes, depth};
  return {HWY_DYNAMIC_DISPATCH(HasByteDot)() ? Dot::kBytes : Dot::kWords, depth};
}

void PackPanels(const LevelMatrices& matrices, const PanelFormat& format, const uint8_t* source, int64_t first,
                int64_t last, int8_t* panels) {
  for (int64_t index = first; index < last; ++index) {
    int8_t* panel = panels + index * format.bytes();
    std::fill_n(panel, format.bytes(), 0);
    if (matrices.depth() == 0) continue;
    const int64_t column = index % matrices.panels() * kIntegerPanelColumns;
    const uint8_t* matrix = source + index / matrices.panels() * matrices.depth() * matrices.columns;
    (format.group_size() == 4 ? PackPanel<4>
                              : PackPanel<2>)(matrices, matrix + column * matrices.column_stride,
                                              std::min(kIntegerPanelColumns, matrices.columns - column), panel,
                                              *reinterpret_cast<PanelTail*>(panel + format.level_bytes()));
  }
}

StatusOr<PackedLevels> PackedLevels::WithoutSpills(const LevelMatrices& matrices, const PanelFormat& format,
                                                   const uint8_t* source) {
  PackedLevels packed;
  packed.format_ = format;
  FRIT_ASSIGN(packed.panels_, Tensor::Allocate(kInt8, {matrices.count * matrices.panels(), format.bytes()}));
  PackPanels(matrices, format, source, 0, packed.panels_.shape()[0], packed.panels_.mutable_data<int8_t>());
  return packed;
}

StatusOr<PackedLevels> PackedLevels::Of(const LevelMatrices& matrices, const uint8_t* source, bool may_cap) {
  const int64_t depth = matrices.depth();
  if (!HWY_DYNAMIC_DISPATCH(NeedsSmallBytes)()) return WithoutSpills(matrices, PlainFormat(depth), source);
  FRIT_ASSIGN(PackedLevels packed, WithoutSpills(matrices, {Dot::kSmallBytes, depth}, source));
  auto* panels = packed.panels_.mutable_data<int8_t>();
  packed.format_ = ChooseFormat(matrices, panels, may_cap);
  if (packed.format_.dot == Dot::kWords) return WithoutSpills(matrices, packed.format_, source);
  const auto spill = [&](int8_t* spills) {
    return HWY_DYNAMIC_DISPATCH(SpillPanels)(packed.format_, packed.panels_.shape()[0], panels, spills);
  };
  if (const int64_t bytes = spill(nullptr); bytes > 0) {
    FRIT_ASSIGN(packed.spills_, Tensor::Allocate(kInt8, {bytes}));
    spill(packed.spills_.mutable_data<int8_t>());
  }
  return packed;
}

}  // namespace frit::cpu
#endif
