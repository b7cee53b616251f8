// Linear quantisation. Conversions lower to elementwise operators, which then run as one chain.

#include "src/ops/math/quantize.h"

#include "src/ops/families.h"
#include "src/ops/math/product.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

constexpr TypeSet kByteTypes = kInt8 | kUint8;
constexpr TypeSet kFloat8Types = kTinyFloatTypes - kFloat8E8M0 - kFloat4E2M1;
constexpr TypeSet kLevelTypes = kByteTypes | kInt16 | kUint16 | kTinyIntegerTypes | kFloat8Types | kFloat4E2M1;
constexpr TypeSet kRealTypes = kFloat32 | kHalfTypes;

// The type that an attribute names; zero stands for `fallback`.
StatusOr<DataType> ChosenType(const Attributes& attributes, std::string_view name, DataType fallback, TypeSet allowed) {
  const int64_t code = attributes.GetInt(name);
  FRIT_ASSIGN(const DataType type, code == 0 ? fallback : DataTypeFromCode(code));
  FRIT_REQUIRE(allowed.contains(type), name, " is ", type, "; expected one of ", allowed.ToString());
  return type;
}

Status QuantizeTypes(ShapeContext& context) {
  const DataType implied = context.has_input(2) ? context.dtype(2) : kUint8;
  FRIT_ASSIGN(context.output(0).dtype, ChosenType(context.attributes(), "output_dtype", implied,
                                                  context.has_input(2) ? kLevelTypes & implied : kLevelTypes));
  return OkStatus();
}

Status DequantizeTypes(ShapeContext& context) {
  const DataType implied = context.dtype(1) == kFloat8E8M0 ? kFloat32 : context.dtype(1);
  FRIT_ASSIGN(context.output(0).dtype, ChosenType(context.attributes(), "output_dtype", implied, kRealTypes));
  return OkStatus();
}

Status ConversionShapes(ShapeContext& context) {
  const int64_t block = context.attributes().GetInt("block_size");
  FRIT_REQUIRE(block >= 0, "block_size is ", block, ", but cannot be negative");
  for (const size_t parameter : {1, 2}) {
    if (!context.has_input(parameter) || !ProvablyDifferent(Product(context.shape(parameter)), 1)) continue;
    FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), context.rank(0)));
    Dims expected = context.shape(0);
    if (block == 0) {
      expected = {context.shape(0)[axis]};
    } else {
      expected[axis] = expected[axis].is_constant() ? Dim((expected[axis].value() - 1) / block + 1) : Dim::Unknown();
    }
    FRIT_TRY(context.RequireShape(parameter, expected));
  }
  return SameShapeAsInput(context);
}

// The operands of QuantizeLinear or DequantizeLinear as float32, in shapes that broadcast.
class Conversion {
 public:
  static StatusOr<Conversion> Of(Builder& b, const Node& node) {
    Conversion conversion(b, node);
    conversion.x = b.Cast(node.input(0), kFloat32);
    if (const std::optional<Shape> blocks = conversion.WholeBlocks()) conversion.x = b.Reshape(conversion.x, *blocks);
    FRIT_ASSIGN(conversion.scale, conversion.Spread(node.input(1)));
    FRIT_ASSIGN(conversion.zero_point, conversion.Spread(node.input(2)));
    return conversion;
  }

  Values Finish(Value* y) const { return {WholeBlocks() ? b_.Reshape(y, *ToShape(node_.input(0)->shape())) : y}; }

  Value* x = nullptr;
  Value* scale = nullptr;
  Value* zero_point = nullptr;  // May be null.

 private:
  Conversion(Builder& b, const Node& node)
      : b_(b), node_(node), axis_(node.attributes.GetInt("axis")), block_(node.attributes.GetInt("block_size")) {}

  // The input's shape with its axis split into blocks, where that is known to be possible.
  std::optional<Shape> WholeBlocks() const {
    std::optional<Shape> shape = node_.input(0)->has_shape() ? ToShape(node_.input(0)->shape()) : std::nullopt;
    if (block_ <= 0 || !shape || ElementCount(*shape) == 0) return std::nullopt;
    const StatusOr<int> axis = NormalizeAxis(axis_, shape->size());
    if (!axis.ok() || (*shape)[*axis] % block_ != 0) return std::nullopt;
    (*shape)[*axis] /= block_;
    shape->insert(shape->begin() + *axis + 1, block_);
    return shape;
  }

  StatusOr<Value*> Spread(Value* parameter) const {
    if (parameter == nullptr) return parameter;
    parameter = b_.Cast(parameter, kFloat32);
    if (parameter->has_shape() && Product(parameter->shape()) == 1) return b_.Reshape(parameter, {});
    if (block_ > 0) {
      if (WholeBlocks()) return b_.Unsqueeze(parameter, {axis_ < 0 ? axis_ : axis_ + 1});
      Value* positions = b_.Op("Range", {b_.Int(0), b_.Reshape(b_.Extent(x, axis_), {}), b_.Int(1)});
      return b_.Op("Gather", {parameter, b_.Op("Div", {positions, b_.Int(block_)})}, {{"axis", axis_}});
    }
    if (!x->has_shape()) return Unsupported("quantisation along an axis needs an input of known rank");
    // Without the axis, the parameter can only be one for the whole tensor.
    if (!NormalizeAxis(axis_, x->rank()).ok() && !(parameter->has_shape() && ToShape(parameter->shape()))) {
      return b_.Reshape(parameter, {});
    }
    FRIT_ASSIGN(const int axis, NormalizeAxis(axis_, x->rank()));
    Shape column(x->rank() - axis, 1);
    column[0] = -1;
    return b_.Reshape(parameter, column);
  }

  Builder& b_;
  const Node& node_;
  int64_t axis_;
  int64_t block_;
};

StatusOr<Values> DecomposeQuantize(Builder& b, const Node& node) {
  FRIT_ASSIGN(const Conversion conversion, Conversion::Of(b, node));
  const DataType scale_type = kRealTypes.contains(node.input(1)->dtype()) ? node.input(1)->dtype() : kFloat32;
  FRIT_ASSIGN(const DataType precision, ChosenType(node.attributes, "precision", scale_type, kFloatTypes));
  Value* y = b.Op("Div", {conversion.x, conversion.scale});
  if (kHalfTypes.contains(precision)) y = b.Cast(b.Cast(y, precision), kFloat32);

  const DataType to = node.output()->dtype();
  const bool is_integer = !kTinyFloatTypes.contains(to);
  if (is_integer) y = b.Op("Round", {y});
  if (conversion.zero_point != nullptr) y = b.Op("Add", {y, conversion.zero_point});
  if (is_integer) {
    const double levels = 1 << StoredBits(to);
    const double lowest = (kSignedTypes | kInt4 | kInt2).contains(to) ? -levels / 2 : 0;
    y = b.Op("Clip", {y, b.Scalar(lowest, y), b.Scalar(lowest + levels - 1, y)});
  }
  return conversion.Finish(b.Op("Cast", {y}, {{"to", to}, {"saturate", node.attributes.GetInt("saturate")}}));
}

StatusOr<Values> DecomposeDequantize(Builder& b, const Node& node) {
  FRIT_ASSIGN(const Conversion conversion, Conversion::Of(b, node));
  Value* centred = conversion.zero_point != nullptr ? b.Op("Sub", {conversion.x, conversion.zero_point}) : conversion.x;
  return conversion.Finish(b.Cast(b.Op("Mul", {centred, conversion.scale}), node.output()->dtype()));
}

Status DynamicQuantizeShapes(ShapeContext& context) {
  context.SetShape(1, {});
  context.SetShape(2, {});
  return SameShapeAsInput(context);
}

// A zero point serves the whole operand, or each row of the left one, or each column of the right one.
Status MatMulIntegerShapes(ShapeContext& context) {
  FRIT_ASSIGN(Dims shape, ProductShape(context.shape(0), context.shape(1)));
  context.SetShape(0, std::move(shape));
  for (const size_t operand : {0, 1}) {
    Dims lines = context.shape(operand);
    lines[operand == 0 || lines.size() == 1 ? lines.size() - 1 : lines.size() - 2] = 1;
    if (operand == 0 && context.has_input(2) && context.rank(2) == 1 && lines.size() > 1) lines.pop_back();
    FRIT_TRY(context.RequireBroadcastsTo(operand + 2, lines));
  }
  return OkStatus();
}

Status QLinearMatMulShapes(ShapeContext& context) {
  FRIT_ASSIGN(Dims shape, ProductShape(context.shape(0), context.shape(3)));
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

StatusOr<Values> DecomposeQLinearMatMul(Builder& b, const Node& node) {
  const auto real = [&](size_t input) { return b.Cast(node.input(input), kFloat32); };
  const auto by_row = [&](Value* x) {
    if (!x->has_shape() || x->rank() != 1) return x;
    return x->shape()[0] == 1 ? b.Reshape(x, {}) : b.Unsqueeze(x, {1});
  };
  Value* sums = nullptr;
  if (kByteTypes.contains(node.input(0)->dtype()) && kByteTypes.contains(node.input(3)->dtype())) {
    sums = b.Cast(b.Op("MatMulInteger", {node.input(0), node.input(3), node.input(2), node.input(5)}), kFloat32);
  } else {
    sums = b.Op("MatMul", {b.Op("Sub", {real(0), by_row(real(2))}), b.Op("Sub", {real(3), real(5)})});
  }
  Value* y = b.Op("Mul", {sums, b.Op("Div", {b.Op("Mul", {by_row(real(1)), real(4)}), by_row(real(6))})});
  return Values{b.Op("QuantizeLinear", {y, b.Scalar(1, y), node.input(7)}, {{"axis", -2}})};
}

Status QuantizedAddShapes(ShapeContext& context) {
  FRIT_TRY(RequireSingle(context, {1, 2, 4, 5, 6, 7}));
  FRIT_TRY(context.RequireShape(3, context.shape(0)));
  return SameShapeAsInput(context);
}

StatusOr<Values> DecomposeQuantizedAdd(Builder& b, const Node& node) {
  const auto real = [&](size_t first) {
    return b.Op("DequantizeLinear", {node.input(first), node.input(first + 1), node.input(first + 2)});
  };
  return Values{BoundAndQuantize(b, node, b.Op("Add", {real(0), real(3)}), 6)};
}

}  // namespace

OpDef& WithBounds(OpDef& def) {
  return def.OptionalAttr("min", AttributeType::kFloat).OptionalAttr("max", AttributeType::kFloat);
}

Value* BoundAndQuantize(Builder& b, const Node& node, Value* x, size_t scale) {
  const Attributes& bounds = node.attributes;
  const auto bound = [&](std::string_view name) {
    return bounds.Has(name) ? b.Scalar(bounds.GetFloat(name), x) : nullptr;
  };
  if (bounds.Has("min") || bounds.Has("max")) x = b.Op("Clip", {x, bound("min"), bound("max")});
  return node.input(scale) != nullptr ? b.Op("QuantizeLinear", {x, node.input(scale), node.input(scale + 1)}) : x;
}

Status RequireSingle(const ShapeContext& context, std::initializer_list<size_t> inputs) {
  for (const size_t input : inputs) {
    if (!context.has_input(input) || !ProvablyDifferent(Product(context.shape(input)), 1)) continue;
    FRIT_TRY(context.RequireShape(input, {}));
  }
  return OkStatus();
}

void DefineQuantization(OpRegistry& ops) {
  ops.Define("QuantizeLinear")
      .Input("x", kRealTypes | kInt32)
      .Input("y_scale", kRealTypes | kInt32 | kFloat8E8M0)
      .Input("y_zero_point?", kLevelTypes)
      .Output("y", kLevelTypes)
      .Attr("axis", 1)
      .Attr("block_size", 0)
      .Attr("output_dtype", 0)
      .Attr("precision", 0)
      .Attr("saturate", 1)
      .Types(QuantizeTypes)
      .Shapes(ConversionShapes)
      .Decompose(DecomposeQuantize);
  ops.Define("DequantizeLinear")
      .Input("x", kLevelTypes | kInt32)
      .Input("x_scale", kRealTypes | kFloat8E8M0)
      .Input("x_zero_point?", SameAs(0))
      .Output("y", kRealTypes)
      .Attr("axis", 1)
      .Attr("block_size", 0)
      .Attr("output_dtype", 0)
      .Types(DequantizeTypes)
      .Shapes(ConversionShapes)
      .Decompose(DecomposeDequantize);
  ops.Define("DynamicQuantizeLinear")
      .Input("x", kFloat32)
      .Output("y", kUint8)
      .Output("y_scale", kFloat32)
      .Output("y_zero_point", kUint8)
      .Shapes(DynamicQuantizeShapes);
  ops.Define("MatMulInteger")
      .Input("A", kByteTypes)
      .Input("B", kByteTypes)
      .Input("a_zero_point?", SameAs(0))
      .Input("b_zero_point?", SameAs(1))
      .Output("Y", kInt32)
      .Shapes(MatMulIntegerShapes);
  ops.Define("QLinearMatMul")
      .Input("a", kByteTypes | kFloat8Types)
      .Input("a_scale", kRealTypes)
      .Input("a_zero_point", SameAs(0))
      .Input("b", kByteTypes | kFloat8Types)
      .Input("b_scale", SameAs(1))
      .Input("b_zero_point", SameAs(3))
      .Input("y_scale", SameAs(1))
      .Input("y_zero_point", kByteTypes | kFloat8Types)
      .Output("y", SameAs(7))
      .Shapes(QLinearMatMulShapes)
      .Decompose(DecomposeQLinearMatMul);
  // The sum of two dequantised tensors of one shape, clipped to the bounds and quantised again.
  WithBounds(ops.Define("frit.QuantizedAdd"))
      .Input("a", kByteTypes)
      .Input("a_scale", kFloat32)
      .Input("a_zero_point?", SameAs(0))
      .Input("b", kByteTypes)
      .Input("b_scale", kFloat32)
      .Input("b_zero_point?", SameAs(3))
      .Input("y_scale", kFloat32)
      .Input("y_zero_point", kByteTypes)
      .Output("y", SameAs(7))
      .Shapes(QuantizedAddShapes)
      .Decompose(DecomposeQuantizedAdd);
}

}  // namespace frit::ops
