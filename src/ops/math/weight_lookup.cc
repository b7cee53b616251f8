#include "src/ops/math/weight_lookup.h"

#include "src/ops/shape_context.h"

namespace frit {
namespace {

Status WeightLookupShapes(ShapeContext& context) {
  Dims shape = context.shape(1);
  shape.push_back(context.shape(0)[context.attributes().GetBool("transposed") ? 1 : 0]);
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

}  // namespace

const OpDef& WeightLookupOp() {
  static OpRegistry registry;
  static const OpDef& definition = registry.Define("frit.WeightLookup")
                                       .Input("weight", kFloat32 | kHalfTypes)
                                       .Input("ids", kInt64)
                                       .Output("rows", kFloat32)
                                       .Attr("transposed", 0)
                                       .Shapes(WeightLookupShapes);
  return definition;
}

}  // namespace frit
