#include <algorithm>
#include <numeric>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/reduce/reduced_axes.h"
#include "src/ops/shape_context.h"

namespace frit {

StatusOr<Shape> ReducedAxes(const Attributes& attributes, const Shape& axes, size_t rank) {
  Shape reduced;
  // Whatever the axes say, as in ONNX Runtime: a Squeeze before the node may have left none.
  if (rank == 0) return reduced;
  for (const int64_t axis : axes) {
    FRIT_ASSIGN(const int normalized, NormalizeAxis(axis, rank));
    reduced.push_back(normalized);
  }
  if (axes.empty() && !attributes.GetBool("noop_with_empty_axes")) {
    reduced.resize(rank);
    std::iota(reduced.begin(), reduced.end(), 0);
  }
  std::sort(reduced.begin(), reduced.end());
  reduced.erase(std::unique(reduced.begin(), reduced.end()), reduced.end());
  return reduced;
}

namespace ops {
namespace {

constexpr TypeSet kSummableTypes = kFloatTypes | kIndexTypes | kUint32 | kUint64;

void SetReducedShape(ShapeContext& context, const Shape& axes) {
  Dims shape;
  for (size_t axis = 0; axis < context.rank(0); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) {
      shape.push_back(context.shape(0)[axis]);
    } else if (context.attributes().GetBool("keepdims")) {
      shape.push_back(1);
    }
  }
  context.SetShape(0, shape);
}

Status ReduceShapes(ShapeContext& context) {
  const bool has_axes = context.has_input(1) && Product(context.shape(1)) != 0;
  const std::optional<Shape> given = has_axes ? context.ints(1) : Shape();
  if (!given) {
    if (context.attributes().GetBool("keepdims")) context.SetRank(0, context.rank(0));
    return OkStatus();
  }
  FRIT_ASSIGN(const Shape axes, ReducedAxes(context.attributes(), *given, context.rank(0)));
  SetReducedShape(context, axes);

  // Exporters count the elements of a shape this way.
  const Dims* elements = context.elements(0);
  if (context.node().is("ReduceProd") && context.dtype(0) == kInt64 && elements && axes.size() == context.rank(0)) {
    const Dim product = Product(*elements);
    if (product.is_constant() || !ToShape(*elements)) context.SetElements(0, {product});
  }
  return OkStatus();
}

Status ArgExtremumShapes(ShapeContext& context) {
  if (context.rank(0) == 0) return SameShapeAsInput(context);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), context.rank(0)));
  SetReducedShape(context, {axis});
  const bool has_results = ProvablyDifferent(Product(*context.output(0).shape), 0);
  FRIT_REQUIRE(context.shape(0)[axis] != 0 || !has_results, "axis ", axis, " is empty, so it has no extreme element");
  return OkStatus();
}

Status CumulativeShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireOneElement(1));
  if (const std::optional<Shape> axis = context.ints(1)) FRIT_TRY(NormalizeAxis((*axis)[0], context.rank(0)).status());
  return SameShapeAsInput(context);
}

// The node's own reduction, with another operator and operand.
Value* ReduceLike(Builder& builder, const Node& node, std::string_view op, Value* x, bool force_keepdims = false) {
  Attributes attributes = node.attributes;
  if (force_keepdims) attributes.Set("keepdims", 1);
  return builder.Op(op, node.input(1) ? Values{x, node.input(1)} : Values{x}, std::move(attributes));
}

Value* AsFloat(Builder& builder, Value* x) { return kFloatTypes.contains(x->dtype()) ? x : builder.Cast(x, kFloat64); }

StatusOr<Values> DecomposeL1(Builder& builder, const Node& node) {
  return Values{ReduceLike(builder, node, "ReduceSum", builder.Op("Abs", {node.input(0)}))};
}

StatusOr<Values> DecomposeSumSquare(Builder& builder, const Node& node) {
  return Values{ReduceLike(builder, node, "ReduceSum", builder.Op("Mul", {node.input(0), node.input(0)}))};
}

StatusOr<Values> DecomposeL2(Builder& builder, const Node& node) {
  Value* x = AsFloat(builder, node.input(0));
  Value* squares = ReduceLike(builder, node, "ReduceSum", builder.Op("Mul", {x, x}));
  return Values{builder.Cast(builder.Op("Sqrt", {squares}), node.input(0)->dtype())};
}

StatusOr<Values> DecomposeLogSum(Builder& builder, const Node& node) {
  Value* sum = ReduceLike(builder, node, "ReduceSum", AsFloat(builder, node.input(0)));
  return Values{builder.Cast(builder.Op("Log", {sum}), node.input(0)->dtype())};
}

StatusOr<Values> DecomposeLogSumExp(Builder& builder, const Node& node) {
  Value* x = AsFloat(builder, node.input(0));
  // Shifting by the maximum keeps Exp from overflowing. An infinite shift would give NaN, and none is needed then.
  Value* maximum = ReduceLike(builder, node, "ReduceMax", x, /*force_keepdims=*/true);
  Value* shift = builder.Op("Where", {builder.Op("IsInf", {maximum}), builder.Scalar(0, x), maximum});
  Value* sum = ReduceLike(builder, node, "ReduceSum", builder.Op("Exp", {builder.Op("Sub", {x, shift})}), true);
  Value* kept = builder.Op("Add", {builder.Op("Log", {sum}), shift});
  // Reducing axes of extent one drops them, whether or not they are known yet.
  Value* result = node.attributes.GetBool("keepdims") ? kept : ReduceLike(builder, node, "ReduceSum", kept);
  return Values{builder.Cast(result, node.input(0)->dtype())};
}

OpDef& Reduction(OpRegistry& ops, std::string_view name, TypeSet types = kSummableTypes) {
  return ops.Define(name)
      .Input("data", types)
      .PlanInput("axes?")
      .Output("reduced")
      .Attr("keepdims", 1)
      .Attr("noop_with_empty_axes", 0)
      .InputWasAttr(name == "ReduceSum" ? 13 : 18, 1, "axes")
      .Shapes(ReduceShapes);
}

}  // namespace

void DefineReductions(OpRegistry& ops) {
  for (const char* name : {"ReduceSum", "ReduceMean", "ReduceProd"}) Reduction(ops, name);
  for (const char* name : {"ReduceMax", "ReduceMin"}) Reduction(ops, name, kSummableTypes | kInt8 | kUint8 | kBool);
  Reduction(ops, "ReduceL1").Decompose(DecomposeL1);
  Reduction(ops, "ReduceL2").Decompose(DecomposeL2);
  Reduction(ops, "ReduceSumSquare").Decompose(DecomposeSumSquare);
  Reduction(ops, "ReduceLogSum").Decompose(DecomposeLogSum);
  Reduction(ops, "ReduceLogSumExp").Decompose(DecomposeLogSumExp);
  for (const char* name : {"ArgMax", "ArgMin"}) {
    ops.Define(name)
        .Input("data", kNumberTypes)
        .Output("reduced", kInt64)
        .Attr("axis", 0)
        .Attr("keepdims", 1)
        .Attr("select_last_index", 0)
        .Shapes(ArgExtremumShapes);
  }
  for (const char* name : {"CumSum", "CumProd"}) {
    ops.Define(name)
        .Input("x", kSummableTypes)
        .PlanInput("axis", kIndexTypes)
        .Output("y")
        .Attr("exclusive", 0)
        .Attr("reverse", 0)
        .Shapes(CumulativeShapes);
  }
}

}  // namespace ops
}  // namespace frit
