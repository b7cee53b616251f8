#include "providers/cpu/quantized/integer_panels.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "providers/cpu/microkernels/integer.h"
#include "providers/cpu/microkernels/table.h"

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
  const int64_t groups = format.groups(), segment_groups = format.segment_groups();
  for (int64_t group = 0; group < groups; ++group, levels += 4 * kIntegerPanelColumns) {
    if ((group & (format.run - 1)) == 0) room = for_run;
    Levels rest = hn::LoadU(tag, levels);
    const Levels kept = room.Take(rest);
    if (spills != nullptr) hn::StoreU(kept, tag, levels);
    for (rest = hn::Sub(rest, kept); !hn::AllTrue(tag, hn::Eq(rest, hn::Zero(tag))); end += kSpillBytes) {
      const Levels spill = Room(for_spill).Take(rest);
      rest = hn::Sub(rest, spill);
      if (spills == nullptr) continue;
      hn::StoreU(spill, tag, spills + end);
      const SpillPlace place = {static_cast<int32_t>(group / segment_groups),
                                static_cast<int32_t>(group % segment_groups * 4)};
      std::memcpy(spills + end + sizeof(Levels), &place, sizeof(place));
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

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(SpillPanels);

// The time that a level takes in a panel, where one in a spill takes 1. Measured on Zen 3.
struct Candidate {
  int64_t run;
  bool caps_left;
  double cost;
};
constexpr Candidate kCandidates[] = {
    {4, false, 0.75}, {4, true, 0.8}, {2, false, 0.84}, {2, true, 0.89}, {1, false, 1}};
constexpr double kWordsCost = 1.35;
// Capping a level takes as long as multiplying it by this many columns.
constexpr double kCappingColumns = 8;
constexpr int64_t kSampledPanels = 4;

// The fastest of kCandidates, or words.
StatusOr<PanelFormat> ChooseFormat(const LevelMatrices& matrices, const uint8_t* source, bool may_cap) {
  const int64_t count = matrices.count * matrices.panels();
  const int64_t sampled = std::min(count, kSampledPanels);
  const auto columns = static_cast<double>(matrices.count * matrices.columns * sampled) / static_cast<double>(count);
  const auto levels = [&](const PanelFormat& format) {
    return columns * static_cast<double>(format.groups() * format.group_size());
  };
  const PanelFormat plain = PlainFormat(matrices.depth(), matrices.segments);
  PanelFormat best = plain, packed = plain;
  double least_cost = kWordsCost * levels(plain);
  Tensor sample;
  for (const Candidate& candidate : kCandidates) {
    PanelFormat format = {Dot::kSmallBytes, plain.depth, candidate.run, candidate.caps_left, plain.segments};
    if (format.caps_left) format.depth *= std::exchange(format.segments, 1);
    const double capping = format.caps_left ? kCappingColumns / static_cast<double>(matrices.columns) : 0;
    double cost = (candidate.cost + capping) * levels(format);
    if (cost >= least_cost || (format.caps_left && !may_cap)) continue;
    // Without padding between segments, their number makes no difference to a panel.
    const auto is_unpadded = [](const PanelFormat& f) { return f.segments == 1 || f.segment_bytes() == f.depth; };
    if (!sample.defined() || packed.groups() != format.groups() || is_unpadded(packed) != is_unpadded(format)) {
      FRIT_ASSIGN(sample, Tensor::Allocate(kInt8, {sampled, format.bytes()}));
      PackPanels(matrices, packed = format, source, 0, sampled, sample.mutable_data<int8_t>());
    }
    cost +=
        static_cast<double>(HWY_DYNAMIC_DISPATCH(SpillPanels)(format, sampled, sample.mutable_data<int8_t>(), nullptr));
    if (cost < least_cost) best = format, least_cost = cost;
  }
  return best;
}

// The part of a column's zero point that its levels have room to lose. Small levels spill less, and a column that loses
// all of it needs no correction.
int32_t Centre(const LevelMatrices& matrices, const uint8_t* column, int32_t zero_point) {
  if (zero_point == 0) return 0;
  const uint8_t flip = UnsignedLevel(0, matrices.dtype);
  uint8_t lowest = UINT8_MAX, highest = 0;
  for (int64_t tap = 0; tap < matrices.taps; ++tap) {
    for (int64_t channel = 0; channel < matrices.channels; ++channel) {
      const uint8_t level = column[tap * matrices.tap_stride + channel * matrices.channel_stride] ^ flip;
      lowest = std::min(lowest, level);
      highest = std::max(highest, level);
    }
  }
  return std::clamp<int32_t>(zero_point, highest - UINT8_MAX, lowest);
}

// `tail` comes with the columns' whole zero points.
template <int kGroupSize>
void PackPanel(const LevelMatrices& matrices, const PanelFormat& format, const uint8_t* source, int64_t width,
               int8_t* panel, PanelTail& tail) {
  constexpr int64_t kGroupBytes = kGroupSize * kIntegerPanelColumns;
  const int64_t column_stride = matrices.column_stride;
  // What turns a byte into its centred SignedLevel.
  std::array<uint8_t, kIntegerPanelColumns> offsets{};
  for (int64_t c = 0; c < width; ++c) {
    const int32_t centre = Centre(matrices, source + c * column_stride, tail.zero_points[c]);
    tail.zero_points[c] -= centre;
    offsets[c] = static_cast<uint8_t>(SignedLevel(0, matrices.dtype) - centre);
  }
  std::array<uint32_t, kIntegerPanelColumns> sums{};
  int64_t tap = 0, channel = 0;
  for (int64_t segment = 0; segment < format.segments; ++segment) {
    int8_t* groups = panel + segment * format.segment_groups() * format.group_size() * kIntegerPanelColumns;
    for (int64_t left = format.depth; left > 0; left -= kGroupSize, groups += kGroupBytes) {
      const int64_t count = std::min<int64_t>(kGroupSize, left);
      std::array<const uint8_t*, kGroupSize> rows{};
      for (int64_t i = 0; i < count; ++i) {
        rows[i] = source + tap * matrices.tap_stride + channel * matrices.channel_stride;
        if (++channel == matrices.channels) channel = 0, ++tap;
      }
      for (int64_t c = 0; c < width; ++c) {
        uint32_t sum = sums[c];
        const uint8_t offset = offsets[c];
#pragma GCC unroll 8
        for (int64_t i = 0; i < kGroupSize; ++i) {
          if (i < count) sum += groups[kGroupSize * c + i] = static_cast<int8_t>(rows[i][c * column_stride] + offset);
        }
        sums[c] = sum;
      }
    }
  }
  std::ranges::copy(sums, tail.sums.begin());
}

}  // namespace

PanelFormat PlainFormat(int64_t depth, int64_t segments) {
  Dot dot = CurrentMicrokernels().integers->dot;
  if (dot == Dot::kSmallBytes) dot = Dot::kWords;
  if (dot == Dot::kMatrixBytes && depth <= kMatrixUnitStep) dot = Dot::kBytes;
  if (dot == Dot::kMatrixBytes) segments = 1;
  return {.dot = dot, .depth = depth / segments, .segments = segments};
}

void PackPanels(const LevelMatrices& matrices, const PanelFormat& format, const uint8_t* source, int64_t first,
                int64_t last, int8_t* panels) {
  for (int64_t index = first; index < last; ++index) {
    int8_t* panel = panels + index * format.bytes();
    std::fill_n(panel, format.bytes(), 0);
    if (matrices.depth() == 0) continue;
    const int64_t matrix = index / matrices.panels(), column = index % matrices.panels() * kIntegerPanelColumns;
    const int64_t width = std::min(kIntegerPanelColumns, matrices.columns - column);
    auto& tail = *reinterpret_cast<PanelTail*>(panel + format.level_bytes());
    if (!matrices.zero_points.empty()) {
      std::copy_n(&matrices.zero_points[matrix * matrices.columns + column], width, tail.zero_points.begin());
    }
    const uint8_t* levels = source + matrix * matrices.depth() * matrices.columns + column * matrices.column_stride;
    const auto pack = format.dot == Dot::kWords       ? PackPanel<2>
                      : format.dot == Dot::kLongBytes ? PackPanel<8>
                                                      : PackPanel<4>;
    pack(matrices, format, levels, width, panel, tail);
  }
}

StatusOr<Tensor> PackedLevels::Pack(const LevelMatrices& matrices, const uint8_t* source, bool may_cap) {
  const bool may_spill = CurrentMicrokernels().integers->dot == Dot::kSmallBytes;
  FRIT_ASSIGN(const PanelFormat format,
              may_spill ? ChooseFormat(matrices, source, may_cap) : PlainFormat(matrices.depth(), matrices.segments));
  const int64_t count = matrices.count * matrices.panels(), panel_bytes = count * format.bytes();
  const int64_t spills = static_cast<int64_t>(sizeof(Header)) + panel_bytes;
  FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kInt8, {spills}));
  std::fill_n(packed.mutable_data<int8_t>(), sizeof(Header), 0);
  int8_t* panels = packed.mutable_data<int8_t>() + sizeof(Header);
  PackPanels(matrices, format, source, 0, count, panels);
  Header& header = *packed.mutable_data<Header>();
  header.format = format;
  header.panel_bytes = panel_bytes;
  for (int64_t index = 0; index < count; ++index) {
    const IntegerPanel panel = {format, panels + index * format.bytes()};
    header.has_zero_points |= panel.has_zero_points();
  }
  if (format.dot != Dot::kSmallBytes) return packed;
  const int64_t spill_bytes = HWY_DYNAMIC_DISPATCH(SpillPanels)(format, count, panels, nullptr);
  if (spill_bytes == 0) return packed;
  FRIT_ASSIGN(Tensor spilled, Tensor::Allocate(kInt8, {spills + spill_bytes}));
  auto* target = spilled.mutable_data<int8_t>();
  std::copy_n(packed.data<int8_t>(), spills, target);
  HWY_DYNAMIC_DISPATCH(SpillPanels)(format, count, target + sizeof(Header), target + spills);
  return spilled;
}

StatusOr<PackedLevels> PackedLevels::Of(const LevelMatrices& matrices, const uint8_t* source, bool may_cap) {
  FRIT_ASSIGN(Tensor packed, Pack(matrices, source, may_cap));
  return PackedLevels(std::move(packed));
}

StatusOr<PackedLevels> PackedLevels::Of(WeightStore& store, const LevelMatrices& matrices, const Tensor& source,
                                        const Tensor* zero_points, bool may_cap) {
  const Shape layout = {matrices.count,         matrices.taps,       matrices.channels,
                        matrices.columns,       matrices.tap_stride, matrices.channel_stride,
                        matrices.column_stride, matrices.segments,   matrices.zero_points.empty() ? 0 : 1,
                        may_cap ? 1 : 0};
  std::vector<const Tensor*> sources = {&source};
  if (zero_points != nullptr) sources.push_back(zero_points);
  const std::string format = StrCat("integer panels for ", CurrentMicrokernels().name, " ", ToString(layout));
  FRIT_ASSIGN(Tensor packed,
              store.Pack(sources, format, [&] { return Pack(matrices, source.data<uint8_t>(), may_cap); }));
  return PackedLevels(std::move(packed));
}

}  // namespace frit::cpu
#endif
