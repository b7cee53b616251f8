#include "src/ops/signal/recurrent_layer.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace frit::ops::recurrent {
namespace {

struct NamedFunction {
  std::string_view name;
  int parameters;  // How many of alpha and beta it takes.
  GateFunction function;
};

using enum GateFunction::Kind;

constexpr NamedFunction kFunctions[] = {
    {"Relu", 0, {kRelu}},
    {"Tanh", 0, {kTanh}},
    {"Sigmoid", 0, {kSigmoid}},
    {"Affine", 2, {kAffine}},
    {"LeakyRelu", 1, {kLeakyRelu, 0.01F}},
    {"ThresholdedRelu", 1, {kThresholdedRelu}},
    {"ScaledTanh", 2, {kScaledTanh, 1, 1}},
    {"HardSigmoid", 2, {kHardSigmoid, 0.2F, 0.5F}},
    {"Elu", 1, {kElu}},
    {"Softsign", 0, {kSoftsign}},
    {"Softplus", 0, {kSoftplus}},
};

// The functions that take a parameter use up the list in order.
void TakeParameter(const Attributes& attributes, std::string_view list, size_t& used, float& parameter) {
  if (attributes.Has(list) && used < attributes.GetFloats(list).size()) parameter = attributes.GetFloats(list)[used++];
}

// `defaults` are those of one direction.
StatusOr<std::vector<GateFunction>> ReadGateFunctions(const Attributes& attributes,
                                                      Span<const std::string_view> defaults, int64_t directions) {
  const size_t count = defaults.size() * directions;
  const Span<const std::string> given =
      attributes.Has("activations") ? attributes.GetStrings("activations") : Span<const std::string>();
  FRIT_REQUIRE(given.empty() || given.size() >= count, "activations has ", given.size(), " names, but ", count,
               " are expected");
  std::vector<GateFunction> functions;
  size_t alphas = 0;
  size_t betas = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view name = given.empty() ? defaults[i % defaults.size()] : given[i];
    const auto* found =
        std::ranges::find_if(kFunctions, [&](const auto& known) { return absl::EqualsIgnoreCase(known.name, name); });
    FRIT_REQUIRE(found != std::end(kFunctions), "'", name, "' is not an activation of the standard");
    GateFunction& function = functions.emplace_back(found->function);
    if (found->parameters > 0) TakeParameter(attributes, "activation_alpha", alphas, function.alpha);
    if (found->parameters > 1) TakeParameter(attributes, "activation_beta", betas, function.beta);
  }
  return functions;
}

}  // namespace

StatusOr<Layer> Layer::Read(Cell cell, const Attributes& attributes) {
  Layer layer = {.cell = cell,
                 .directions = attributes.GetString("direction") == "bidirectional" ? 2 : 1,
                 .reversed = attributes.GetString("direction") == "reverse",
                 .batch_first = attributes.GetBool("layout"),
                 .resets_first = cell == Cell::kGru && !attributes.GetBool("linear_before_reset"),
                 .couples_gates = cell == Cell::kLstm && attributes.GetBool("input_forget")};
  if (attributes.Has("clip")) layer.clip = attributes.GetFloat("clip");
  constexpr std::array<std::string_view, 3> kDefaults = {"Sigmoid", "Tanh", "Tanh"};
  const auto defaults = cell == Cell::kRnn ? Span<const std::string_view>(kDefaults).last(1)
                                           : Span<const std::string_view>(kDefaults).first(layer.gates() - 1);
  FRIT_ASSIGN(layer.functions, ReadGateFunctions(attributes, defaults, layer.directions));
  return layer;
}

}  // namespace frit::ops::recurrent
