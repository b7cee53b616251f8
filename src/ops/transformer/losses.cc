#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/transformer/lowering.h"

namespace frit::ops {
namespace {

// The loss of the node's targets (input 1), under its class weights (input 2).
StatusOr<Value*> NegativeLogLikelihood(Builder& b, const Node& node, Value* log_probabilities) {
  const std::string& reduction = node.attributes.GetString("reduction");
  FRIT_TRY(RequireChoice(node.attributes, "reduction", {"none", "sum", "mean"}));
  FRIT_TRY(CheckInputShape(node, 2, {KnownExtent(log_probabilities, 1)}));
  const DataType dtype = log_probabilities->dtype();
  const DataType precision = dtype == kFloat64 ? kFloat64 : kFloat32;

  Value* targets = b.Cast(node.input(1), kInt64);
  Value* ignored = nullptr;
  if (node.attributes.Has("ignore_index")) {
    ignored = b.Op("Equal", {targets, b.Int(node.attributes.GetInt("ignore_index"))});
  }
  const auto unless_ignored = [&](Value* x) {
    return ignored != nullptr ? b.Op("Where", {ignored, b.Scalar(0, x), x}) : x;
  };
  targets = unless_ignored(targets);

  Value* picked = b.Op("GatherElements", {log_probabilities, b.Unsqueeze(targets, {1})}, {{"axis", 1}});
  picked = b.Cast(b.Op("Squeeze", {picked, b.Ints({1})}), precision);
  Value* weights = node.input(2) != nullptr ? b.Cast(Gather(b, node.input(2), targets), precision)
                                            : b.Op("Expand", {b.Scalar(1, picked), b.Op("Shape", {targets})});
  Value* loss = unless_ignored(b.Op("Mul", {b.Op("Neg", {picked}), weights}));

  const auto sum = [&](Value* x) { return b.Op("ReduceSum", {x}, {{"keepdims", 0}}); };
  if (reduction != "none") loss = sum(loss);
  if (reduction == "mean") loss = b.Op("Div", {loss, sum(unless_ignored(weights))});
  return b.Cast(loss, dtype);
}

StatusOr<Values> DecomposeNegativeLogLikelihood(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * loss, NegativeLogLikelihood(b, node, node.input(0)));
  return Values{loss};
}

StatusOr<Values> DecomposeCrossEntropy(Builder& b, const Node& node) {
  Value* log_probabilities = b.Op("LogSoftmax", {node.input(0)}, {{"axis", 1}});
  FRIT_ASSIGN(Value * loss, NegativeLogLikelihood(b, node, log_probabilities));
  return ResultsFor(node, {loss, log_probabilities});
}

}  // namespace

void DefineLosses(OpRegistry& ops) {
  ops.Define("NegativeLogLikelihoodLoss")
      .Input("input", kFloatTypes)
      .Input("target", kIndexTypes)
      .Input("weight?", SameAs(0))
      .Output("loss")
      .OptionalAttr("ignore_index", AttributeType::kInt)
      .Attr("reduction", "mean")
      .Decompose(DecomposeNegativeLogLikelihood);

  ops.Define("SoftmaxCrossEntropyLoss")
      .Input("scores", kFloatTypes)
      .Input("labels", kIndexTypes)
      .Input("weights?", SameAs(0))
      .Output("output")
      .Output("log_prob?")
      .OptionalAttr("ignore_index", AttributeType::kInt)
      .Attr("reduction", "mean")
      .Decompose(DecomposeCrossEntropy);
}

}  // namespace frit::ops
