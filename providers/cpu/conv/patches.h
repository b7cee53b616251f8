#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "src/ops/window.h"

namespace frit::cpu {

// Windows of fewer axes get leading axes of one.
inline constexpr size_t kConvAxes = 3;
using ConvWindow = std::array<WindowAxis, kConvAxes>;

// The patches of a channels-last image, as pointers into it: what im2col would copy. A patch is a list of segments,
// each the channels under one tap or, when channels are few, under a whole row of taps.
class Patches {
 public:
  // Output positions are counted in row-major order across the batch.
  struct Cursor {
    int64_t item;
    std::array<int64_t, kConvAxes> index;
  };

  Patches(const ConvWindow& window, int64_t batch, int64_t channels, bool join_rows);

  int64_t count() const { return count_; }
  int64_t segments() const { return static_cast<int64_t>(offsets_.size()); }
  int64_t taps_per_segment() const { return joined_; }
  // The floats that Locate may use up for one patch.
  int64_t border_size() const { return joined_ > 1 ? segments() * joined_ * channels_ : 0; }
  // What Locate gives for a segment that is all padding.
  const float* padding() const { return zeros_.data(); }

  Cursor Seek(int64_t position) const;
  void Advance(Cursor& cursor) const {
    for (size_t axis = kConvAxes; axis-- > 0; cursor.index[axis] = 0) {
      if (++cursor.index[axis] < window_[axis].output) return;
    }
    ++cursor.item;
  }

  // Sets table[s * stride + r] to segment s of each of the next `rows` patches. Padding reads as zeros; a segment that
  // is only partly padding is assembled at `border`, which advances.
  void Locate(const float* image, Cursor& cursor, int64_t rows, const float** table, int64_t stride,
              float*& border) const;
  // The same for the next patch alone, when rows are not joined.
  void LocateOne(const float* image, Cursor& cursor, const float** table) const {
    float* no_border = nullptr;
    Locate(image, cursor, 1, table, 1, no_border);
  }

 private:
  void LocateAtBorder(const float* image, int64_t origin, const Cursor& cursor, const float** table, int64_t stride,
                      float*& border) const;

  ConvWindow window_;
  int64_t channels_, joined_, count_;
  std::vector<int64_t> offsets_;  // From a patch's first element to each segment.
  std::vector<float> zeros_;
};

}  // namespace frit::cpu
