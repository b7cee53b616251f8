#include "src/ops/math/product.h"

#include <algorithm>
#include <array>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/tensor/operands.h"

namespace frit::ops {
namespace {

constexpr TypeSet kProductTypes = kFloatTypes | kInt32 | kInt64 | kUint32 | kUint64;
constexpr std::array<std::string_view, 7> kActivations = {"", "relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"};

// An operand's shape, with its last two axes swapped if the attribute `flag` is set.
Dims OrientedShape(const ShapeContext& context, size_t index, std::string_view flag) {
  Dims shape = context.shape(index);
  if (context.attributes().GetBool(flag)) std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

StatusOr<Value*> Oriented(Builder& b, const Node& node, size_t index, std::string_view flag) {
  Value* x = node.input(index);
  if (!node.attributes.GetBool(flag)) return x;
  if (!x->has_shape()) return Unsupported("the rank of a transposed operand must be known");
  FRIT_REQUIRE(x->rank() >= 2, "a transposed operand has rank ", x->rank(), ", expected at least 2");
  Shape order = FirstAxes(x->rank());
  std::swap(order[order.size() - 2], order.back());
  return b.Transpose(x, order);
}

Value* Scaled(Builder& b, Value* x, float factor) { return factor == 1 ? x : b.Op("Mul", {x, b.Scalar(factor, x)}); }

Status SetProductShape(ShapeContext& context, const Dims& a, const Dims& b) {
  FRIT_ASSIGN(Dims shape, ProductShape(a, b));
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

Status ResultType(ShapeContext& context) {
  const bool widens = context.attributes().GetBool("wide_result") && kHalfTypes.contains(context.dtype(0));
  context.output(0).dtype = widens ? kFloat32 : context.dtype(0);
  return OkStatus();
}

Status TransposedMatMulShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(0, 2));
  FRIT_TRY(context.RequireMinRank(1, 2));
  return SetProductShape(context, OrientedShape(context, 0, "transpose_a"), OrientedShape(context, 1, "transpose_b"));
}

StatusOr<Values> DecomposeTransposedMatMul(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * left, Oriented(b, node, 0, "transpose_a"));
  FRIT_ASSIGN(Value * right, Oriented(b, node, 1, "transpose_b"));
  const DataType dtype = node.output()->dtype();
  return Values{
      Scaled(b, b.Op("MatMul", {b.Cast(left, dtype), b.Cast(right, dtype)}), node.attributes.GetFloat("alpha"))};
}

Status LinearTypes(ShapeContext& context) {
  FRIT_TRY(ResultType(context));
  const DataType dtype = context.output(0).dtype, weight = context.dtype(1);
  FRIT_REQUIRE(weight == context.dtype(0) || (context.dtype(0) == kFloat32 && kHalfTypes.contains(weight)),
               "the weight is ", weight, ", expected ", context.dtype(0));
  for (const size_t addend : {2, 3}) {
    FRIT_REQUIRE(!context.has_input(addend) || context.dtype(addend) == dtype, "the bias or the residual is ",
                 context.dtype(addend), ", expected ", dtype);
  }
  const std::string& name = context.attributes().GetString("activation");
  FRIT_REQUIRE(std::ranges::find(kActivations, name) != kActivations.end(), "unknown activation '", name,
               "', expected relu, gelu, gelu_tanh, silu, tanh or sigmoid");
  return OkStatus();
}

Status LinearShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(1, 2));
  FRIT_TRY(SetProductShape(context, context.shape(0), OrientedShape(context, 1, "transposed")));
  const Dims& shape = *context.output(0).shape;
  FRIT_TRY(context.RequireShape(2, {shape.back()}));
  return context.RequireShape(3, shape);
}

Value* Activated(Builder& b, Value* x, const Attributes& attributes) {
  const std::string& name = attributes.GetString("activation");
  if (name.empty()) return x;
  if (name == "gelu_tanh") return b.Op("Gelu", {x}, {{"approximate", "tanh"}});
  if (name == "silu") return b.Op("frit.Silu", {x}, {{"alpha", attributes.GetFloat("alpha")}});
  return b.Op(name == "relu" ? "Relu" : name == "gelu" ? "Gelu" : name == "tanh" ? "Tanh" : "Sigmoid", {x});
}

StatusOr<Values> DecomposeLinear(Builder& b, const Node& node) {
  Value* weight = node.attributes.GetBool("transposed") ? b.Transpose(node.input(1), {1, 0}) : node.input(1);
  const DataType dtype = node.output()->dtype();
  Value* y = b.Op("MatMul", {b.Cast(node.input(0), dtype), b.Cast(weight, dtype)});
  if (node.input(2) != nullptr) y = b.Op("Add", {y, node.input(2)});
  y = Activated(b, y, node.attributes);
  return Values{node.input(3) != nullptr ? b.Op("Add", {y, node.input(3)}) : y};
}

Status GemmShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(1, 2));
  Dims a = context.shape(0);
  // ONNX Runtime takes a vector for one row, which is what a Squeeze leaves of a batch of one.
  if (a.size() == 1) {
    a.insert(a.begin(), 1);
  } else {
    FRIT_TRY(context.RequireRank(0, 2));
  }
  if (context.attributes().GetBool("transA")) std::swap(a[0], a[1]);
  FRIT_TRY(SetProductShape(context, a, OrientedShape(context, 1, "transB")));
  return context.RequireBroadcastsTo(2, *context.output(0).shape);
}

// Whether `addend` is [columns] or [1, columns].
bool IsBiasOf(const Value* addend, const Value* weight, bool transposed) {
  if (!addend->has_shape() || !weight->has_shape() || weight->rank() != 2) return false;
  const Dim& columns = weight->shape()[transposed ? 0 : 1];
  return addend->shape() == Dims{columns} || addend->shape() == Dims{1, columns};
}

StatusOr<Values> DecomposeGemm(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  const float alpha = attributes.GetFloat("alpha");
  const float beta = attributes.GetFloat("beta");
  const bool transpose_a = attributes.GetBool("transA");
  const bool transpose_b = attributes.GetBool("transB");
  const DataType dtype = node.input(0)->dtype();
  Value* left = node.input(0);
  if (!left->has_shape() || left->rank() == 1) left = b.Op("Flatten", {left}, {{"axis", -1}});
  Value* right = node.input(1);
  Value* addend = beta == 0 ? nullptr : node.input(2);

  Value* y = nullptr;
  if (!kFloatTypes.contains(dtype)) {
    y = b.Op("MatMul",
             {transpose_a ? b.Transpose(left, {1, 0}) : left, transpose_b ? b.Transpose(right, {1, 0}) : right});
    // The factors need not be whole numbers.
    if (alpha != 1 || beta != 1) y = Scaled(b, b.Cast(y, kFloat64), alpha);
  } else if (transpose_a || alpha != 1) {
    y = b.Op("frit.TransposedMatMul", {left, right},
             {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}, {"alpha", alpha}});
  } else {
    Value* bias = nullptr;
    if (addend != nullptr && IsBiasOf(addend, right, transpose_b)) {
      bias = Scaled(b, std::exchange(addend, nullptr), beta);
      if (bias->has_shape() && bias->rank() == 2) bias = b.Op("Squeeze", {bias, b.Ints({0})});
    }
    y = b.Op("frit.Linear", {left, right, bias}, {{"transposed", transpose_b}});
  }
  if (addend != nullptr) y = b.Op("Add", {y, Scaled(b, b.Cast(addend, y->dtype()), beta)});
  return Values{b.Cast(y, dtype)};
}

}  // namespace

StatusOr<Dims> ProductShape(Span<const Dim> a, Span<const Dim> b) {
  const auto describe = [&] { return StrCat("cannot multiply shapes ", ToString(a), " and ", ToString(b)); };
  FRIT_REQUIRE(!a.empty() && !b.empty(), describe(), ": an operand is a scalar");
  const size_t a_batch = a.size() - std::min<size_t>(a.size(), 2);
  const size_t b_batch = b.size() - std::min<size_t>(b.size(), 2);
  FRIT_REQUIRE(!ProvablyDifferent(a.back(), b[b_batch]), describe(), ": the inner extents differ");
  FRIT_ASSIGN(Dims shape, BroadcastShapes(a.first(a_batch), b.first(b_batch)));
  if (a.size() > 1) shape.push_back(a[a_batch]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void DefineProducts(OpRegistry& ops) {
  ops.Define("MatMul").Input("A", kProductTypes).Input("B", SameAs(0)).Output("Y").Shapes([](ShapeContext& context) {
    return SetProductShape(context, context.shape(0), context.shape(1));
  });
  ops.Define("Gemm")
      .Input("A", kProductTypes)
      .Input("B", SameAs(0))
      .Input("C?", SameAs(0))
      .Output("Y")
      .Attr("alpha", 1.0)
      .Attr("beta", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .Before(7,
              [](Builder& /*b*/, NodeDraft& draft) {
                draft.attributes.Erase("broadcast");
                return OkStatus();
              })
      .Shapes(GemmShapes)
      .Decompose(DecomposeGemm);
  ops.Define("frit.TransposedMatMul")
      .Input("a", kFloatTypes)
      .Input("b", SameAs(0))
      .Output("y")
      .Attr("transpose_a", 0)
      .Attr("transpose_b", 0)
      .Attr("alpha", 1.0)
      .Attr("wide_result", 0)  // Half factors give a float32 result.
      .Types(ResultType)
      .Shapes(TransposedMatMulShapes)
      .Decompose(DecomposeTransposedMatMul);
  ops.Define("frit.Linear")
      .Input("x", kFloatTypes)
      .Input("weight", kFloatTypes)  // Like x, or half beside a float32 x.
      .Input("bias?", kFloatTypes)
      .Input("residual?", kFloatTypes)
      .Output("y")
      .Attr("transposed", 0)
      .Attr("activation", "")
      .Attr("alpha", 1.0)
      .Attr("wide_result", 0)  // Half factors give a float32 result, and take a float32 bias and residual.
      .Types(LinearTypes)
      .Shapes(LinearShapes)
      .Decompose(DecomposeLinear);
}

}  // namespace frit::ops
