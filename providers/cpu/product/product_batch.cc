#include "providers/cpu/product/product_batch.h"

#include <algorithm>

namespace frit::cpu {
namespace {

Shape BatchAxes(const Shape& shape) { return {shape.begin(), shape.end() - std::min<size_t>(shape.size(), 2)}; }

}  // namespace

MatrixView RightView(const Shape& shape, bool transposed, DataType dtype) {
  if (shape.size() == 1) return {nullptr, shape[0], 1, 1, /*transposed=*/false, dtype};
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  return {nullptr, transposed ? width : height, transposed ? height : width, width, transposed, dtype};
}

ProductBatch::ProductBatch(const Shape& left_shape, const Shape& right_shape, const Shape& result_shape,
                           const MatrixView& view)
    : right(view) {
  const Shape left_batch = BatchAxes(left_shape), right_batch = BatchAxes(right_shape);
  const size_t rank = std::max(left_batch.size(), right_batch.size());
  const Shape lefts = BroadcastStrides(left_batch, rank), rights = BroadcastStrides(right_batch, rank);
  // The axes after the right operand's last join the rows. Of the others, neighbours merge where both operands allow.
  size_t end = rank;
  while (end > 0 && (result_shape[end - 1] == 1 || rights[end - 1] == 0)) --end;
  count = ElementCount(Span<const int64_t>(result_shape).first(end));
  rows = ElementCount(result_shape) / count / right.columns;
  const int64_t left_rows = rows / ElementCount(Span<const int64_t>(result_shape).subspan(end, rank - end));
  for (size_t axis = 0; axis < end; ++axis) {
    const int64_t extent = result_shape[axis];
    if (extent == 1) continue;
    const int64_t left_stride = lefts[axis] * left_rows * right.depth;
    const int64_t right_stride = rights[axis] * right.depth * right.columns;
    if (left_step() != left_stride * extent || right_step() != right_stride * extent) {
      for (Shape* list : {&extents_, &left_strides_, &right_strides_}) list->push_back(1);
    }
    extents_.back() *= extent;
    left_strides_.back() = left_stride;
    right_strides_.back() = right_stride;
  }
}

}  // namespace frit::cpu
