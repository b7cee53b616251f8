#include "src/ops/rows.h"

#include <algorithm>

#include "src/graph/constants.h"
#include "src/ops/op_def.h"

namespace frit::ops {

std::optional<std::vector<size_t>> RowInputs(const Node& node) {
  const auto is_known = [](const Value* value) { return value == nullptr || value->has_shape(); };
  if (!std::ranges::all_of(node.inputs(), is_known) || node.def().is(Trait::kRandom)) return std::nullopt;
  const bool is_linear = node.is("frit.Linear");
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) {
    const int64_t axis = node.attributes.GetInt("axis");
    if (axis != -1 && axis != node.input(0)->rank() - 1) return std::nullopt;
  } else if (!is_linear && !node.is("frit.SkipLayerNormalization") && !node.def().is(Trait::kElementwise)) {
    return std::nullopt;
  }
  std::vector<size_t> inputs;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (node.input(index) != nullptr && !(is_linear && index == 1)) inputs.push_back(index);
  }
  return inputs;
}

std::optional<int64_t> PickedRow(const Use& use) {
  const Node& node = *use.node;
  if (!node.is("Gather") || use.index != 0 || !ScalarOf(node.input(1))) return std::nullopt;
  // In a body, a node whose operands do not fit has a result without a shape.
  if (!node.input(0)->has_shape() || node.input(0)->rank() < 2 || !node.output()->has_shape()) return std::nullopt;
  const int64_t axis = node.attributes.GetInt("axis");
  if (axis != -2 && axis != node.input(0)->rank() - 2) return std::nullopt;
  return IntsOf(node.input(1))->front();
}

}  // namespace frit::ops
