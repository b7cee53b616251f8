#include "src/ops/tensor/operands.h"

#include <algorithm>
#include <numeric>

namespace frit::ops {

StatusOr<std::optional<Dims>> ListedExtents(const ShapeContext& context, size_t index) {
  FRIT_TRY(context.RequireRank(index, 1));
  Dims extents;
  if (context.elements(index) != nullptr) {
    extents = *context.elements(index);
  } else if (context.contents(index) != nullptr) {
    FRIT_ASSIGN(const Tensor aligned, context.contents(index)->Owned());
    extents = ToDims(aligned.ToInts());
  } else {
    const Dim& length = context.shape(index)[0];
    if (!length.is_constant() || length.value() > kMaxTrackedElements) return std::nullopt;
    for (int64_t i = 0; i < length.value(); ++i) extents.push_back(Dim::Unknown());
  }
  for (const Dim& extent : extents) {
    FRIT_REQUIRE(extent.upper_bound() >= 0, "input '", context.node().def().input(index)->name, "' is ",
                 ToString(extents), ", but must hold no negative number");
  }
  return extents;
}

Shape FirstAxes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

StatusOr<Shape> DistinctAxes(const Shape& axes, size_t rank) {
  Shape normalized;
  for (const int64_t listed : axes) {
    FRIT_ASSIGN(const int axis, NormalizeAxis(listed, rank));
    FRIT_REQUIRE(std::find(normalized.begin(), normalized.end(), axis) == normalized.end(), "the axes ", ToString(axes),
                 " name axis ", axis, " twice");
    normalized.push_back(axis);
  }
  return normalized;
}

std::optional<Shape> TrackedShape(ShapeContext& context, size_t output) {
  const std::optional<Dims>& dims = context.output(output).shape;
  if (!dims) return std::nullopt;
  const Dim count = Product(*dims);
  if (!count.is_constant() || count.value() > kMaxTrackedElements) return std::nullopt;
  const std::optional<Shape> shape = ToShape(*dims);
  return shape && CheckedByteSize(*shape, 1).ok() ? shape : std::nullopt;
}

void PassElements(ShapeContext& context, size_t output, const StridedView& view) {
  Dims elements;
  for (int64_t i = 0; i < ElementCount(view.shape); ++i) elements.push_back((*context.elements(0))[view.OffsetOf(i)]);
  context.SetElements(output, std::move(elements));
}

Value* ReshapeTo(Builder& builder, Value* x, const Values& extents) {
  return builder.Op("Reshape", {x, builder.Op("Concat", extents, {{"axis", 0}})}, {{"allowzero", 1}});
}

}  // namespace frit::ops
