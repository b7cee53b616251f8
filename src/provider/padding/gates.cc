#include "src/provider/padding/gates.h"

#include <algorithm>

namespace frit::padding {
namespace {

constexpr int kMaxDepth = 5;
// Every provider can cast these to bool.
constexpr TypeSet kFlagTypes = kFloat32 | kHalfTypes | kIndexTypes | kUint8 | kBool;

bool CanRebuild(const Value* value, IsKnown is_known, int depth) {
  if (value == nullptr || is_known(value)) return true;
  const Node& node = *value->producer();
  const bool is_cheap = node.def().is(Trait::kView) || node.def().is(Trait::kElementwise) || node.is("frit.Dims");
  return depth > 0 && is_cheap && !node.def().is(Trait::kRandom) && node.outputs().size() == 1 &&
         std::ranges::all_of(node.inputs(), [&](const Value* input) { return CanRebuild(input, is_known, depth - 1); });
}

Value* Rebuild(Builder& builder, Value* value, IsKnown is_known) {
  if (value == nullptr || is_known(value)) return value;
  const Node& node = *value->producer();
  Values inputs = node.inputs();
  for (Value*& input : inputs) input = Rebuild(builder, input, is_known);
  Value* copy = builder.MultiOp(node.def(), inputs, 1, node.attributes)[0];
  if (copy->producer() != nullptr) copy->producer()->provider = node.provider;
  return copy;
}

bool IsPerToken(const Value* value, const Dims& tokens) {
  return value->has_shape() && value->shape() == Dims{tokens[0], tokens[1], 1};
}

// Steps back over a node, if the gate is then open wherever it was. A cast may make a zero, but keeps one as it is.
bool StepBack(Gate& gate) {
  const Node* source = gate.flags->producer();
  if (source == nullptr) return false;
  const bool keeps_open = source->is("Cast") && (!gate.opens_on_zero || gate.flags->dtype() == kBool);
  if (!keeps_open && !source->is("Expand") && !source->is("Not")) return false;
  gate = {source->input(0), gate.opens_on_zero != source->is("Not")};
  return true;
}

std::optional<Gate> GateAt(const Use& use) {
  const Node& reader = *use.node;
  if (reader.is("Mul")) return Gate{reader.input(1 - use.index)};
  if (reader.is("Where") && use.index > 0) return Gate{reader.input(0), use.index == 2};
  if (!reader.is("frit.Elementwise")) return std::nullopt;
  const Values& operands = reader.attributes.GetGraph("body").inputs();
  std::optional<Gate> gate = operands[use.index]->only_user() ? GateAt(operands[use.index]->uses()[0]) : std::nullopt;
  while (gate && StepBack(*gate)) {
  }
  const size_t index = std::ranges::find(operands, gate ? gate->flags : nullptr) - operands.begin();
  if (index == operands.size()) return std::nullopt;
  return Gate{reader.input(index), gate->opens_on_zero};
}

}  // namespace

std::optional<Gate> FindGate(const Use& use, IsKnown is_known) {
  std::optional<Gate> gate = GateAt(use);
  while (gate && !IsPerToken(gate->flags, use.node->input(use.index)->shape())) {
    if (!StepBack(*gate)) return std::nullopt;
  }
  if (!gate || !kFlagTypes.contains(gate->flags->dtype()) || !CanRebuild(gate->flags, is_known, kMaxDepth))
    return std::nullopt;
  return gate;
}

Value* BuildGate(Builder& builder, const Gate& gate, IsKnown is_known) {
  Value* is_set = builder.Cast(Rebuild(builder, gate.flags, is_known), kBool);
  return gate.opens_on_zero ? builder.Op("Not", {is_set}) : is_set;
}

}  // namespace frit::padding
