#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

// The one integer of an input; unknown until plan time unless it is a constant or an expression.
StatusOr<Dim> ScalarAtLeast(const ShapeContext& context, size_t index, int64_t lowest) {
  const std::string& name = context.node().def().input(index)->name;
  FRIT_TRY(context.RequireOneElement(index));
  const Dims* elements = context.elements(index);
  if (elements == nullptr) return Dim::Unknown();
  const Dim& value = elements->front();
  FRIT_REQUIRE(!ProvablyLessOrEqual(value, lowest - 1), name, " is ", value, ", but must be at least ", lowest);
  return value;
}

Status RequireRealOrComplex(const Dims& shape) {
  FRIT_REQUIRE(!ProvablyDifferent(shape.back(), 1) || !ProvablyDifferent(shape.back(), 2), "the signal has shape ",
               ToString(shape), ", but its last extent must be 1 (real) or 2 (complex)");
  return OkStatus();
}

Status DftShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 2));
  Dims shape = context.shape(0);
  FRIT_TRY(RequireRealOrComplex(shape));
  const auto rank = static_cast<int64_t>(shape.size());
  FRIT_ASSIGN(const Dim given_axis, context.has_input(2) ? ScalarAtLeast(context, 2, -rank) : Dim(-2));
  if (!given_axis.is_constant()) {
    context.SetRank(0, rank);
    return OkStatus();
  }
  FRIT_ASSIGN(const int axis, NormalizeAxis(given_axis.value(), rank));
  FRIT_REQUIRE(axis != rank - 1, "axis is the last one, which holds real and imaginary parts");

  const bool onesided = context.attributes().GetBool("onesided");
  const bool real_result = onesided && context.attributes().GetBool("inverse");
  const Dim natural = real_result ? Max(2 * (shape[axis] - 1), 0) : shape[axis];
  FRIT_ASSIGN(const Dim length, context.has_input(1) ? ScalarAtLeast(context, 1, 1) : natural);
  FRIT_REQUIRE(length != Dim(0), "the transform would have no samples: the signal has shape ", ToString(shape));
  shape[axis] = onesided && !real_result ? FloorDiv(length, 2) + 1 : length;
  shape.back() = real_result ? 1 : 2;
  context.SetShape(0, shape);
  return OkStatus();
}

Status StftShapes(ShapeContext& context) {
  const Dims& signal = context.shape(0);
  // PyTorch's exporter leaves out the last axis of a real signal.
  if (signal.size() != 2) {
    FRIT_TRY(context.RequireRank(0, 3));
    FRIT_TRY(RequireRealOrComplex(signal));
  }
  FRIT_TRY(context.RequireRank(2, 1));
  const Dim& natural = context.has_input(2) ? context.shape(2)[0] : signal[1];
  FRIT_ASSIGN(const Dim length, context.has_input(3) ? ScalarAtLeast(context, 3, 1) : natural);
  FRIT_TRY(context.RequireShape(2, {length}));
  FRIT_REQUIRE(length != Dim(0) && !ProvablyLessOrEqual(signal[1] + 1, length), "a frame has ", length,
               " samples, but must have between 1 and the signal's ", signal[1]);
  FRIT_ASSIGN(const Dim step, ScalarAtLeast(context, 1, 1));
  const Dim bins = context.attributes().GetBool("onesided") ? FloorDiv(length, 2) + 1 : length;
  context.SetShape(0, {signal[0], FloorDiv(signal[1] - length, step) + 1, bins, 2});
  return OkStatus();
}

Status TypeFromAttribute(ShapeContext& context) {
  FRIT_ASSIGN(const DataType type, DataTypeFromCode(context.attributes().GetInt("output_datatype")));
  FRIT_REQUIRE(kNumberTypes.contains(type), "output_datatype is ", type, ", but must be a type of number");
  context.output(0).dtype = type;
  return OkStatus();
}

Status WindowShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dim size, ScalarAtLeast(context, 0, 0));
  context.SetShape(0, {size});
  return OkStatus();
}

Status MelWeightMatrixShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dim bands, ScalarAtLeast(context, 0, 0));
  FRIT_ASSIGN(const Dim length, ScalarAtLeast(context, 1, 0));
  FRIT_TRY(ScalarAtLeast(context, 2, 1).status());
  for (const size_t edge : {3, 4}) FRIT_TRY(context.RequireBroadcastsTo(edge, {1}));
  context.SetShape(0, {FloorDiv(length, 2) + 1, bands});
  return OkStatus();
}

OpDef& DefineGenerator(OpRegistry& ops, std::string_view name, Status (*shapes)(ShapeContext&)) {
  return ops.Define(name)
      .Output("output", kNumberTypes)
      .Attr("output_datatype", 1)
      .Types(TypeFromAttribute)
      .Shapes(shapes);
}

}  // namespace

void DefineFourier(OpRegistry& ops) {
  ops.Define("DFT")
      .Input("input", kFloatTypes)
      .PlanInput("dft_length?", kIndexTypes)
      .PlanInput("axis?")
      .Output("output")
      .Attr("inverse", 0)
      .Attr("onesided", 0)
      .Shapes(DftShapes)
      .Before(20,
              [](Builder& /*builder*/, NodeDraft& draft) {
                if (!draft.attributes.Has("axis")) draft.attributes.Set("axis", 1);
                return OkStatus();
              })
      .InputWasAttr(20, 2, "axis");
  ops.Define("STFT")
      .Input("signal", kFloatTypes)
      .PlanInput("frame_step", kIndexTypes)
      .Input("window?", SameAs(0))
      .PlanInput("frame_length?", kIndexTypes)
      .Output("output")
      .Attr("onesided", 1)
      .Shapes(StftShapes);
  for (const char* name : {"HannWindow", "HammingWindow", "BlackmanWindow"}) {
    DefineGenerator(ops, name, WindowShapes).PlanInput("size", kIndexTypes).Attr("periodic", 1);
  }
  DefineGenerator(ops, "MelWeightMatrix", MelWeightMatrixShapes)
      .PlanInput("num_mel_bins", kIndexTypes)
      .PlanInput("dft_length", SameAs(0))
      .PlanInput("sample_rate", SameAs(0))
      .PlanInput("lower_edge_hertz", kFloatTypes)
      .PlanInput("upper_edge_hertz", SameAs(3));
}

}  // namespace frit::ops
