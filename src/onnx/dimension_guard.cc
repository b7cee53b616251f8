#include "src/onnx/dimension_guard.h"

#include <algorithm>

#include "src/base/hash_map.h"
#include "src/ops/builder.h"

namespace frit {

Values InputsThatShareSymbols(const Graph& graph) {
  HashMap<Dim, int> counts;
  for (const Value* input : graph.inputs()) {
    for (const Dim& dim : input->fact.shape.value_or(Dims())) counts[dim] += dim.is_constant() ? 0 : 1;
  }
  Values inputs = graph.inputs();
  std::erase_if(inputs, [&](const Value* input) {
    return !input->has_shape() || std::ranges::none_of(input->shape(), [&](const Dim& dim) { return counts[dim] > 1; });
  });
  return inputs;
}

Values InputsToGuard(const Graph& graph) {
  const auto is_tensor = [](const Value* input) {
    return input->fact.kind == Kind::kTensor && !input->fact.optional && input->has_shape();
  };
  Values inputs = InputsThatShareSymbols(graph);
  for (Value* input : graph.inputs()) {
    if (is_tensor(input) && input->rank() == 0) inputs.push_back(input);
  }
  return inputs;
}

StatusOr<std::unique_ptr<Graph>> GuardDimensions(const OpRegistry& ops, const Values& inputs, const Values& carriers) {
  auto guard = std::make_unique<Graph>(ops);
  Builder b(*guard);
  HashMap<Dim, Value*> first_extents;
  Value* all_equal = nullptr;
  const auto require_equal = [&](Value* left, Value* right) {
    Value* equal = b.Op("Equal", {left, right});
    all_equal = all_equal == nullptr ? equal : b.Op("And", {all_equal, equal});
  };
  for (const Value* input : inputs) {
    Value* x = guard->AddInput(input->name, Fact::OfTensor(input->dtype()));
    if (input->rank() == 0) require_equal(b.Op("Shape", {b.Op("Shape", {x})}), b.Ints({0}));
    for (int64_t axis = 0; axis < std::ssize(input->shape()); ++axis) {
      if (input->shape()[axis].is_constant()) continue;
      Value* extent = b.Extent(x, axis);
      const auto [first, is_new] = first_extents.emplace(input->shape()[axis], extent);
      if (!is_new) require_equal(first->second, extent);
    }
  }
  // ONNX has no assertion, but no runtime reshapes to this.
  Value* impossible = b.Ints({-2});
  for (const Value* carrier : carriers) {
    Value* x = guard->AddInput(carrier->name, Fact::OfTensor(carrier->dtype()));
    // The shape goes through the check, as a scalar has no extent to spoil.
    Value* shape = b.Op("Reshape", {b.Op("Shape", {x}), b.Op("Where", {all_equal, b.Ints({-1}), impossible})});
    guard->AddOutput("", b.Op("Reshape", {x, shape}, {{"allowzero", 1}}));
  }
  for (Value* x : carriers.empty() ? guard->inputs() : Values()) {
    Value* shape = b.Op("Where", {all_equal, b.Op("Shape", {x}), impossible});
    guard->AddOutput("", b.Op("Reshape", {x, shape}, {{"allowzero", 1}}));
  }
  FRIT_TRY(b.status());
  return guard;
}

}  // namespace frit
