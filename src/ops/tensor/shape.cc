#include <algorithm>

#include "src/graph/attribute_tensor.h"
#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status SetList(ShapeContext& context, Span<const Dim> elements, bool scalar) {
  FRIT_REQUIRE(!scalar || elements.size() == 1, "a scalar has one element, not ", elements.size());
  context.SetShape(0, scalar ? Dims() : Dims{static_cast<int64_t>(elements.size())});
  context.SetElements(0, {elements.begin(), elements.end()});
  return OkStatus();
}

Status ShapeShapes(ShapeContext& context) {
  const auto rank = static_cast<int64_t>(context.rank(0));
  const auto clamp = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = clamp(context.attributes().GetInt("start"));
  const int64_t end = context.attributes().Has("end") ? clamp(context.attributes().GetInt("end")) : rank;
  return SetList(context, absl::MakeConstSpan(context.shape(0)).subspan(start, std::max(end, start) - start), false);
}

Status SizeShapes(ShapeContext& context) { return SetList(context, {Product(context.shape(0))}, true); }

Status DimsShapes(ShapeContext& context) {
  return SetList(context, context.attributes().GetDims("dims"), context.attributes().GetBool("scalar"));
}

// In every version, a Constant node is only a way to write down a tensor.
Status BecomeConstant(Builder& builder, NodeDraft& draft) {
  const auto& entries = draft.attributes.entries();
  FRIT_REQUIRE(entries.size() == 1, "expected exactly one attribute, found ", entries.size());
  FRIT_ASSIGN(Tensor tensor, ToTensor(entries[0].value));
  draft.results = {builder.Constant(std::move(tensor))};
  return OkStatus();
}

}  // namespace

void DefineShapeOps(OpRegistry& ops) {
  ops.Define("Shape")
      .Input("data")
      .Output("shape", kInt64)
      .Attr("start", 0)
      .OptionalAttr("end", AttributeType::kInt)
      .Is(Trait::kShapeOnly)
      .Shapes(ShapeShapes);
  ops.Define("Size").Input("data").Output("size", kInt64).Is(Trait::kShapeOnly).Shapes(SizeShapes);
  // What shape arithmetic becomes: expressions over the input symbols, which each plan evaluates.
  ops.Define("frit.Dims")
      .Output("values", kInt64)
      .RequiredAttr("dims", AttributeType::kDims)
      .Attr("scalar", 0)
      .Is(Trait::kShapeOnly)
      .Shapes(DimsShapes);
  ops.Define("Constant")
      .Output("output", kAllTypes)
      .OptionalAttr("value", AttributeType::kTensor)
      .OptionalAttr("sparse_value", AttributeType::kTensor)
      .OptionalAttr("value_float", AttributeType::kFloat)
      .OptionalAttr("value_floats", AttributeType::kFloats)
      .OptionalAttr("value_int", AttributeType::kInt)
      .OptionalAttr("value_ints", AttributeType::kInts)
      .OptionalAttr("value_string", AttributeType::kString)
      .OptionalAttr("value_strings", AttributeType::kStrings)
      .Before(std::numeric_limits<int>::max(), BecomeConstant);
  // Partitioning puts these on the borders between memories, and the runtime carries them out.
  for (const std::string_view name : {"frit.CopyToDevice", "frit.CopyToHost"}) {
    ops.Define(name).Input("source").Output("copy").Shapes(SameShapeAsInput).Internal();
  }
}

}  // namespace frit::ops
