#include <algorithm>
#include <limits>
#include <numeric>

#include "src/graph/constants.h"
#include "src/ops/shape_context.h"
#include "src/provider/channels_last.h"

namespace frit {
namespace {

constexpr std::string_view kDomain = "last.";

// Runs the original's rule on the images, which are the inputs listed, as they would be with their channels first.
Status ChannelsLastShapes(ShapeContext& context, const OpDef& original, const Shape& images) {
  std::vector<Fact> facts(context.input_count());
  std::vector<const Fact*> inputs(context.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!context.has_input(i)) continue;
    facts[i] = Fact::OfTensor(context.dtype(i), context.shape(i));
    inputs[i] = &facts[i];
    if (std::ranges::count(images, i) == 0) continue;
    FRIT_TRY(context.RequireMinRank(i, 3));
    std::rotate(facts[i].shape->begin() + 1, facts[i].shape->end() - 1, facts[i].shape->end());
  }
  ShapeContext channels_first(context.node(), inputs, Span<Fact>(&context.output(0), context.output_count()));
  FRIT_TRY(original.shape_rule()(channels_first));
  for (size_t i = 0; i < context.output_count(); ++i) {
    std::optional<Dims>& shape = context.output(i).shape;
    if (shape) std::rotate(shape->begin() + 1, shape->begin() + 2, shape->end());
  }
  return context.attributes().Has("residual_first") ? context.RequireShape(kResidualInput, *context.output(0).shape)
                                                    : OkStatus();
}

OpDef& DefineForm(OpRegistry& ops, const OpDef& original, const Shape& images) {
  OpDef& def = ops.Define(StrCat(kDomain, original.short_name()));
  for (const Parameter& input : original.inputs()) def.Input(StrCat(input.name, input.optional ? "?" : ""), input.type);
  for (const Parameter& output : original.outputs())
    def.Output(StrCat(output.name, output.optional ? "?" : ""), output.type);
  // A node is always made from an original, whose defaults are filled in.
  for (const AttributeDef& attribute : original.attributes()) def.OptionalAttr(attribute.name, attribute.type);
  return def.Types(original.type_rule()).Shapes([&original, images](ShapeContext& context) {
    return ChannelsLastShapes(context, original, images);
  });
}

OpDef& WithActivation(OpDef& def) { return def.Attr("activation", 0).Attr("alpha", 1.0).Attr("beta", 0.0); }

OpRegistry DefineForms() {
  OpRegistry ops;
  const OpRegistry& standard = StandardOps();
  for (const char* op : {"Conv", "ConvTranspose"}) {
    WithActivation(DefineForm(ops, *standard.Find(op), {0})).Input("residual?", SameAs(0)).Attr("residual_first", 0);
  }
  for (const char* op : {"ConvInteger", "QLinearConv", "frit.QuantizedConv", "MaxPool", "AveragePool", "LpPool"}) {
    DefineForm(ops, *standard.Find(op), {0});
  }
  WithActivation(DefineForm(ops, *standard.Find("BatchNormalization"), {0}));
  WithActivation(DefineForm(ops, *standard.Find("frit.GroupNormalization"), {0, 3}));
  return ops;
}

}  // namespace

const OpDef* ChannelsLastForm(std::string_view op) {
  static const OpRegistry forms = DefineForms();
  return forms.Find(StrCat(kDomain, op));
}

std::optional<Activation> AsActivation(const Node& node) {
  using enum Activation::Kind;
  const Attributes& attributes = node.attributes;
  if (node.is("Relu")) return Activation{kRelu};
  if (node.is("Sigmoid")) return Activation{kSigmoid};
  if (node.is("Tanh")) return Activation{kTanh};
  if (node.is("HardSwish")) return Activation{kHardSwish, 1.0F / 6, 0.5F};
  if (node.is("HardSigmoid"))
    return Activation{kHardSigmoid, attributes.GetFloat("alpha"), attributes.GetFloat("beta")};
  if (node.is("LeakyRelu")) return Activation{kLeakyRelu, attributes.GetFloat("alpha")};
  if (const std::optional<double> slope = node.is("PRelu") ? ScalarOf(node.input(1)) : std::nullopt)
    return Activation{kLeakyRelu, static_cast<float>(*slope)};
  if (node.is("frit.Silu")) return Activation{kSilu, attributes.GetFloat("alpha")};
  if (node.is("Gelu")) return Activation{attributes.GetString("approximate") == "tanh" ? kGeluTanh : kGelu};
  if (!node.is("Clip")) return std::nullopt;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::optional<double> low = node.input(1) != nullptr ? ScalarOf(node.input(1)) : -kInfinity;
  const std::optional<double> high = node.input(2) != nullptr ? ScalarOf(node.input(2)) : kInfinity;
  if (!low || !high || !(*low <= *high)) return std::nullopt;
  return Activation{kClip, static_cast<float>(*low), static_cast<float>(*high)};
}

Activation ActivationOf(const Attributes& attributes) {
  if (!attributes.Has("activation")) return {};
  return {static_cast<Activation::Kind>(attributes.GetInt("activation")), attributes.GetFloat("alpha"),
          attributes.GetFloat("beta")};
}

void SetActivation(Attributes& attributes, const Activation& activation) {
  attributes.Set("activation", static_cast<int>(activation.kind));
  attributes.Set("alpha", activation.alpha);
  attributes.Set("beta", activation.beta);
}

bool IsChannelsLast(const Node& node) { return node.op().starts_with(kDomain); }

Shape ToChannelsLast(size_t rank) {
  Shape permutation(rank);
  std::iota(permutation.begin() + 1, permutation.end(), 2);
  permutation.back() = 1;
  return permutation;
}

Shape ToChannelsFirst(size_t rank) {
  Shape permutation(rank);
  std::iota(permutation.begin() + 1, permutation.end(), 0);
  permutation[1] = static_cast<int64_t>(rank) - 1;
  return permutation;
}

Image::Image(const Node& node, const Shape& shape)
    : channels_last(IsChannelsLast(node)),
      batch(shape[0]),
      channels(channels_last ? shape.back() : shape[1]),
      extents(shape.begin() + (channels_last ? 1 : 2), shape.end() - (channels_last ? 1 : 0)) {}

}  // namespace frit
