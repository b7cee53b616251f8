#include "src/passes/simplify.h"

namespace frit::passes {
namespace {

// A larger result is cheaper to compute in each run than to keep, unless it is a weight being unpacked.
constexpr size_t kMaxGrowth = 16;
constexpr size_t kAllowance = 16 << 20;

bool IsWorthFolding(const Node& node) {
  if (node.def().is(Trait::kRandom) || node.def().is(Trait::kShapeOnly) || !Subgraphs(node).empty()) return false;
  size_t budget = kAllowance;
  for (const Value* input : node.inputs()) {
    if (input == nullptr) continue;
    if (input->constant() == nullptr) return false;
    budget += kMaxGrowth * input->constant()->bytes();
  }
  for (const Value* output : node.outputs()) {
    if (output == nullptr) continue;
    if (output->fact.kind != Kind::kTensor || output->fact.optional) return false;
    const std::optional<Shape> shape = output->has_shape() ? ToShape(output->shape()) : std::nullopt;
    if (!shape && !node.def().is(Trait::kSelfSized)) return false;
    if (shape && CheckedByteSize(*shape, ElementSize(output->dtype())).value_or(SIZE_MAX) > budget) return false;
  }
  return true;
}

}  // namespace

Values FoldConstants(const Simplification& at) {
  const Node& node = at.node;
  if (!IsWorthFolding(node)) return {};
  if (node.def().is(Trait::kView))
    return {at.builder.Constant(node.input(0)->constant()->Reshaped(*ToShape(node.output()->shape())))};
  // A node that fails stays, and reports its error if a run ever reaches it.
  const StatusOr<std::vector<Datum>> computed = at.context.evaluate(node);
  if (!computed.ok()) return {};
  Values results;
  for (const Datum& datum : *computed)
    results.push_back(datum.kind() == Kind::kTensor ? at.builder.Constant(datum.tensor()) : nullptr);
  return results;
}

}  // namespace frit::passes
