#pragma once

#include <cstdint>

#include "providers/cpu/product/matrix_view.h"
#include "src/base/broadcast_offset.h"

namespace frit::cpu {

// The last two axes of a right operand, or a vector as one column.
MatrixView RightView(const Shape& shape, bool transposed, DataType dtype);

// The products that a MatMul of dense tensors consists of. With a single right matrix, all the left ones are one tall
// matrix.
class ProductBatch {
 public:
  // The result must not be empty.
  ProductBatch(const Shape& left_shape, const Shape& right_shape, const Shape& result_shape, const MatrixView& view);

  // Where the matrices of one product start, in elements.
  int64_t LeftOffset(int64_t index) const { return BroadcastOffset(index, extents_, left_strides_); }
  int64_t RightOffset(int64_t index) const { return BroadcastOffset(index, extents_, right_strides_); }
  int64_t ResultOffset(int64_t index) const { return index * rows * right.columns; }

  // How many products from `index` on lie at equal steps, and those steps.
  int64_t RunLength(int64_t index) const { return extents_.back() - index % extents_.back(); }
  int64_t left_step() const { return left_strides_.back(); }
  int64_t right_step() const { return right_strides_.back(); }

  MatrixView right;
  int64_t count = 1;
  int64_t rows = 0;

 private:
  Shape extents_ = {1}, left_strides_ = {0}, right_strides_ = {0};
};

}  // namespace frit::cpu
