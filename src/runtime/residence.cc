#include "src/runtime/residence.h"

#include <algorithm>
#include <optional>

#include "src/ops/control/bodies.h"
#include "src/provider/provider.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

bool IsPlainTensor(const Value* value) {
  return value != nullptr && value->fact.kind == Kind::kTensor && !value->fact.optional;
}

// The body's input that is this operand as it stands. Null for a condition, or for what the host cuts into pieces.
Value* ParameterOf(const Node& node, const Graph& body, size_t operand) {
  if (operand >= ops::OperandCount(node)) return body.inputs()[body.inputs().size() - (node.inputs().size() - operand)];
  const std::vector<ops::Carried> carried = ops::CarriedValues(node);
  const auto found = std::ranges::find(carried, operand, &ops::Carried::operand);
  return found != carried.end() ? body.inputs()[found->input] : nullptr;
}

// Where the value is before any copy.
const Provider* HomeOf(const Value* value) {
  while (value->producer() != nullptr && value->producer()->def().is(Trait::kView)) value = value->producer()->input(0);
  const Node* producer = value->producer();
  if (producer == nullptr || HasBodies(*producer)) return value->device;
  return producer->provider->has_own_memory() ? producer->provider : nullptr;
}

// A device that reads the elements; else the host if that does; else nothing.
std::optional<const Provider*> ReaderOf(Values pending) {
  std::optional<const Provider*> found;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const auto& [reader, index] : value->uses()) {
      if (reader->is_return() || reader->def().is(Trait::kShapeOnly)) continue;
      if (reader->def().is(Trait::kView) && index == 0) {
        pending.push_back(reader->output());
      } else if (const Provider* device = ReadingDevice(*reader, index)) {
        return device;
      } else {
        found = nullptr;
      }
    }
  }
  return found;
}

void PlaceOperands(const Node& node, Span<Graph* const> bodies) {
  const std::vector<ops::Carried> carried = ops::CarriedValues(node);
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    Values parameters;
    for (const Graph* body : bodies) parameters.push_back(ParameterOf(node, *body, operand));
    if (!IsPlainTensor(node.input(operand)) || !std::ranges::all_of(parameters, IsPlainTensor)) continue;
    const auto link = std::ranges::find(carried, operand, &ops::Carried::operand);
    if (link != carried.end() && !IsPlainTensor(bodies[0]->outputs()[link->output])) continue;

    const Provider* device = ReaderOf(parameters).value_or(HomeOf(node.input(operand)));
    for (Value* parameter : parameters) parameter->device = device;
    Value* result = link != carried.end() ? node.output(link - carried.begin()) : nullptr;
    if (result != nullptr) result->device = device;
  }
}

}  // namespace

void ChooseResidence(const Node& node) {
  const std::vector<Graph*> bodies = Subgraphs(node);
  PlaceOperands(node, bodies);
  if (!node.is("If")) return;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (!IsPlainTensor(node.output(i))) continue;
    for (const Graph* branch : bodies) {
      if (const Provider* device = HomeOf(branch->outputs()[i])) node.output(i)->device = device;
    }
  }
}

const Provider* OperandDevice(const Node& node, size_t input) {
  return node.provider->has_own_memory() && !node.def().input(input)->read_at_plan_time ? node.provider : nullptr;
}

const Provider* ReadingDevice(const Node& node, size_t input) {
  if (!HasBodies(node)) return OperandDevice(node, input);
  const Value* parameter = ParameterOf(node, *Subgraphs(node)[0], input);
  return parameter != nullptr ? parameter->device : nullptr;
}

std::vector<const Provider*> OutputDevices(const Node& node, const Graph& body) {
  std::vector<const Provider*> devices(body.outputs().size());
  for (const ops::Carried& carried : ops::CarriedValues(node))
    devices[carried.output] = body.inputs()[carried.input]->device;
  for (size_t i = 0; node.is("If") && i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) devices[i] = node.output(i)->device;
  }
  return devices;
}

}  // namespace frit
