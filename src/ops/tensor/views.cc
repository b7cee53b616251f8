#include <algorithm>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status SetView(ShapeContext& context, Dims shape) {
  context.SetShape(0, std::move(shape));
  if (const Dims* elements = context.elements(0)) context.SetElements(0, *elements);
  return OkStatus();
}

// The length of a list whose contents are unknown, if that much is known.
std::optional<int64_t> ListLength(const ShapeContext& context, size_t index) {
  const Dim length = Product(context.shape(index));
  return length.is_constant() && length.value() <= kMaxTrackedElements ? std::optional(length.value()) : std::nullopt;
}

StatusOr<std::vector<bool>> MarkAxes(const Shape& axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    FRIT_ASSIGN(const int index, NormalizeAxis(axis, rank));
    marked[index] = true;
  }
  return marked;
}

// A symbolic entry is taken for an extent, as its exporter meant it, and never for the special 0 or -1.
Status ReshapeShapes(ShapeContext& context) {
  const Dims* requested = context.elements(1);
  if (requested == nullptr) {
    if (const std::optional<int64_t> rank = ListLength(context, 1)) context.SetRank(0, *rank);
    return OkStatus();
  }
  const Dims& input = context.shape(0);
  const auto impossible = [&] { return Invalid("cannot reshape ", ToString(input), " to ", ToString(*requested)); };
  Dims shape = *requested;
  // Copied extents cancel before the division, so that -1 is still defined when one of them is zero.
  Dims dividend = input;
  Dims divisor = shape;
  std::optional<size_t> remainder;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !context.attributes().GetBool("allowzero")) {
      if (axis >= input.size()) return impossible();
      shape[axis] = input[axis];
      dividend[axis] = divisor[axis] = 1;
    } else if (shape[axis].upper_bound() < 0) {
      if (shape[axis] != -1 || remainder) return impossible();
      remainder = axis;
      divisor[axis] = 1;
    }
  }
  if (remainder) {
    if (Product(divisor) == 0) return impossible();
    shape[*remainder] = FloorDiv(Product(dividend), Product(divisor));
  }
  if (ProvablyDifferent(Product(shape), Product(input))) return impossible();
  return SetView(context, std::move(shape));
}

Status FlattenShapes(ShapeContext& context) {
  const Span<const Dim> input = context.shape(0);
  int64_t axis = context.attributes().GetInt("axis");
  if (axis != input.size()) {
    FRIT_ASSIGN(axis, NormalizeAxis(axis, input.size()));
  }
  return SetView(context, {Product(input.first(axis)), Product(input.subspan(axis))});
}

Status SqueezeShapes(ShapeContext& context) {
  const Dims& input = context.shape(0);
  const std::optional<Shape> axes = context.has_input(1) ? context.ints(1) : Shape();
  if (!axes) {
    const std::optional<int64_t> count = ListLength(context, 1);
    if (count && *count > 0 && *count <= input.size()) context.SetRank(0, input.size() - *count);
    return OkStatus();
  }
  FRIT_ASSIGN(const std::vector<bool> listed, MarkAxes(*axes, input.size()));
  Dims shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const bool is_not_one = ProvablyDifferent(input[axis], 1);
    FRIT_REQUIRE(!listed[axis] || !is_not_one, "cannot squeeze axis ", axis, " of ", ToString(input));
    if (axes->empty() && !is_not_one && input[axis] != 1) return OkStatus();  // The rank depends on the run.
    if (axes->empty() ? is_not_one : !listed[axis]) shape.push_back(input[axis]);
  }
  return SetView(context, std::move(shape));
}

Status UnsqueezeShapes(ShapeContext& context) {
  const Dims& input = context.shape(0);
  const std::optional<Shape> axes = context.ints(1);
  if (!axes) {
    if (const std::optional<int64_t> count = ListLength(context, 1)) context.SetRank(0, input.size() + *count);
    return OkStatus();
  }
  FRIT_ASSIGN(const std::vector<bool> listed, MarkAxes(*axes, input.size() + axes->size()));
  FRIT_REQUIRE(std::ranges::count(listed, true) == std::ssize(*axes), "the axes ", ToString(*axes),
               " name one axis twice");
  Dims shape;
  size_t next = 0;
  for (const bool is_new : listed) shape.push_back(is_new ? 1 : input[next++]);
  return SetView(context, std::move(shape));
}

Status SameFactAsInput(ShapeContext& context) {
  context.output(0) = context.input(0);
  context.output(0).contents = Tensor();
  return OkStatus();
}

}  // namespace

void DefineViews(OpRegistry& ops) {
  ops.Define("Identity")
      .Input("input")
      .Output("output")
      .Is(Trait::kSelfSized)
      .Types(SameFactAsInput)
      .Decompose([](Builder& /*builder*/, const Node& node) -> StatusOr<Values> { return node.inputs(); });
  ops.Define("Reshape")
      .Input("data")
      .PlanInput("shape")
      .Output("reshaped")
      .Attr("allowzero", 0)
      .Is(Trait::kView)
      .Shapes(ReshapeShapes)
      .InputWasAttr(5, 1, "shape");
  ops.Define("Flatten").Input("input").Output("output").Attr("axis", 1).Is(Trait::kView).Shapes(FlattenShapes);
  ops.Define("Squeeze")
      .Input("data")
      .PlanInput("axes?")
      .Output("squeezed")
      .Is(Trait::kView)
      .Shapes(SqueezeShapes)
      .InputWasAttr(13, 1, "axes");
  ops.Define("Unsqueeze")
      .Input("data")
      .PlanInput("axes")
      .Output("expanded")
      .Is(Trait::kView)
      .Shapes(UnsqueezeShapes)
      .InputWasAttr(13, 1, "axes");
}

}  // namespace frit::ops
