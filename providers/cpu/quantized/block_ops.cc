#include "providers/cpu/quantized/block_ops.h"

#include "src/ops/math/product.h"
#include "src/ops/shape_context.h"

namespace frit::cpu {
namespace {

OpDef& WithBlockAttributes(OpDef& def) {
  return def.RequiredAttr("depth", AttributeType::kInt)
      .RequiredAttr("bits", AttributeType::kInt)
      .RequiredAttr("block_size", AttributeType::kInt)
      .Attr("int8_activations", 0);
}

// The weights passed the rule of the nodes that these come from.
Status Int4ProductsShapes(ShapeContext& context) {
  for (size_t i = 0; i < context.output_count(); ++i) {
    const Dims weight = {context.attributes().GetInt("depth"), context.shape(ops::kLevels + i * kInputsPerProduct)[0]};
    FRIT_ASSIGN(Dims shape, ops::ProductShape(context.shape(ops::kActivations), weight));
    context.SetShape(i, std::move(shape));
  }
  return OkStatus();
}

Status BlockLookupTypes(ShapeContext& context) {
  context.output(0).dtype = context.dtype(context.attributes().GetInt("table"));
  return OkStatus();
}

Status BlockLookupShapes(ShapeContext& context) {
  Dims shape = context.shape(0);
  for (const int64_t extent : context.attributes().GetInts("row")) shape.emplace_back(extent);
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

}  // namespace

const OpDef& Int4ProductsOp() {
  static OpRegistry registry;
  static const OpDef& definition = WithBlockAttributes(registry.Define("cpu.Int4Products"))
                                       .Input("x", kFloat32)
                                       .Input("weights?...", kUint8 | kFloat32)
                                       .Output("y...", kFloat32)
                                       .Attr("gate", 0)
                                       .Attr("alpha", 1.0)
                                       .Shapes(Int4ProductsShapes);
  return definition;
}

const OpDef& BlockLookupOp() {
  static OpRegistry registry;
  static const OpDef& definition = WithBlockAttributes(registry.Define("cpu.BlockLookup"))
                                       .Input("ids", kIndexTypes)
                                       .Input("weight", kUint8)
                                       .Input("scales", kFloat32)
                                       .Input("zero_points?", kFloat32)
                                       .Output("rows", kUint8 | kFloat32)
                                       .RequiredAttr("table", AttributeType::kInt)
                                       .RequiredAttr("row", AttributeType::kInts)
                                       .Types(BlockLookupTypes)
                                       .Shapes(BlockLookupShapes);
  return definition;
}

}  // namespace frit::cpu
