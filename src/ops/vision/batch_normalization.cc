#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status BatchNormalizationShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 1));
  FRIT_REQUIRE(context.attributes().GetBool("training_mode") || (!context.has_output(1) && !context.has_output(2)),
               "the running statistics are results only with training_mode=1");
  const Dims channels = {context.rank(0) > 1 ? context.shape(0)[1] : Dim(1)};
  for (size_t input = 1; input < 5; ++input) FRIT_TRY(context.RequireShape(input, channels));
  context.SetShape(0, context.shape(0));
  context.SetShape(1, channels);
  context.SetShape(2, channels);
  return OkStatus();
}

StatusOr<Values> DecomposeBatchNormalization(Builder& b, const Node& node) {
  Value* input = node.input(0);
  const DataType type = input->dtype() == kFloat64 ? kFloat64 : kFloat32;
  Value* x = b.Cast(input, type);
  if (!input->has_shape()) x = b.Reshape(x, {0, 0, -1});
  const size_t rank = input->has_shape() ? input->rank() : 3;
  Shape per_channel = {-1};
  Shape other_axes = {0};
  for (size_t axis = 2; axis < rank; ++axis) {
    per_channel.push_back(1);
    other_axes.push_back(axis);
  }
  const auto parameter = [&](int index) { return b.Reshape(b.Cast(node.input(index), type), per_channel); };

  const bool training = node.attributes.GetBool("training_mode");
  Value* mean = training ? b.Op("ReduceMean", {x, b.Ints(other_axes)}) : parameter(3);
  Value* centred = b.Op("Sub", {x, mean});
  Value* variance = training ? b.Op("ReduceMean", {b.Op("Mul", {centred, centred}), b.Ints(other_axes)}) : parameter(4);
  Value* deviation = b.Op("Sqrt", {b.Op("Add", {variance, b.Scalar(node.attributes.GetFloat("epsilon"), x)})});
  Value* y = b.Op("Add", {b.Op("Mul", {centred, b.Op("Div", {parameter(1), deviation})}), parameter(2)});
  if (!input->has_shape()) y = b.Op("Reshape", {y, b.Op("Shape", {input})});

  Values results = {b.Cast(y, input->dtype())};
  const double momentum = node.attributes.GetFloat("momentum");
  for (size_t index = 1; index < node.outputs().size(); ++index) {
    Value* past = b.Op("Mul", {parameter(index + 2), b.Scalar(momentum, x)});
    Value* present = b.Op("Mul", {index == 1 ? mean : variance, b.Scalar(1 - momentum, x)});
    results.push_back(b.Cast(b.Reshape(b.Op("Add", {past, present}), {-1}), node.input(3)->dtype()));
  }
  return results;
}

// With spatial=0, every position of every channel has statistics of its own.
Status DropSpatial(Builder& b, NodeDraft& draft) {
  const Attribute* spatial = draft.attributes.Find("spatial");
  const bool per_position = spatial != nullptr && *spatial == Attribute(0);
  draft.attributes.Erase("spatial");
  draft.attributes.Erase("is_test");
  if (!per_position) return OkStatus();
  Values flat;
  for (Value* input : draft.inputs) {
    FRIT_REQUIRE(input != nullptr, "all five inputs are required");
    flat.push_back(b.Reshape(input, flat.empty() ? Shape{0, -1} : Shape{-1}));
  }
  FRIT_REQUIRE(flat.size() == 5 && draft.output_count == 1, "spatial=0 takes five inputs and gives one result");
  Value* y = b.Op("BatchNormalization", flat, draft.attributes);
  draft.results.push_back(b.Op("Reshape", {y, b.Op("Shape", {draft.inputs[0]})}));
  return OkStatus();
}

// Asking for statistics meant training. The last two of five results were the batch's own mean and, as ONNX Runtime
// and cuDNN give it, the reciprocal of its standard deviation.
Status TrainingWasImplied(Builder& b, NodeDraft& draft) {
  if (draft.output_count > 1) draft.attributes.Set("training_mode", 1);
  if (draft.output_count <= 3) return OkStatus();
  draft.results = b.MultiOp("BatchNormalization", draft.inputs, 3, draft.attributes);
  FRIT_TRY(b.status());
  const float epsilon = draft.results[0]->producer()->attributes.GetFloat("epsilon");
  // With no momentum, the running statistics are the batch's.
  draft.attributes.Set("momentum", 0.0);
  const Values batch = b.MultiOp("BatchNormalization", draft.inputs, 3, draft.attributes);
  draft.results.push_back(batch[1]);
  draft.results.push_back(b.Op("Reciprocal", {b.Op("Sqrt", {b.Op("Add", {batch[2], b.Scalar(epsilon, batch[2])})})}));
  return OkStatus();
}

}  // namespace

void DefineBatchNormalization(OpRegistry& ops) {
  ops.Define("BatchNormalization")
      .Input("X", kFloatTypes)
      .Input("scale", kFloatTypes)
      .Input("B", SameAs(1))
      .Input("input_mean", kFloatTypes)
      .Input("input_var", SameAs(3))
      .Output("Y")
      .Output("running_mean?", SameAs(3))
      .Output("running_var?", SameAs(3))
      .Attr("epsilon", 1e-5)
      .Attr("momentum", 0.9)
      .Attr("training_mode", 0)
      .Shapes(BatchNormalizationShapes)
      .Decompose(DecomposeBatchNormalization)
      .Before(9, DropSpatial)
      .Before(14, TrainingWasImplied);
}

}  // namespace frit::ops
