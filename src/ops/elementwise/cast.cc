#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/elementwise/shape_arithmetic.h"
#include "src/ops/families.h"

namespace frit::ops {
namespace {

constexpr TypeSet kCastTypes = kAllTypes - kComplexTypes;

Status CastTypes(ShapeContext& context) {
  FRIT_ASSIGN(const DataType to, DataTypeFromCode(context.attributes().GetInt("to")));
  FRIT_REQUIRE(kCastTypes.contains(to), "cannot cast to ", to);
  FRIT_TRY(RequireChoice(context.attributes(), "round_mode", {"up", "down", "nearest"}));
  context.output(0).dtype = to;
  return OkStatus();
}

StatusOr<Values> DecomposeCastLike(Builder& builder, const Node& node) {
  Attributes attributes = node.attributes;
  attributes.Set("to", node.input(1)->dtype());
  return Values{builder.Op("Cast", {node.input(0)}, std::move(attributes))};
}

Status BitCastTypes(ShapeContext& context) {
  FRIT_ASSIGN(const DataType to, DataTypeFromCode(context.attributes().GetInt("to")));
  FRIT_REQUIRE(to != kString && StoredBits(to) == StoredBits(context.dtype(0)), "cannot reinterpret ", context.dtype(0),
               " as ", to, "; expected a type of ", StoredBits(context.dtype(0)), " bits");
  context.output(0).dtype = to;
  return OkStatus();
}

}  // namespace

void DefineCasts(OpRegistry& ops) {
  ops.Define("Cast")
      .Input("input", kCastTypes)
      .Output("output", kCastTypes)
      .RequiredAttr("to", AttributeType::kInt)
      .Attr("saturate", 1)
      .Attr("round_mode", "up")
      .Is(Trait::kElementwise)
      .Types(CastTypes)
      .Shapes(ElementwiseShapes);
  ops.Define("CastLike")
      .Input("input", kCastTypes)
      .Input("target_type", kCastTypes)
      .Output("output", SameAs(1))
      .Attr("saturate", 1)
      .Attr("round_mode", "up")
      .Shapes(SameShapeAsInput)
      .Decompose(DecomposeCastLike);
  ops.Define("BitCast")
      .Input("input", kAllTypes - kString)
      .Output("output", kAllTypes - kString)
      .RequiredAttr("to", AttributeType::kInt)
      .Is(Trait::kElementwise)
      .Types(BitCastTypes)
      .Shapes(SameShapeAsInput);
}

}  // namespace frit::ops
