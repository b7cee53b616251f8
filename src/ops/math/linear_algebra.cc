#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status DetShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 2));
  const Dims& shape = context.shape(0);
  FRIT_TRY(Unify(shape[shape.size() - 2], shape.back(), "the last two extents").status());
  context.SetShape(0, Dims(shape.begin(), shape.end() - 2));
  return OkStatus();
}

StatusOr<Values> DecomposeLpNormalization(Builder& b, const Node& node) {
  const int64_t p = node.attributes.GetInt("p");
  FRIT_REQUIRE(p == 1 || p == 2, "p is ", p, "; expected 1 or 2");
  Value* x = node.input(0);
  Value* norm = b.Op(p == 1 ? "ReduceL1" : "ReduceL2", {x, b.Ints({node.attributes.GetInt("axis")})});
  // A vector of zeros stays as it is.
  return Values{b.Op("Div", {x, b.Op("Where", {b.Op("Equal", {norm, b.Scalar(0, x)}), b.Scalar(1, x), norm})})};
}

StatusOr<Values> DecomposeMeanVarianceNormalization(Builder& b, const Node& node) {
  constexpr double kEpsilon = 1e-9;
  const DataType dtype = node.input(0)->dtype();
  Value* x = b.Cast(node.input(0), dtype == kFloat64 ? kFloat64 : kFloat32);
  Shape listed = node.attributes.GetInts("axes");
  // The default suits images. ONNX Runtime drops the axes that a lower rank lacks.
  if (!x->has_shape()) return Unsupported("the input's rank must be known");
  listed.erase(
      std::remove_if(listed.begin(), listed.end(), [&](int64_t axis) { return axis >= std::ssize(x->shape()); }),
      listed.end());
  Value* axes = b.Ints(listed);
  Value* centred = b.Op("Sub", {x, b.Op("ReduceMean", {x, axes})});
  Value* deviation = b.Op("Sqrt", {b.Op("ReduceMean", {b.Op("Mul", {centred, centred}), axes})});
  return Values{b.Cast(b.Op("Div", {centred, b.Op("Add", {deviation, b.Scalar(kEpsilon, x)})}), dtype)};
}

// The experimental form named no axes. Like ONNX Runtime, this includes the batch in both of its choices.
Status AxesWereFlags(Builder& b, NodeDraft& draft) {
  const auto take = [&](std::string_view name, bool fallback) {
    const Attribute* flag = draft.attributes.Find(name);
    const bool is_set = flag != nullptr ? *flag != Attribute(0) : fallback;
    draft.attributes.Erase(name);
    return is_set;
  };
  const Shape axes = take("across_channels", false) ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  if (!draft.attributes.Has("axes")) draft.attributes.Set("axes", axes);
  if (take("normalize_variance", true)) return OkStatus();
  draft.results = {b.Op("Sub", {draft.inputs[0], b.Op("ReduceMean", {draft.inputs[0], b.Ints(axes)})})};
  return OkStatus();
}

}  // namespace

void DefineLinearAlgebra(OpRegistry& ops) {
  ops.Define("Det").Input("X", kFloatTypes).Output("Y").Shapes(DetShapes);
  ops.Define("LpNormalization")
      .Input("input", kFloatTypes)
      .Output("output")
      .Attr("axis", -1)
      .Attr("p", 2)
      .Shapes(SameShapeAsInput)
      .Decompose(DecomposeLpNormalization);
  ops.Define("MeanVarianceNormalization")
      .Input("X", kFloatTypes)
      .Output("Y")
      .Attr("axes", Shape{0, 2, 3})
      .Shapes(SameShapeAsInput)
      .Decompose(DecomposeMeanVarianceNormalization)
      .Before(9, AxesWereFlags);
}

}  // namespace frit::ops
