#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status GatherShapes(ShapeContext& context) {
  const Dims& data = context.shape(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), data.size()));
  Dims shape(data.begin(), data.begin() + axis);
  shape.insert(shape.end(), context.shape(1).begin(), context.shape(1).end());
  shape.insert(shape.end(), data.begin() + axis + 1, data.end());
  context.SetShape(0, shape);

  const Dims* elements = context.elements(0);
  if (elements == nullptr || context.elements(1) == nullptr || data.size() != 1) return OkStatus();
  const std::optional<Shape> indices = context.ints(1);
  if (!indices) return OkStatus();
  const auto size = static_cast<int64_t>(elements->size());
  Dims picked;
  for (const int64_t index : *indices) {
    FRIT_REQUIRE(index >= -size && index < size, "index ", index, " is out of range for an axis of size ", size);
    picked.push_back((*elements)[index < 0 ? index + size : index]);
  }
  context.SetElements(0, picked);
  return OkStatus();
}

// Checks the indices of GatherElements or ScatterElements.
Status CheckElementIndices(const ShapeContext& context) {
  const Dims& data = context.shape(0);
  const Dims& indices = context.shape(1);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), data.size()));
  FRIT_TRY(context.RequireRank(1, data.size()));
  for (size_t a = 0; a < data.size(); ++a) {
    FRIT_REQUIRE(a == axis || !ProvablyLessOrEqual(data[a] + 1, indices[a]), "indices of shape ", ToString(indices),
                 " reach beyond data of shape ", ToString(data), " along axis ", a);
  }
  return OkStatus();
}

Status GatherElementsShapes(ShapeContext& context) {
  FRIT_TRY(CheckElementIndices(context));
  context.SetShape(0, context.shape(1));
  return OkStatus();
}

// The shape of all the slices that the index tuples of GatherND or ScatterND name. Empty while their length is unknown.
StatusOr<std::optional<Dims>> ShapeOfSlices(const ShapeContext& context, int64_t batch_axes) {
  FRIT_TRY(context.RequireMinRank(1, 1));
  const Dims& data = context.shape(0);
  Dims shape = context.shape(1);
  const Dim depth = shape.back();
  shape.pop_back();
  FRIT_REQUIRE(batch_axes >= 0 && batch_axes <= std::ssize(shape) && batch_axes <= std::ssize(data), "batch_dims is ",
               batch_axes, ", but must be below the ranks of the data and the indices");
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    FRIT_ASSIGN(shape[axis], Unify(shape[axis], data[axis], "the batch extents of the indices and the data"));
  }
  if (!depth.is_constant()) return std::nullopt;
  FRIT_REQUIRE(depth.value() <= std::ssize(data) - batch_axes, "each index has ", depth,
               " parts, but the data has only ", std::ssize(data) - batch_axes, " axes to index");
  shape.insert(shape.end(), data.begin() + batch_axes + depth.value(), data.end());
  return shape;
}

Status GatherNDShapes(ShapeContext& context) {
  FRIT_ASSIGN(const std::optional<Dims> shape, ShapeOfSlices(context, context.attributes().GetInt("batch_dims")));
  if (shape) context.SetShape(0, *shape);
  return OkStatus();
}

Status CheckReduction(ShapeContext& context) {
  const std::string& reduction = context.attributes().GetString("reduction");
  if (reduction == "none") return OkStatus();
  FRIT_TRY(RequireChoice(context.attributes(), "reduction", {"none", "add", "mul", "max", "min"}));
  FRIT_REQUIRE((kNumberTypes | kBool).contains(context.dtype(0)), "reduction '", reduction,
               "' needs numbers, but the data is ", context.dtype(0));
  return OkStatus();
}

Status ScatterElementsShapes(ShapeContext& context) {
  FRIT_TRY(CheckElementIndices(context));
  FRIT_TRY(context.RequireShape(2, context.shape(1)));
  return SameShapeAsInput(context);
}

Status ScatterNDShapes(ShapeContext& context) {
  FRIT_ASSIGN(const std::optional<Dims> shape, ShapeOfSlices(context, 0));
  if (shape) FRIT_TRY(context.RequireShape(2, *shape));
  return SameShapeAsInput(context);
}

Status TensorScatterShapes(ShapeContext& context) {
  FRIT_TRY(RequireChoice(context.attributes(), "mode", {"linear", "circular"}));
  const Dims& cache = context.shape(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), cache.size()));
  FRIT_REQUIRE(axis > 0, "the sequence axis cannot be the batch axis, 0");
  FRIT_TRY(context.RequireRank(1, cache.size()));
  Dims update = cache;
  update[axis] = context.shape(1)[axis];
  FRIT_TRY(context.RequireShape(1, update));
  FRIT_REQUIRE(!ProvablyLessOrEqual(cache[axis] + 1, update[axis]), "the update has ", update[axis],
               " positions, but the cache has room for ", cache[axis]);
  FRIT_TRY(context.RequireShape(2, {cache[0]}));
  return SameShapeAsInput(context);
}

OpDef& DefineScatter(OpRegistry& ops, std::string_view name) {
  return ops.Define(name)
      .Input("data")
      .Input("indices", kIndexTypes)
      .Input("updates", SameAs(0))
      .Output("output")
      .Is(Trait::kUpdate);
}

}  // namespace

void DefineGather(OpRegistry& ops) {
  ops.Define("Gather")
      .Input("data")
      .Input("indices", kIndexTypes)
      .Output("output")
      .Attr("axis", 0)
      .Shapes(GatherShapes);
  ops.Define("GatherElements")
      .Input("data")
      .Input("indices", kIndexTypes)
      .Output("output")
      .Attr("axis", 0)
      .Shapes(GatherElementsShapes);
  ops.Define("GatherND")
      .Input("data")
      .Input("indices", kIndexTypes)
      .Output("output")
      .Attr("batch_dims", 0)
      .Shapes(GatherNDShapes);

  DefineScatter(ops, "ScatterElements")
      .Attr("axis", 0)
      .Attr("reduction", "none")
      .Types(CheckReduction)
      .Shapes(ScatterElementsShapes);
  DefineScatter(ops, "ScatterND").Attr("reduction", "none").Types(CheckReduction).Shapes(ScatterNDShapes);
  DefineScatter(ops, "Scatter").Attr("axis", 0).Decompose([](Builder& builder, const Node& node) -> StatusOr<Values> {
    return Values{builder.Op("ScatterElements", node.inputs(), node.attributes)};
  });
  ops.Define("TensorScatter")
      .Input("past_cache")
      .Input("update", SameAs(0))
      .Input("write_indices?", kInt64)
      .Output("present_cache")
      .Attr("axis", -2)
      .Attr("mode", "linear")
      .Is(Trait::kUpdate)
      .Shapes(TensorScatterShapes);
}

}  // namespace frit::ops
