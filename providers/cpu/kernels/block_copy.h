#pragma once

#include <cstddef>
#include <cstdint>

// The inner loops of the kernels that only move data. They know widths in bytes, not types, and need no alignment.
namespace frit::cpu {

// One direction of travel: how many steps, and how many bytes each advances either side.
struct CopyAxis {
  int64_t extent = 1;
  int64_t source = 0;
  int64_t target = 0;
};

using BlockCopy = void (*)(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns);

// For elements of 1, 2, 4, 8 or 16 bytes and these strides. Later calls may shorten an axis that is longer than
// kMostPlanes.
BlockCopy ChooseBlockCopy(int64_t width, const CopyAxis& rows, const CopyAxis& columns);
// For any extents, where a row is dense on both sides.
BlockCopy RowCopy();
// For std::string, with any strides.
void CopyStrings(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns);

// Turns a tile in the cache on its side. Strides count elements.
class Transposer {
 public:
  Transposer() = default;
  // For elements of 1, 2, 4 or 8 bytes.
  explicit Transposer(int64_t width);

  // The source has `rows` rows of `columns` elements.
  void operator()(const void* source, int64_t source_stride, int64_t rows, int64_t columns, void* target,
                  int64_t target_stride) const {
    copy_(static_cast<const std::byte*>(source), static_cast<std::byte*>(target),
          {columns, width_, target_stride * width_}, {rows, source_stride * width_, width_});
  }

 private:
  int64_t width_ = 0;
  BlockCopy copy_ = nullptr;
};

// Converts between `count` pixels of a few elements each, and one dense plane for each of those elements.
inline constexpr int64_t kMostPlanes = 4;
struct Zipper {
  void (*zip)(const std::byte* const* planes, std::byte* pixels, int64_t count) = nullptr;
  void (*unzip)(const std::byte* pixels, std::byte* const* planes, int64_t count) = nullptr;
};
// Null, unless the width is 1, 2, 4 or 8 and there are 2 to kMostPlanes planes.
Zipper ChooseZipper(int64_t width, int64_t planes);

// From each of `slabs.extent` slabs, copies the rows of `bytes` bytes at `count` offsets, one after the other.
using RowPicker = void (*)(const std::byte* source, std::byte* target, CopyAxis slabs, const int64_t* offsets,
                           int64_t count, int64_t bytes);
RowPicker ChooseRowPicker(bool strings);

}  // namespace frit::cpu
