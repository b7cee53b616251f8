#include "contrib_ops/families.h"
#include "src/ops/choice.h"

// The gates round the layers of hybrid language models.
namespace frit::contrib {
namespace {

// What is known of the shape of input 0, with another last extent.
Dims ShapeWithWidth(const Node& node, const Dim& width) {
  Dims shape = node.input(0)->shape();
  shape.back() = width;
  return shape;
}

Status RequireAnAxis(const Node& node) {
  FRIT_ASSIGN(const size_t rank, InputRank(node, 0));
  FRIT_REQUIRE(rank > 0, "input '", node.def().input(0)->name, "' is a scalar, but must have an axis of channels");
  return OkStatus();
}

// The recurrence exponentiates the decay, so that is computed in float32.
StatusOr<Values> LowerLinearAttentionGate(Builder& b, const Node& node) {
  Value* a = node.input(0);
  FRIT_TRY(CheckInputShape(node, 1, {KnownExtent(a, -1)}));
  FRIT_TRY(CheckInputShape(node, 2, {KnownExtent(a, -1)}));
  FRIT_REQUIRE(node.output(1) == nullptr || node.input(3) != nullptr, "the output beta needs the input b");
  Value* step = b.Op("Softplus", {b.Op("Add", {b.Cast(a, kFloat32), node.input(1)})});
  Value* beta = node.input(3) != nullptr ? b.Op("Sigmoid", {node.input(3)}) : nullptr;
  return ResultsFor(node, {b.Cast(b.Op("Mul", {step, node.input(2)}), a->dtype()), beta});
}

// Each run of channels as long as the scale is normalised by itself.
StatusOr<Values> LowerGatedRmsNorm(Builder& b, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "activation", {"silu", "swish", "sigmoid"}));
  FRIT_TRY(RequireAnAxis(node));
  FRIT_TRY(CheckInputShape(node, 2, node.input(0)->shape()));
  FRIT_ASSIGN(Value * scale, InputOfRank(b, node, 1, 1));
  Value* x = b.Cast(node.input(0), kFloat32);
  const Dim width = KnownExtent(x, -1), size = KnownExtent(scale, 0);
  FRIT_REQUIRE(size != 0 && !ProvablyDifferent(Mod(width, size), 0), "the last axis of X has ", width,
               " channels, which is no multiple of the ", size, " of scale");

  Value* heads = b.Op("Div", {b.Extent(x, -1), b.Extent(scale, 0)});
  Value* split = ReshapeTo(b, x, {b.Op("Shape", {x}, {{"end", -1}}), heads, b.Extent(scale, 0)});
  Value* normal =
      b.Op("RMSNormalization", {split, b.Cast(scale, kFloat32)}, {{"epsilon", node.attributes.GetFloat("epsilon")}});
  Value* gate = b.Op(node.attributes.GetString("activation") == "sigmoid" ? "Sigmoid" : "frit.Silu",
                     {b.Cast(node.input(2), kFloat32)});
  return Values{b.Cast(b.Op("Mul", {MergeLastAxes(b, normal), gate}), node.input(0)->dtype())};
}

StatusOr<Values> LowerGatedAdd(Builder& b, const Node& node) {
  FRIT_TRY(RequireAnAxis(node));
  Value* gate = node.input(2);
  Value* weight = node.input(3);
  FRIT_TRY(CheckInputShape(node, 1, node.input(0)->shape()));
  FRIT_TRY(CheckInputShape(node, 2, ShapeWithWidth(node, weight != nullptr ? KnownExtent(weight, 0) : 1)));
  FRIT_TRY(CheckInputShape(node, 3, {Dim::Unknown(), 1}));
  if (weight != nullptr) gate = b.Op("Sigmoid", {b.Op("MatMul", {gate, weight})});
  return Values{b.Op("Add", {node.input(0), b.Op("Mul", {node.input(1), gate})})};
}

}  // namespace

void DefineGates(OpRegistry& ops) {
  constexpr TypeSet kTypes = kFloat32 | kHalfTypes;
  ops.Define("com.microsoft.LinearAttentionGate")
      .Input("a", kTypes)
      .Input("dt_bias", kFloat32)
      .Input("decay_scale", kFloat32)
      .Input("b?", SameAs(0))
      .Output("decay")
      .Output("beta?")
      .Decompose(LowerLinearAttentionGate);

  ops.Define("com.microsoft.GatedRMSNorm")
      .Input("X", kTypes)
      .Input("scale", SameAs(0))
      .Input("gate", SameAs(0))
      .Output("Y")
      .Attr("activation", "silu")
      .Attr("epsilon", 1e-5)
      .Decompose(LowerGatedRmsNorm);

  ops.Define("com.microsoft.GatedAdd")
      .Input("X", kTypes)
      .Input("Y", SameAs(0))
      .Input("gate", SameAs(0))
      .Input("gate_weight?", SameAs(0))
      .Output("output")
      .Decompose(LowerGatedAdd);
}

}  // namespace frit::contrib
