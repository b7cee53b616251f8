#include "providers/cpu/quantized/lowered_chain.h"

#include <algorithm>
#include <cmath>

#include "src/graph/constants.h"
#include "src/ops/elementwise/chain.h"

namespace frit::cpu {
namespace {

constexpr TypeSet kByteTypes = kInt8 | kUint8;

float LowestLevel(DataType dtype) { return dtype == kInt8 ? INT8_MIN : 0; }

// Neither a level times the scale nor a product of two such leaves the normal range.
bool IsPlain(const LoweredChain::Conversion& conversion) {
  const float level = conversion.zero_point - LowestLevel(conversion.dtype);
  return conversion.scale >= 0x1p-50F && conversion.scale <= 0x1p50F && level >= 0 && level <= UINT8_MAX &&
         conversion.zero_point == std::floor(conversion.zero_point);
}

// The body's own constants are scalars, and so add no axes.
std::optional<float> NumberOf(const Value* value) {
  const std::optional<double> number = value != nullptr && value->dtype() == kFloat32 ? ScalarOf(value) : std::nullopt;
  return number && !std::isnan(*number) ? std::optional(static_cast<float>(*number)) : std::nullopt;
}

// If the value is `op` of something and a number, moves it to that something.
std::optional<float> Peel(const Value*& value, std::string_view op) {
  const Node* step = value->ProducedBy(op);
  const std::optional<float> number = step != nullptr ? NumberOf(step->input(1)) : std::nullopt;
  if (number) value = step->input(0);
  return number;
}

Attributes PeelBounds(const Value*& value) {
  if (const Node* relu = value->ProducedBy("Relu")) {
    value = relu->input(0);
    return {{"min", 0.0}};
  }
  const Node* clip = value->ProducedBy("Clip");
  if (clip == nullptr) return {};
  Attributes bounds;
  for (const auto& [input, name] : {std::pair{1, "min"}, {2, "max"}}) {
    if (clip->input(input) == nullptr) continue;
    const std::optional<float> bound = NumberOf(clip->input(input));
    if (!bound) return {};
    bounds.Set(name, *bound);
  }
  value = clip->input(0);
  return bounds;
}

}  // namespace

Values LoweredChain::Conversion::After(Builder& b, Values inputs) const {
  inputs.push_back(b.Constant(Tensor::Scalar(scale, kFloat32)));
  inputs.push_back(b.Constant(Tensor::Scalar(zero_point, dtype)));
  return inputs;
}

Value* LoweredChain::OperandOf(const Value* value) const {
  return node_.input(std::ranges::find(body_.inputs(), value) - body_.inputs().begin());
}

std::optional<LoweredChain::Conversion> LoweredChain::AsDequantized(const Value* real) const {
  const float scale = Peel(real, "Mul").value_or(1);
  const float zero_point = Peel(real, "Sub").value_or(0);
  const Node* cast = real->ProducedBy("Cast");
  if (cast == nullptr || real->dtype() != kFloat32 || OperandOf(cast->input(0)) == nullptr) return std::nullopt;
  const Conversion conversion = {cast->input(0), cast->input(0)->dtype(), scale, zero_point};
  return kByteTypes.contains(conversion.dtype) && IsPlain(conversion) ? std::optional(conversion) : std::nullopt;
}

std::optional<LoweredChain::Conversion> LoweredChain::AsQuantized() const {
  const DataType dtype = result()->dtype();
  const Node* cast = result()->ProducedBy("Cast");
  if (cast == nullptr || !kByteTypes.contains(dtype) || cast->input(0)->dtype() != kFloat32) return std::nullopt;
  const Value* real = cast->input(0);
  const Attributes range = {{"min", LowestLevel(dtype)}, {"max", LowestLevel(dtype) + UINT8_MAX}};
  if (PeelBounds(real) != range) return std::nullopt;
  const float zero_point = Peel(real, "Add").value_or(0);
  const Node* round = real->ProducedBy("Round");
  if (round == nullptr) return std::nullopt;
  real = round->input(0);
  const float scale = Peel(real, "Div").value_or(1);
  Attributes bounds = PeelBounds(real);
  const Conversion conversion = {real, dtype, scale, zero_point, std::move(bounds)};
  return IsPlain(conversion) ? std::optional(conversion) : std::nullopt;
}

Value* LoweredChain::BuildRest(Builder& b, const Value* value, Value* replacement) const {
  Values copies(body_.value_count());
  copies[value->id()] = replacement;
  std::vector<Node*> steps;
  const auto copy = [&](const auto& self, const Value* original) -> Value* {
    if (original == nullptr) return nullptr;
    Value*& known = copies[original->id()];
    if (known != nullptr) return known;
    if (original->constant() != nullptr) return known = b.Constant(*original->constant());
    const Node* step = original->producer();
    if (step == nullptr) return OperandOf(original);
    Values inputs;
    for (const Value* input : step->inputs()) inputs.push_back(self(self, input));
    known = b.MultiOp(step->def(), inputs, 1, step->attributes)[0];
    steps.push_back(known->producer());
    return known;
  };
  Value* last = copy(copy, result());
  if (steps.size() < 2 || !b.status().ok()) return last;
  Value* chain = ops::BuildChain(b, steps);
  b.graph().EraseIfDead(steps.back());
  return chain;
}

}  // namespace frit::cpu
