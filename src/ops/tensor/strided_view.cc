#include "src/ops/tensor/strided_view.h"

#include <algorithm>

namespace frit {
namespace {

// Beyond every extent that can be addressed, yet far from overflow.
constexpr int64_t kBeyondAnyExtent = int64_t{1} << 49;

bool IsPastTheEnd(const Dim& index) { return index.is_constant() && index.value() >= kBeyondAnyExtent; }
bool IsBeforeTheStart(const Dim& index) { return index.is_constant() && index.value() <= -kBeyondAnyExtent; }

// Counts a negative index from the end. The result may still lie outside the axis.
Dim FromStart(const Dim& index, const Dim& size) {
  if (IsPastTheEnd(index)) return size;
  if (IsBeforeTheStart(index)) return -1;
  if (index.lower_bound() >= 0) return index;
  if (index.upper_bound() < 0 || index + size == 0) return index + size;
  const Dim is_negative = Min(Max(-index, 0), 1);
  return index + is_negative * size;
}

size_t AxisAt(const Shape& axes, size_t position, size_t rank) {
  if (axes.empty()) return position;
  return axes[position] < 0 ? axes[position] + rank : axes[position];
}

}  // namespace

StridedView StridedView::Narrowed(size_t axis, int64_t begin, int64_t extent, int64_t step) const {
  StridedView view = *this;
  view.shape[axis] = extent;
  if (extent > 0) view.offset += begin * strides[axis];
  // A step that is never taken may be large enough to overflow.
  if (extent > 1) view.strides[axis] *= step;
  return view;
}

int64_t StridedView::OffsetOf(int64_t position) const {
  int64_t result = offset;
  for (size_t axis = shape.size(); axis-- > 0 && position > 0;) {
    result += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return result;
}

Shape Permutation(const Attributes& attributes, size_t rank) {
  if (attributes.Has("perm")) return attributes.GetInts("perm");
  Shape reversal;
  for (size_t axis = rank; axis-- > 0;) reversal.push_back(static_cast<int64_t>(axis));
  return reversal;
}

SliceRange ResolveSlice(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  const int64_t stride = std::abs(std::clamp(step, -kBeyondAnyExtent, kBeyondAnyExtent));
  const Dim from = FromStart(start, size);
  // ONNX Runtime takes the largest integer for "to the end" in either direction, where the standard leaves nothing.
  const bool to_the_start = step < 0 && (end == INT64_MAX || end == INT32_MAX);
  const Dim to = to_the_start ? -1 : FromStart(end, size);
  if (step < 0) {
    const Dim first = from == size - 1 ? from : Min(Max(from, 0), size - 1);
    return {first, CeilDiv(Max(first - Max(to, -1), 0), Dim(stride))};
  }
  const Dim limit = end.upper_bound() < 0 ? to : Min(to, size);
  // The second form is limit - Max(from, 0), spelled so that x[-3:] has the extent Min(3, size).
  const Dim span = from.lower_bound() >= 0 ? limit - from : Min(limit - from, limit);
  return {Max(from, 0), CeilDiv(Max(span, 0), Dim(stride))};
}

StridedView TransposeView(const Shape& shape, const Shape& permutation) {
  const Shape strides = Strides(shape);
  StridedView view;
  for (const int64_t axis : permutation) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

StridedView ExpandView(const Shape& shape, const Shape& result) {
  return {result, BroadcastStrides(shape, result.size())};
}

StridedView TileView(const Shape& shape, const Shape& repeats) {
  const Shape strides = Strides(shape);
  StridedView view;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.shape.insert(view.shape.end(), {repeats[axis], shape[axis]});
    view.strides.insert(view.strides.end(), {0, strides[axis]});
  }
  return view;
}

StridedView SliceView(const Shape& shape, const Shape& starts, const Shape& ends, const Shape& axes,
                      const Shape& steps) {
  StridedView view = StridedView::Dense(shape);
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = AxisAt(axes, i, shape.size());
    const int64_t step = steps.empty() ? 1 : steps[i];
    const SliceRange range = ResolveSlice(shape[axis], starts[i], ends[i], step);
    view = view.Narrowed(axis, range.first.value(), range.extent.value(), step);
  }
  return view;
}

Margins PadMargins(size_t rank, const Shape& pads, const Shape& axes) {
  Margins margins{Shape(rank), Shape(rank)};
  const size_t count = pads.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    margins.before[AxisAt(axes, i, rank)] = pads[i];
    margins.after[AxisAt(axes, i, rank)] = pads[count + i];
  }
  return margins;
}

}  // namespace frit
