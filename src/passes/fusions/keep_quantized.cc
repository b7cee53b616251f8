// An operator that only moves or picks elements does the same before a conversion as after it. So between
// DequantizeLinear and QuantizeLinear it can work on the bytes, and the two conversions then meet, and often cancel.

#include <algorithm>

#include "src/graph/constants.h"
#include "src/passes/fusions/conversions.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

using namespace conversion;

constexpr size_t kPadValue = 2;
constexpr int kLookAhead = 4;

// Whether each element of the results is one of the first operand's, or a zero that pads them.
bool MovesElements(const Node& node) {
  if (node.is_return()) return false;
  if (node.is("Pad")) return node.input(kPadValue) == nullptr || ScalarOf(node.input(kPadValue)) == 0;
  if (node.is("Resize")) {
    return node.attributes.GetString("mode") == "nearest" &&
           node.attributes.GetString("coordinate_transformation_mode") != "tf_crop_and_resize";
  }
  constexpr std::string_view kOperators[] = {"DepthToSpace", "Expand", "Gather", "Slice",
                                             "SpaceToDepth", "Split",  "Tile",   "Transpose"};
  return node.def().is(Trait::kView) || std::ranges::count(kOperators, node.op()) > 0;
}

// Whether all readers would sooner have levels. Others, such as an attention, may absorb the movement of floats.
bool LeadsToLevels(const Node& node, int depth) {
  const auto wants_levels = [&](const Use& use) {
    const Node& reader = *use.node;
    return use.index == 0 && (reader.is("QuantizeLinear") || reader.is("Conv") || reader.is("Shape") ||
                              (depth > 0 && MovesElements(reader) && LeadsToLevels(reader, depth - 1)));
  };
  return std::ranges::all_of(node.outputs(), [&](const Value* output) {
    return output != nullptr && std::ranges::all_of(output->uses(), wants_levels);
  });
}

const Node* DequantizedActivations(const Value* real) {
  const Node* x = DequantizedBytes(real);
  return x != nullptr && PositiveScale(*x) && ZeroPointOf(*x) && !IsWeight(x->input(kLevels)) ? x : nullptr;
}

// `real` as the levels of `quantize`, if those exist already.
Value* SameLevels(const Value* real, const Node& quantize) {
  const Node* x = DequantizedActivations(real);
  const bool is_same = x != nullptr && x->input(kLevels)->dtype() == quantize.output()->dtype() &&
                       PositiveScale(*x) == PositiveScale(quantize) && ZeroPointOf(*x) == ZeroPointOf(quantize);
  return is_same ? x->input(kLevels) : nullptr;
}

Value* WithOperand(Builder& b, const Node& conversion, Value* operand) {
  Values inputs = conversion.inputs();
  inputs[0] = operand;
  return Rebuild(b, conversion, inputs)[0];
}

void DequantizeLater(Rewrite& at) {
  const Node& node = at.node();
  const Node* x = DequantizedActivations(node.input(0));
  if (x == nullptr || !LeadsToLevels(node, kLookAhead)) return;
  Builder& b = at.builder();
  Values inputs = node.inputs();
  inputs[0] = x->input(kLevels);
  if (node.is("Pad")) {
    inputs.resize(std::max(inputs.size(), kPadValue + 1));
    inputs[kPadValue] = b.Scalar(ZeroPointOf(*x).value_or(0), inputs[0]);
  }
  const Values moved = Rebuild(b, node, inputs);
  std::vector<std::pair<Value*, Value*>> replacements;
  replacements.reserve(moved.size());
  for (size_t i = 0; i < moved.size(); ++i) replacements.emplace_back(node.output(i), WithOperand(b, *x, moved[i]));
  at.Replace(replacements);
}

// Each operand of a Concat has a scale of its own. Quantising keeps the order, and so the maximum of a window.
void QuantizeSooner(Rewrite& at) {
  const Node& quantize = at.node();
  const Value* real = quantize.input(0);
  if (Value* levels = SameLevels(real, quantize)) return at.Replace(levels);
  const Node* source = SoleProducer(real, real->ProducedBy("Concat") != nullptr ? "Concat" : "MaxPool");
  if (source == nullptr || std::ranges::none_of(source->inputs(), DequantizedActivations)) return;
  Builder& b = at.builder();
  Values inputs = source->inputs();
  for (Value*& input : inputs) {
    Value* levels = SameLevels(input, quantize);
    input = levels != nullptr ? levels : WithOperand(b, quantize, input);
  }
  at.Replace(Rebuild(b, *source, inputs)[0]);
}

}  // namespace

void KeepQuantized(Rewrite& at) {
  if (QuantizesToBytes(at.node())) return QuantizeSooner(at);
  if (MovesElements(at.node())) DequantizeLater(at);
}

}  // namespace frit::passes
