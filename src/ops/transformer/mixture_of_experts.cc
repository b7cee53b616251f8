#include "src/ops/transformer/mixture_of_experts.h"

#include <cstring>
#include <limits>

#include "src/ops/lazy_weight.h"
#include "src/ops/shape_context.h"
#include "src/ops/transformer/lowering.h"

namespace frit::ops::experts {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Status CheckProjection(const ShapeContext& context, Input projection, int64_t experts, int64_t columns, int64_t depth) {
  FRIT_TRY(context.RequireShape(IndexOf(projection, kBias), {experts, columns}));
  const bool is_quantized = context.dtype(projection) == kUint8;
  FRIT_REQUIRE(context.has_input(IndexOf(projection, kScales)) == is_quantized &&
                   (is_quantized || !context.has_input(IndexOf(projection, kZeroPoints))),
               "uint8 weights need scales, and others take neither scales nor zero points");
  if (!is_quantized) return context.RequireShape(projection, {experts, columns, depth});
  FRIT_ASSIGN(const BlockFormat format, FormatOf(context.node(), projection));
  FRIT_TRY(context.RequireShape(projection, {experts, columns, format.blocks(depth), format.block_bytes()}));
  for (const size_t input : {IndexOf(projection, kScales), IndexOf(projection, kZeroPoints)}) {
    if (!context.has_input(input)) continue;
    FRIT_TRY(context.RequireRank(input, 3));
    FRIT_TRY(context.RequireShape(input, {experts, columns, context.shape(input)[2] == 1 ? 1 : format.blocks(depth)}));
  }
  return OkStatus();
}

StatusOr<Shape> WeightShape(const Node& node, Input projection) {
  const Value* weight = node.input(projection);
  const std::optional<Shape> shape = weight->has_shape() ? ToShape(weight->shape()) : std::nullopt;
  FRIT_REQUIRE(shape && shape->size() == (weight->dtype() == kUint8 ? 4 : 3) && ElementCount(*shape) > 0,
               "the experts' weights are ", weight->fact.ToString(),
               ", but must have a fixed shape of rank 3, or 4 if quantised, and not be empty");
  return *shape;
}

bool IsGated(const Node& node) { return !node.attributes.GetString("gating").empty(); }

Status MixtureShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const std::string &gating = attributes.GetString("gating"), &activation = attributes.GetString("activation");
  FRIT_REQUIRE(gating.empty() || gating == "interleaved" || gating == "halves", "gating '", gating, "' is unknown");
  FRIT_REQUIRE(activation.empty() || activation == "relu" || activation == "gelu_tanh" || activation == "silu",
               "activation '", activation, "' is unknown");
  FRIT_ASSIGN(const Shape up, WeightShape(context.node(), kUp));
  FRIT_ASSIGN(const Shape down, WeightShape(context.node(), kDown));
  const int64_t experts = up[0], hidden = down[1], parts = IsGated(context.node()) ? 2 : 1;
  const int64_t top_k = attributes.GetInt("top_k");
  FRIT_REQUIRE(top_k >= 1 && top_k <= experts, "cannot choose ", top_k, " of ", experts, " experts");
  FRIT_REQUIRE(!attributes.GetBool("sparse_mixer") || (top_k == 2 && !context.has_input(kShares)),
               "the sparse mixer chooses 2 experts, and by their logits alone");
  FRIT_TRY(CheckProjection(context, kUp, experts, up[1] / parts * parts, hidden));
  FRIT_TRY(CheckProjection(context, kDown, experts, hidden, up[1] / parts));

  FRIT_TRY(context.RequireMinRank(kRows, 2));
  Dims shape = context.shape(kRows);
  shape.back() = experts;
  FRIT_TRY(context.RequireShape(kLogits, shape));
  FRIT_TRY(context.RequireShape(kShares, shape));
  shape.back() = hidden;
  FRIT_TRY(context.RequireShape(kRows, shape));
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

Value* SumOfLastAxis(Builder& b, Value* x) { return b.Op("ReduceSum", {x, b.Ints({-1})}); }

Value* SparseMixerShares(Builder& b, Value* logits, Value* chosen) {
  Values shares;
  for (const int64_t place : {0, 1}) {
    Value* expert = b.Slice(chosen, -1, place, place + 1);
    Value* best = b.Op("GatherElements", {logits, expert}, {{"axis", -1}});
    Value* gap = b.Op("Sub", {best, logits});
    Value* margin = b.Op("Mul", {b.Op("Max", {b.Op("Abs", {logits}), best}), b.Scalar(kSparseMixerMargin, logits)});
    Value* terms = b.Op("Where", {b.Op("Greater", {gap, margin}), b.Scalar(0, gap), b.Op("Exp", {b.Op("Neg", {gap})})});
    shares.push_back(b.Op("Reciprocal", {SumOfLastAxis(b, terms)}));
    Value* taken = b.Op("Expand", {b.Scalar(-kInfinity, logits), b.Op("Shape", {expert})});
    logits = b.Op("ScatterElements", {logits, expert, taken}, {{"axis", -1}});
  }
  return Concat(b, shares, -1);
}

// [..., experts], and zero for those that are not chosen.
Value* Route(Builder& b, const Node& node, int64_t experts) {
  Value* logits = b.Cast(node.input(kLogits), kFloat32);
  // TopK prefers the earlier of equals.
  Value* reversed = b.Slice(logits, -1, -1, std::numeric_limits<int64_t>::min(), -1);
  Value* places = b.MultiOp("TopK", {reversed, b.Ints({node.attributes.GetInt("top_k")})}, 2)[1];
  Value* chosen = b.Op("Sub", {b.Int(experts - 1), places});
  Value* shares = nullptr;
  if (node.attributes.GetBool("sparse_mixer")) {
    shares = SparseMixerShares(b, logits, chosen);
  } else {
    Value* all = node.input(kShares) != nullptr ? b.Cast(node.input(kShares), kFloat32) : b.Op("Softmax", {logits});
    shares = b.Op("GatherElements", {all, chosen}, {{"axis", -1}});
  }
  if (node.attributes.GetBool("normalize")) {
    Value* sum = SumOfLastAxis(b, shares);
    shares = b.Op("Div", {shares, b.Op("Where", {b.Op("Equal", {sum, b.Scalar(0, sum)}), b.Scalar(1, sum), sum})});
  }
  return b.Op("ScatterElements", {Zeros(b, {b.Op("Shape", {logits})}, logits), chosen, shares}, {{"axis", -1}});
}

// Nothing folds constants after a provider has asked for the decomposition, so these two keep a weight constant.

Value* ReshapeWeight(Builder& b, Value* x, const Shape& shape) {
  return x->constant() != nullptr ? b.Constant(x->constant()->Reshaped(shape)) : b.Reshape(x, shape);
}

// [experts, columns, ...] as [columns, experts, ...].
Value* SwapLeadingAxes(Builder& b, Value* x, Shape shape) {
  const int64_t experts = shape[0], columns = shape[1];
  std::swap(shape[0], shape[1]);
  if (x->constant() == nullptr) return b.Transpose(x, shape.size() == 3 ? Shape{1, 0, 2} : Shape{1, 0, 2, 3});
  const auto fill = [=](const Tensor& source, std::byte* target) -> Status {
    FRIT_ASSIGN(const Tensor copy, source.Clone());
    const size_t bytes = copy.bytes() / (experts * columns);
    for (int64_t i = 0; i < experts * columns; ++i) {
      std::memcpy(target + (i % columns * experts + i / columns) * bytes, copy.data<std::byte>() + i * bytes, bytes);
    }
    return OkStatus();
  };
  return b.Constant(LazyWeight(*x->constant(), x->dtype(), shape, "SwapLeadingAxes", fill));
}

// All experts as one matrix, side by side for the up projection and one below the other for the down projection. So
// `x` is [..., depth] for the one and [..., experts, depth] for the other.
StatusOr<Value*> ProjectByAll(Builder& b, const Node& node, Input projection, Value* x, int64_t depth) {
  FRIT_ASSIGN(const Shape shape, WeightShape(node, projection));
  const int64_t stacked = projection == kDown ? shape[0] : 1;
  const auto join = [&](Value* part, Shape joined) {
    if (projection == kDown) part = SwapLeadingAxes(b, part, joined);
    joined.erase(joined.begin());
    joined[0] *= shape[0] / stacked;
    joined[1] *= stacked;
    return ReshapeWeight(b, part, joined);
  };
  Value* weight = join(node.input(projection), shape);
  if (weight->dtype() != kUint8) {
    if (projection == kDown) x = MergeLastAxes(b, x);
    return b.Op("frit.Linear", {x, b.Cast(weight, x->dtype())}, {{"transposed", 1}});
  }

  FRIT_ASSIGN(const BlockFormat format, FormatOf(node, projection));
  if (projection == kDown) {
    const int64_t padded = shape[2] * format.block_size;
    x = MergeLastAxes(b, padded == depth ? x : PadLastAxis(b, x, b.Ints({padded}), 0));
    depth = padded * stacked;
  }
  const auto per_block = [&](Part part) -> Value* {
    Value* parameter = node.input(IndexOf(projection, part));
    if (parameter == nullptr) return nullptr;
    const Shape full = {shape[0], shape[1], shape[2]};
    if (KnownExtent(parameter, 2) != shape[2]) parameter = b.Op("Expand", {parameter, b.Ints(full)});
    return b.Cast(join(parameter, full), x->dtype());
  };
  return b.Op("frit.BlockQuantizedLinear", {x, weight, per_block(kScales), per_block(kZeroPoints)},
              {{"depth", depth}, {"bits", format.bits}, {"block_size", format.block_size}});
}

Value* ApplyActivation(Builder& b, const Attributes& attributes, Value* x) {
  const std::string& activation = attributes.GetString("activation");
  if (activation == "silu") return b.Op("Swish", {x}, {{"alpha", attributes.GetFloat("alpha")}});
  if (activation == "gelu_tanh") return b.Op("Gelu", {x}, {{"approximate", "tanh"}});
  return activation == "relu" ? b.Op("Relu", {x}) : x;
}

Value* Gate(Builder& b, const Attributes& attributes, Value* x, int64_t inner) {
  const bool halves = attributes.GetString("gating") == "halves";
  Value* gate = halves ? b.Slice(x, -1, 0, inner) : b.Slice(x, -1, 0, 2 * inner, 2);
  Value* value = halves ? b.Slice(x, -1, inner, 2 * inner) : b.Slice(x, -1, 1, 2 * inner, 2);
  if (attributes.Has("limit")) {
    const float limit = attributes.GetFloat("limit");
    gate = b.Op("Min", {gate, b.Scalar(limit, x)});
    value = b.Op("Clip", {value, b.Scalar(-limit, x), b.Scalar(limit, x)});
  }
  value = b.Op("Add", {value, b.Scalar(attributes.GetFloat("beta"), x)});
  return b.Op("Mul", {ApplyActivation(b, attributes, gate), value});
}

// Shapes stay static because every expert sees every row. That is two large products, and experts / top_k times the
// work that is needed.
StatusOr<Values> DecomposeMixture(Builder& b, const Node& node) {
  FRIT_ASSIGN(const Shape up, WeightShape(node, kUp));
  FRIT_ASSIGN(const Shape down, WeightShape(node, kDown));
  const int64_t experts = up[0], inner = IsGated(node) ? up[1] / 2 : up[1];
  FRIT_ASSIGN(Value * x, ProjectByAll(b, node, kUp, node.input(kRows), down[1]));
  x = AddIfGiven(b, SplitLastAxis(b, x, experts), node.input(IndexOf(kUp, kBias)));
  x = IsGated(node) ? Gate(b, node.attributes, x, inner) : ApplyActivation(b, node.attributes, x);

  Value* shares = b.Cast(Route(b, node, experts), x->dtype());
  Value* factors = b.Unsqueeze(shares, {-1});
  Value* zero = b.Scalar(0, x);
  // An expert that was not chosen may have overflowed.
  x = b.Op("Where", {b.Op("Equal", {factors, zero}), zero, b.Op("Mul", {x, factors})});
  FRIT_ASSIGN(Value * y, ProjectByAll(b, node, kDown, x, inner));
  Value* bias = node.input(IndexOf(kDown, kBias));
  return Values{bias != nullptr ? b.Op("Add", {y, b.Op("MatMul", {shares, bias})}) : y};
}

}  // namespace

StatusOr<BlockFormat> FormatOf(const Node& node, Input projection) {
  FRIT_ASSIGN(const Shape shape, WeightShape(node, projection));
  const int64_t bits = node.attributes.GetInt(BitsAttribute(projection));
  return BlockFormat::Read({{"bits", bits}, {"block_size", shape[3] * 8 / std::max<int64_t>(bits, 1)}});
}

void DefineMixtureOfExperts(OpRegistry& ops) {
  constexpr TypeSet kReals = kFloat32 | kHalfTypes;
  ops.Define("frit.MixtureOfExperts")
      .Input("x", kReals)
      .Input("logits", SameAs(kRows))
      .Input("shares?", SameAs(kRows))
      .Input("up_weight", kReals | kUint8)
      .Input("up_scales?", kReals)
      .Input("up_zero_points?", kReals)
      .Input("up_bias?", SameAs(kRows))
      .Input("down_weight", kReals | kUint8)
      .Input("down_scales?", kReals)
      .Input("down_zero_points?", kReals)
      .Input("down_bias?", SameAs(kRows))
      .Output("y")
      .RequiredAttr("top_k", AttributeType::kInt)
      .Attr("normalize", 0)
      .Attr("sparse_mixer", 0)
      .Attr("activation", "")
      .Attr("alpha", 1.0)  // Of silu.
      .Attr("gating", "")
      .Attr("beta", 0.0)
      .OptionalAttr("limit", AttributeType::kFloat)
      .Attr("up_bits", 4)
      .Attr("down_bits", 4)
      .Attr("int8_activations", 0)
      .Shapes(MixtureShapes)
      .Decompose(DecomposeMixture);
}

}  // namespace frit::ops::experts
