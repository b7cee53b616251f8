#pragma once

#include <optional>

#include "src/ops/builder.h"
#include "src/ops/shape_context.h"
#include "src/ops/tensor/strided_view.h"

// What the definitions of operators on tensors and their shapes share.
namespace frit::ops {

// The extents that a vector input lists, each unknown if only its length is known. Empty if not even that is.
StatusOr<std::optional<Dims>> ListedExtents(const ShapeContext& context, size_t index);

// 0, 1, ..., count - 1.
Shape FirstAxes(size_t count);
// Maps axes to [0, rank), and rejects one that is listed twice.
StatusOr<Shape> DistinctAxes(const Shape& axes, size_t rank);

// The shape of a result that is small enough to be followed element by element.
std::optional<Shape> TrackedShape(ShapeContext& context, size_t output);

// Gives a result with a TrackedShape the elements that `view` reads from input 0, which must be known.
void PassElements(ShapeContext& context, size_t output, const StridedView& view);

// Each of `extents` is a vector of one element, and is taken as it is, zero included.
Value* ReshapeTo(Builder& builder, Value* x, const Values& extents);

}  // namespace frit::ops
