#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

constexpr size_t kFirstLookup = 2;

Status StatisticTypes(ShapeContext& context) {
  // The type matters to the statistics alone, and ONNX Runtime does not check it without them.
  if (context.output_count() == 1) return OkStatus();
  FRIT_ASSIGN(const DataType dtype, DataTypeFromCode(context.attributes().GetInt("stash_type")));
  FRIT_REQUIRE(kFloatTypes.contains(dtype), "stash_type is ", dtype, ", expected a floating-point type");
  for (size_t i = 1; i < context.output_count(); ++i) context.output(i).dtype = dtype;
  return OkStatus();
}

Status LayerNormShapes(ShapeContext& context) {
  Dims shape = context.shape(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), shape.size()));
  FRIT_TRY(context.RequireBroadcastsTo(1, shape));
  FRIT_TRY(context.RequireBroadcastsTo(2, shape));
  context.SetShape(0, shape);
  std::fill(shape.begin() + axis, shape.end(), 1);
  context.SetShape(1, shape);
  context.SetShape(2, shape);
  return OkStatus();
}

// For LayerNormalization and RMSNormalization.
StatusOr<Values> DecomposeLayerNorm(Builder& b, const Node& node) {
  Value* x = node.input(0);
  int64_t axis = node.attributes.GetInt("axis");
  if (x->has_shape()) {
    FRIT_ASSIGN(axis, NormalizeAxis(axis, x->rank()));
    axis -= static_cast<int64_t>(x->rank());
  } else if (axis >= 0 || axis < -kMaxTrackedElements) {
    return Unsupported("axis ", axis, " needs an input of known rank");
  }
  Shape reduced;
  for (; axis < 0; ++axis) reduced.push_back(axis);
  Value* axes = b.Ints(reduced);

  const bool rms = node.is("RMSNormalization");
  x = b.Cast(x, x->dtype() == kFloat64 ? kFloat64 : kFloat32);
  Value* mean = rms ? nullptr : b.Op("ReduceMean", {x, axes});
  if (!rms) x = b.Op("Sub", {x, mean});
  Value* variance = b.Op("ReduceMean", {b.Op("Mul", {x, x}), axes});
  Value* deviation = b.Op("Sqrt", {b.Op("Add", {variance, b.Scalar(node.attributes.GetFloat("epsilon"), x)})});
  Value* y = b.Op("Mul", {b.Cast(b.Op("Div", {x, deviation}), node.input(1)->dtype()), node.input(1)});
  if (node.input(2) != nullptr) y = b.Op("Add", {y, node.input(2)});

  const auto stash = static_cast<DataType>(node.attributes.GetInt("stash_type"));
  Values results = {y};
  results.resize(node.outputs().size());
  if (node.output(1) != nullptr) results[1] = b.Cast(mean, stash);
  if (node.output(2) != nullptr) results[2] = b.Cast(b.Op("Reciprocal", {deviation}), stash);
  return results;
}

// The results of a fused operator that normalises `sum` over its last axis.
Values NormalizedAndSum(Builder& b, const Node& node, Value* sum, Value* scale, Value* bias, bool rms) {
  const Attributes attributes = {{"epsilon", node.attributes.GetFloat("epsilon")}};
  Value* y = rms ? b.Op("RMSNormalization", {sum, scale}, attributes)
                 : b.Op("LayerNormalization", {sum, scale, bias}, attributes);
  Values results = {rms && bias != nullptr ? b.Op("Add", {y, bias}) : y, sum};
  results.resize(node.outputs().size());
  return results;
}

Status SkipLayerNormShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 1));
  FRIT_TRY(context.RequireMinRank(1, 1));
  const Dims& shape = context.shape(0);
  FRIT_TRY(context.RequireBroadcastsTo(1, shape));
  FRIT_TRY(Unify(shape.back(), context.shape(1).back(), "the last extents of x and skip").status());
  FRIT_TRY(context.RequireShape(2, {shape.back()}));
  FRIT_TRY(context.RequireShape(3, {shape.back()}));
  context.SetShape(0, shape);
  context.SetShape(1, shape);
  return OkStatus();
}

StatusOr<Values> DecomposeSkipLayerNorm(Builder& b, const Node& node) {
  Value* sum = b.Op("Add", {node.input(0), node.input(1)});
  return NormalizedAndSum(b, node, sum, node.input(2), node.input(3), node.attributes.GetBool("rms"));
}

Status EmbedLayerNormTypes(ShapeContext& context) {
  const size_t count = context.input_count() - kFirstLookup;
  FRIT_REQUIRE(count == 4 || count == 6, "has ", count, " lookup inputs, expected 2 or 3 pairs of a table and its ids");
  for (size_t table = kFirstLookup; table < context.input_count(); table += 2) {
    FRIT_REQUIRE(context.dtype(table) == context.dtype(0), "a table is ", context.dtype(table), ", expected ",
                 context.dtype(0));
    FRIT_REQUIRE(kIndexTypes.contains(context.dtype(table + 1)), "ids are ", context.dtype(table + 1),
                 ", expected int32 or int64");
  }
  return OkStatus();
}

Status EmbedLayerNormShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(0, 1));
  const Dim width = context.shape(0)[0];
  FRIT_TRY(context.RequireShape(1, {width}));
  Dims shape;
  for (size_t table = kFirstLookup; table < context.input_count(); table += 2) {
    FRIT_TRY(context.RequireRank(table, 2));
    FRIT_TRY(context.RequireShape(table, {context.shape(table)[0], width}));
    FRIT_REQUIRE(context.rank(table + 1) <= 2, "ids have rank ", context.rank(table + 1), ", expected at most 2");
    FRIT_ASSIGN(shape, BroadcastShapes(shape, context.shape(table + 1)));
  }
  shape.push_back(width);
  context.SetShape(0, shape);
  context.SetShape(1, shape);
  return OkStatus();
}

StatusOr<Values> DecomposeEmbedLayerNorm(Builder& b, const Node& node) {
  Value* sum = nullptr;
  for (size_t table = kFirstLookup; table < node.inputs().size(); table += 2) {
    Value* rows = b.Op("Gather", {node.input(table), node.input(table + 1)});
    sum = sum == nullptr ? rows : b.Op("Add", {sum, rows});
  }
  return NormalizedAndSum(b, node, sum, node.input(0), node.input(1), /*rms=*/false);
}

OpDef& NormalizesTrailingAxes(OpDef& def) {
  return def.Attr("axis", -1)
      .Attr("epsilon", 1e-5)
      .Attr("stash_type", kFloat32)
      .Types(StatisticTypes)
      .Shapes(LayerNormShapes)
      .Decompose(DecomposeLayerNorm);
}

}  // namespace

void DefineLayerNorms(OpRegistry& ops) {
  NormalizesTrailingAxes(ops.Define("LayerNormalization"))
      .Input("X", kFloatTypes)
      .Input("Scale", SameAs(0))
      .Input("B?", SameAs(0))
      .Output("Y")
      .Output("Mean?", kFloatTypes)
      .Output("InvStdDev?", kFloatTypes);
  NormalizesTrailingAxes(ops.Define("RMSNormalization"))
      .Input("X", kFloatTypes)
      .Input("scale", kFloatTypes)
      .Output("Y", SameAs(1));
  ops.Define("frit.SkipLayerNormalization")
      .Input("x", kFloatTypes)
      .Input("skip", SameAs(0))
      .Input("scale", SameAs(0))
      .Input("bias?", SameAs(0))
      .Output("y")
      .Output("sum?")
      .Attr("epsilon", 1e-5)
      .Attr("rms", 0)
      .Shapes(SkipLayerNormShapes)
      .Decompose(DecomposeSkipLayerNorm);
  ops.Define("frit.EmbedLayerNormalization")
      .Input("scale", kFloatTypes)
      .Input("bias?", SameAs(0))
      .Input("lookups...", kFloatTypes | kIndexTypes)
      .Output("y")
      .Output("sum?")
      .Attr("epsilon", 1e-5)
      .Types(EmbedLayerNormTypes)
      .Shapes(EmbedLayerNormShapes)
      .Decompose(DecomposeEmbedLayerNorm);
}

}  // namespace frit::ops
