#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "providers/cpu/kernels/block_copy.h"
#include "src/base/thread_pool.h"
#include "src/ops/tensor/strided_view.h"

namespace frit::cpu {

// An element that is only moved, whatever its type.
template <size_t kBytes>
struct Word {
  std::byte bytes[kBytes];
};

// Calls `body.operator()<T>()` with a T whose assignment moves `bytes` bytes: one of 1, 2, 4, 8 and 16.
template <class Body>
auto DispatchWidth(size_t bytes, const Body& body) {
  switch (bytes) {
    case 1:
      return body.template operator()<Word<1>>();
    case 2:
      return body.template operator()<Word<2>>();
    case 4:
      return body.template operator()<Word<4>>();
    case 8:
      return body.template operator()<Word<8>>();
    default:
      return body.template operator()<Word<16>>();
  }
}

// The same, with a T whose assignment moves one element of `dtype`.
template <class Body>
auto DispatchElement(DataType dtype, const Body& body) {
  return dtype == kString ? body.template operator()<std::string>() : DispatchWidth(ElementSize(dtype), body);
}

// One element that is zero, or the empty string.
const void* ZeroElement(DataType dtype);

// Copies between two views of one shape. The target must not overlap itself or the source.
class StridedCopy {
 public:
  StridedCopy(DataType dtype, const StridedView& source, const StridedView& target);
  // Into a dense tensor.
  StridedCopy(DataType dtype, const StridedView& source)
      : StridedCopy(dtype, source, StridedView::Dense(source.shape)) {}
  // Repeats the source's first element all over `target`.
  static StridedCopy Fill(DataType dtype, const StridedView& target);

  void Run(const void* source, void* target, ThreadPool& pool) const;

 private:
  void CopyBlocks(const std::byte* source, std::byte* target, int64_t begin, int64_t end) const;

  // Two axes form a plane, which is cut into blocks that fit the cache. `grid_` steps from block to block: over the
  // other axes, then, if it is cut at all, down the plane and across it.
  CopyAxis rows_, columns_;
  int64_t block_rows_ = 1, block_columns_ = 1;
  bool is_cut_ = false;
  std::vector<CopyAxis> grid_;
  int64_t blocks_ = 0, block_bytes_ = 0;
  int64_t source_offset_ = 0, target_offset_ = 0;
  BlockCopy copy_block_ = nullptr;
};

}  // namespace frit::cpu
