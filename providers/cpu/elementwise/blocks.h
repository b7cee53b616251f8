#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "src/base/shape.h"

namespace frit::cpu {

// Reads one block of an operand as if the operand had the result's shape.
class BroadcastReader {
 public:
  // Bytes that Read may write past the block's end.
  static constexpr int64_t kExcess = 32;

  // The block is a series of runs, each of which repeats one element or copies consecutive ones.
  struct Runs {
    int64_t length = 1;
    std::vector<uint16_t> starts;  // Counted from the block's first element.
  };

  // `extents` and `strides` are those of a whole block, from the innermost axis on.
  BroadcastReader(Span<const int64_t> extents, Span<const int64_t> strides, size_t width);

  // The first `count` elements of the block at `offset`: in place if they lie that way, and else in `buffer`.
  const void* Read(const std::byte* data, int64_t offset, int64_t count, std::byte* buffer) const {
    if (spread_ == nullptr) return data + offset * width_;
    spread_(runs_, data + offset * width_, count, buffer);
    return buffer;
  }

 private:
  size_t width_;
  Runs runs_;
  void (*spread_)(const Runs& runs, const std::byte* source, int64_t count, std::byte* target) = nullptr;
};

// Cuts an elementwise result into blocks. A block is some steps along one axis, with the whole of the axes inside it.
// Each operand so shows the same pattern in every block, however short those axes are, and only its offset moves.
class Blocks {
 public:
  struct Cursor {
    int64_t begin = 0;  // In the result.
    int64_t size = 0;
    Shape position;  // Along the axis that is cut, and those outside it.
  };

  Blocks() = default;
  // No block has more than `limit` elements, which is below 2^16.
  Blocks(const Shape& result, Span<const Shape> operands, int64_t limit);

  int64_t count() const { return count_; }
  // Of all blocks but the last along the cut axis.
  int64_t size() const { return steps_ * slab_; }

  BroadcastReader Reader(size_t operand, size_t width) const;

  Cursor At(int64_t block) const;

  void Advance(Cursor& cursor) const {
    cursor.begin += cursor.size;
    for (size_t i = 0; i < cursor.position.size(); ++i) {
      cursor.position[i] += i == 0 ? steps_ : 1;
      if (cursor.position[i] < extents_[cut_ + i]) break;
      cursor.position[i] = 0;
    }
    cursor.size = SizeAt(cursor.position[0]);
  }

  // Of the operand's first element in this block.
  int64_t Offset(const Cursor& cursor, size_t operand) const {
    const int64_t* strides = strides_[operand].data() + cut_;
    int64_t offset = 0;
    for (const int64_t index : cursor.position) offset += index * *strides++;
    return offset;
  }

 private:
  int64_t SizeAt(int64_t step) const { return std::min(steps_, extents_[cut_] - step) * slab_; }

  Shape extents_;               // From the innermost on. Axes that no operand tells apart are one.
  std::vector<Shape> strides_;  // Of each operand.
  size_t cut_ = 0;
  int64_t slab_ = 1;  // Elements in one step along the cut axis.
  int64_t steps_ = 1;
  int64_t count_ = 0;
};

}  // namespace frit::cpu
