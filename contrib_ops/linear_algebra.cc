#include "contrib_ops/families.h"
#include "src/ops/choice.h"
#include "src/ops/shape_context.h"

namespace frit::contrib {
namespace {

// The distance from each row of A to each row of B. As |a|² - 2ab + |b|², the work is one GEMM.
StatusOr<Values> LowerCDist(Builder& b, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "metric", {"sqeuclidean", "euclidean"}));
  FRIT_ASSIGN(Value * left, InputOfRank(b, node, 0, 2));
  FRIT_ASSIGN(Value * right, InputOfRank(b, node, 1, 2));
  const auto squares = [&](Value* rows, int64_t keeps_axis) {
    return b.Op("ReduceSumSquare", {rows, b.Ints({1})}, {{"keepdims", keeps_axis}});
  };
  Value* products = b.Op("Gemm", {left, right}, {{"alpha", -2.0}, {"transB", 1}});
  Value* sum = b.Op("Add", {b.Op("Add", {products, squares(left, 1)}), squares(right, 0)});
  // Rounding can take the sum for two close rows below zero.
  Value* squared = b.Op("Max", {sum, b.Scalar(0, sum)});
  return Values{node.attributes.GetString("metric") == "euclidean" ? b.Op("Sqrt", {squared}) : squared};
}

Status InverseShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 2));
  const Dims& shape = context.shape(0);
  FRIT_TRY(Unify(shape[shape.size() - 2], shape.back(), "the last two extents").status());
  return SameShapeAsInput(context);
}

}  // namespace

void DefineLinearAlgebra(OpRegistry& ops) {
  ops.Define("com.microsoft.CDist")
      .Input("A", kFloat32 | kFloat64)
      .Input("B", SameAs(0))
      .Output("C")
      .Attr("metric", "sqeuclidean")
      .Decompose(LowerCDist);
  ops.Define("com.microsoft.Inverse").Input("X", kFloatTypes).Output("Y").Shapes(InverseShapes);
}

}  // namespace frit::contrib
