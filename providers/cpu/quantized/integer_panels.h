#pragma once

#include <array>
#include <cstdint>

#include "providers/cpu/product/matrix_unit.h"
#include "src/base/tensor.h"

// The right operand of an 8-bit product, in the order in which integer_tile.h reads it.
namespace frit::cpu {

// How each 32-bit lane multiplies a group of neighbours in depth. Every way is exact.
enum class Dot : uint8_t {
  kWords,        // Two levels, widened to 16 bits.
  kBytes,        // Four bytes, by VNNI.
  kMatrixBytes,  // The same, in whole steps of the matrix unit.
  // Four bytes, by the older instruction whose sums of two products saturate at 16 bits. A panel keeps only as much of
  // its levels as no left operand can saturate; the rest are spills, which are multiplied on their own.
  kSmallBytes,
};

inline constexpr int64_t kIntegerPanelColumns = 32;
inline constexpr int64_t kLongestRun = 4;
inline constexpr uint8_t kLeftCap = 128;

// A panel is int8 [groups, kIntegerPanelColumns, group size], followed by this.
struct alignas(kAlignment) PanelTail {
  std::array<int32_t, kIntegerPanelColumns> sums;  // Of each column, with its spills.
  // Where the spills of each vector of columns begin and end, in bytes. A spill is a vector of levels, and then the
  // number of its group as int32.
  std::array<int64_t, kAlignment / sizeof(int64_t)> spill_bounds;
};

struct PanelFormat {
  int64_t group_size() const { return dot == Dot::kWords ? 2 : 4; }
  int64_t groups() const {
    const int64_t step = dot == Dot::kMatrixBytes ? kMatrixUnitStep : dot == Dot::kSmallBytes ? kLongestRun : 1;
    return RoundUp(CeilDiv(depth, group_size()), step);
  }
  int64_t level_bytes() const { return groups() * kIntegerPanelColumns * group_size(); }
  int64_t bytes() const { return level_bytes() + static_cast<int64_t>(sizeof(PanelTail)); }

  Dot dot;
  int64_t depth;
  // For Dot::kSmallBytes: the groups that are added up in 16 bits. Longer runs are faster, but spill more.
  int64_t run = 1;
  // Whether the left operand goes through CapRows, which leaves the levels twice the room.
  bool caps_left = false;
};

struct IntegerPanel {
  const PanelTail& tail() const { return *reinterpret_cast<const PanelTail*>(levels + format.level_bytes()); }

  PanelFormat format;
  const int8_t* levels;
  const int8_t* spills;
};

// Where the levels of consecutive matrices lie. The depth runs over taps, and within each tap over channels.
struct LevelMatrices {
  int64_t depth() const { return taps * channels; }
  int64_t panels() const { return CeilDiv(columns, kIntegerPanelColumns); }

  DataType dtype;
  int64_t count, taps, channels, columns;
  int64_t tap_stride, channel_stride, column_stride;
};

// A left operand is made unsigned, and a right one signed, by moving its levels and its zero point by 128.
inline int UnsignedLevel(uint8_t byte, DataType dtype) { return dtype == kInt8 ? byte ^ 0x80 : byte; }
inline int SignedLevel(uint8_t byte, DataType dtype) { return UnsignedLevel(byte, dtype) - 128; }

// The fastest format that takes any levels as they are.
PanelFormat PlainFormat(int64_t depth);

// Writes panels [first, last) of all the matrices, without spills.
void PackPanels(const LevelMatrices& matrices, const PanelFormat& format, const uint8_t* source, int64_t first,
                int64_t last, int8_t* panels);

// Weights, in the format that is fastest for their levels.
class PackedLevels {
 public:
  // `may_cap` says that the caller can use CapRows, and expects few left levels above kLeftCap.
  static StatusOr<PackedLevels> Of(const LevelMatrices& matrices, const uint8_t* source, bool may_cap);

  const PanelFormat& format() const { return format_; }
  size_t bytes() const { return panels_.bytes() + (spills_.defined() ? spills_.bytes() : 0); }
  IntegerPanel panel(int64_t index) const {
    return {format_, panels_.data<int8_t>() + index * format_.bytes(), spills_.data<int8_t>()};
  }

 private:
  static StatusOr<PackedLevels> WithoutSpills(const LevelMatrices& matrices, const PanelFormat& format,
                                              const uint8_t* source);

  PanelFormat format_{};
  Tensor panels_, spills_;
};

}  // namespace frit::cpu
