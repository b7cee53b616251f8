#include "providers/cpu/conv/patches.h"

#include <algorithm>

namespace frit::cpu {

Patches::Patches(const ConvWindow& window, int64_t batch, int64_t channels, bool join_rows)
    : window_(window),
      channels_(channels),
      joined_(join_rows ? window[2].kernel : 1),
      count_(batch * window[0].output * window[1].output * window[2].output) {
  const auto& [depth, height, width] = window_;
  for (int64_t d = 0; d < depth.kernel; ++d) {
    for (int64_t h = 0; h < height.kernel; ++h) {
      const int64_t row = d * depth.dilation * height.input + h * height.dilation;
      for (int64_t w = 0; w < width.kernel; w += joined_)
        offsets_.push_back((row * width.input + w * width.dilation) * channels);
    }
  }
  // A transposed convolution may have thousands of phases without a tap.
  if (!offsets_.empty()) zeros_.resize(joined_ * channels);
}

Patches::Cursor Patches::Seek(int64_t position) const {
  Cursor cursor;
  for (size_t axis = kConvAxes; axis-- > 0; position /= window_[axis].output) {
    cursor.index[axis] = position % window_[axis].output;
  }
  cursor.item = position;
  return cursor;
}

void Patches::Locate(const float* image, Cursor& cursor, int64_t rows, const float** table, int64_t stride,
                     float*& border) const {
  const WindowAxis& width = window_[2];
  const int64_t step = width.stride * channels_;
  while (rows > 0) {
    int64_t origin = cursor.item;
    bool inside = true;
    for (size_t axis = 0; axis < kConvAxes; ++axis) {
      const int64_t start = window_[axis].start(cursor.index[axis]);
      origin = origin * window_[axis].input + start;
      inside &= start >= 0 && start + window_[axis].reach() <= window_[axis].input;
    }
    origin *= channels_;
    int64_t run = 1;
    if (inside) {
      // The neighbours along the row that are inside too.
      run = std::min(rows, width.output - cursor.index[2]);
      while (width.start(cursor.index[2] + run - 1) + width.reach() > width.input) --run;
      const float** entry = table;
      for (const int64_t offset : offsets_) {
        for (int64_t r = 0; r < run; ++r) entry[r] = image + origin + offset + r * step;
        entry += stride;
      }
    } else {
      LocateAtBorder(image, origin, cursor, table, stride, border);
    }
    cursor.index[2] += run - 1;
    Advance(cursor);
    table += run;
    rows -= run;
  }
}

void Patches::LocateAtBorder(const float* image, int64_t origin, const Cursor& cursor, const float** table,
                             int64_t stride, float*& border) const {
  const auto covers = [&](size_t axis, int64_t tap) {
    const int64_t index = window_[axis].start(cursor.index[axis]) + tap * window_[axis].dilation;
    return index >= 0 && index < window_[axis].input;
  };
  const int64_t first_tap = window_[2].first_tap(cursor.index[2]);
  const int64_t end_tap = window_[2].end_tap(cursor.index[2]);
  const int64_t* offset = offsets_.data();
  for (int64_t d = 0; d < window_[0].kernel; ++d) {
    for (int64_t h = 0; h < window_[1].kernel; ++h) {
      const bool row_inside = covers(0, d) && covers(1, h);
      for (int64_t w = 0; w < window_[2].kernel; w += joined_, ++offset, table += stride) {
        const bool whole = row_inside && w >= first_tap && w + joined_ <= end_tap;
        *table = whole ? image + (origin + *offset) : zeros_.data();
        if (whole || !row_inside || joined_ == 1) continue;
        const int64_t first = first_tap * channels_;
        const int64_t end = end_tap * channels_;
        if (first == end) continue;
        std::fill_n(border, zeros_.size(), 0);
        std::copy_n(image + (origin + *offset + first), end - first, border + first);
        *table = border;
        border += zeros_.size();
      }
    }
  }
}

}  // namespace frit::cpu
