#pragma once

#include <array>
#include <cstdint>

#include "providers/cpu/product/matrix_unit.h"
#include "src/base/tensor.h"
#include "src/provider/weight_store.h"

// The right operand of an 8-bit product, in the order in which integer_tile.h reads it.
namespace frit::cpu {

// How each 32-bit lane multiplies a group of neighbours in depth. Every way is exact.
enum class Dot : uint8_t {
  kWords,        // Two levels, widened to 16 bits.
  kBytes,        // Four bytes, by VNNI or Arm's dot product.
  kLongBytes,    // Eight, by Arm's i8mm. In a panel, a column's groups lie side by side in pairs.
  kMatrixBytes,  // Four, in whole steps of the matrix unit.
  // Four bytes, by the older instruction whose sums of two products saturate at 16 bits. A panel keeps only as much of
  // its levels as no left operand can saturate; the rest are spills, which are multiplied on their own.
  kSmallBytes,
};

inline constexpr int64_t kIntegerPanelColumns = 32;
inline constexpr int64_t kLongestRun = 4;
inline constexpr uint8_t kLeftCap = 128;

// A spill is a vector of levels, and then this: where its group lies in a row of the left operand.
struct SpillPlace {
  int32_t segment, byte;
};

// A panel is int8 [groups, kIntegerPanelColumns, group size], followed by this.
struct alignas(kAlignment) PanelTail {
  std::array<int32_t, kIntegerPanelColumns> sums;  // Of each column, with its spills.
  // What is left of LevelMatrices::zero_points. Nothing is, of a column whose centred levels fit int8.
  std::array<int32_t, kIntegerPanelColumns> zero_points;
  // Where the spills of each vector of columns begin and end, in bytes.
  std::array<int64_t, kAlignment / sizeof(int64_t)> spill_bounds;
};

// A row of the left operand is a few segments, such as the rows of a convolution's window. Each is padded to whole
// steps of the tile with zeros in the panel, so that the tile may read on into whatever follows the segment.
struct PanelFormat {
  int64_t group_size() const { return dot == Dot::kWords ? 2 : 4; }
  int64_t segment_groups() const {
    const int64_t step = dot == Dot::kMatrixBytes ? kMatrixUnitStep : dot == Dot::kLongBytes ? 2 : run;
    return ((dot == Dot::kWords ? (depth + 1) / 2 : (depth + 3) / 4) + step - 1) & -step;
  }
  int64_t segment_bytes() const { return 4 * segment_groups(); }  // In the left operand.
  int64_t groups() const { return segments * segment_groups(); }
  int64_t level_bytes() const { return groups() * kIntegerPanelColumns * group_size(); }
  int64_t bytes() const { return level_bytes() + static_cast<int64_t>(sizeof(PanelTail)); }
  // Whether the left operand must be a plain matrix, of one segment.
  bool needs_dense_rows() const { return dot == Dot::kMatrixBytes || caps_left; }

  Dot dot;
  int64_t depth;  // Of a segment.
  // For Dot::kSmallBytes: the groups that are added up in 16 bits. Longer runs are faster, but spill more.
  int64_t run = 1;
  // Whether the left operand goes through CapRows, which leaves the levels twice the room.
  bool caps_left = false;
  int64_t segments = 1;
};

struct IntegerPanel {
  const PanelTail& tail() const { return *reinterpret_cast<const PanelTail*>(levels + format.level_bytes()); }
  bool has_zero_points() const { return tail().zero_points != decltype(PanelTail::zero_points){}; }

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
  // The taps of a row of the left operand lie in this many places.
  int64_t segments = 1;
  // A SignedLevel for each column of all the matrices, to take from its levels. May be empty.
  Span<const int32_t> zero_points;
};

// A left operand is made unsigned, and a right one signed, by moving its levels and its zero point by 128.
inline int UnsignedLevel(uint8_t byte, DataType dtype) { return dtype == kInt8 ? byte ^ 0x80 : byte; }
inline int SignedLevel(uint8_t byte, DataType dtype) { return UnsignedLevel(byte, dtype) - 128; }

// The fastest format that takes any levels as they are.
PanelFormat PlainFormat(int64_t depth, int64_t segments = 1);

// Writes panels [first, last) of all the matrices, without spills.
void PackPanels(const LevelMatrices& matrices, const PanelFormat& format, const uint8_t* source, int64_t first,
                int64_t last, int8_t* panels);

// Weights, in the format that is fastest for their levels.
class PackedLevels {
 public:
  // `may_cap` says that the caller can use CapRows, and expects few left levels above kLeftCap.
  static StatusOr<PackedLevels> Of(const LevelMatrices& matrices, const uint8_t* source, bool may_cap);
  // The same, from a store. `zero_points` is what the matrices' were read from, and may be null.
  static StatusOr<PackedLevels> Of(WeightStore& store, const LevelMatrices& matrices, const Tensor& source,
                                   const Tensor* zero_points, bool may_cap);

  const PanelFormat& format() const { return header().format; }
  // Whether any panel's tail has one.
  bool has_zero_points() const { return header().has_zero_points; }
  size_t bytes() const { return packed_.bytes(); }
  IntegerPanel panel(int64_t index) const {
    const int8_t* panels = packed_.data<int8_t>() + sizeof(Header);
    return {format(), panels + index * format().bytes(), panels + header().panel_bytes};
  }

 private:
  // The panels follow, and then the spills.
  struct alignas(kAlignment) Header {
    PanelFormat format;
    int64_t panel_bytes;
    bool has_zero_points;
  };

  explicit PackedLevels(Tensor packed) : packed_(std::move(packed)) {}

  static StatusOr<Tensor> Pack(const LevelMatrices& matrices, const uint8_t* source, bool may_cap);
  const Header& header() const { return *packed_.data<Header>(); }

  Tensor packed_;
};

}  // namespace frit::cpu
