#include "src/passes/simplify.h"

namespace frit::passes {
namespace {

// The evaluator decides how much the results may grow.
bool CanFold(const Node& node) {
  if (node.def().is(Trait::kRandom) || node.def().is(Trait::kShapeOnly) || !Subgraphs(node).empty()) return false;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr) return false;
  }
  for (const Value* output : node.outputs()) {
    if (output == nullptr) continue;
    if (output->fact.kind != Kind::kTensor || output->fact.optional) return false;
    if (!(output->has_shape() && ToShape(output->shape())) && !node.def().is(Trait::kSelfSized)) return false;
  }
  return true;
}

}  // namespace

Values FoldConstants(const Simplification& at) {
  const Node& node = at.node;
  if (!CanFold(node)) return {};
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
