// What a normalisation takes in from the nodes before and after it.

#include <algorithm>
#include <cmath>

#include "src/graph/constants.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

bool IsRowNorm(const Node& node) { return node.is("LayerNormalization") || node.is("RMSNormalization"); }

// The normalisation that makes `value`, if nothing else reads it.
Node* SoleNorm(const Value* value) {
  Node* node = value->producer() == nullptr ? nullptr : SoleProducer(value, value->producer()->op());
  return node != nullptr && (IsRowNorm(*node) || node->is("frit.GroupNormalization")) ? node : nullptr;
}

// Whether the node normalises the last axis alone, with one scale and bias per column, and gives no statistics.
bool IsPlainRowNorm(const Node& node) {
  if (!IsRowNorm(node) || !node.input(0)->has_shape() || node.output(1) != nullptr || node.output(2) != nullptr)
    return false;
  const Dims& shape = node.input(0)->shape();
  const auto is_row = [&](const Value* x) { return x == nullptr || x->fact.shape == Dims{shape.back()}; };
  return !shape.empty() &&
         NormalizeAxis(node.attributes.GetInt("axis"), shape.size()).value_or(-1) == shape.size() - 1 &&
         is_row(node.input(1)) && is_row(node.input(2)) && node.input(1)->dtype() == node.input(0)->dtype();
}

bool IsFinite(const Tensor& tensor) {
  const StatusOr<Tensor> aligned = tensor.Owned();
  return aligned.ok() && std::ranges::all_of(aligned->ToDoubles(), [](double x) { return std::isfinite(x); });
}

// Where a node can go that replaces both `sum` and the normalisation of it, or null.
Node* PlaceFor(Node& norm, const Value* sum) {
  if (sum->only_user() != nullptr) return &norm;
  const auto is_at_hand = [](const Value* x) { return x == nullptr || x->producer() == nullptr; };
  return is_at_hand(norm.input(1)) && is_at_hand(norm.input(2)) ? sum->producer() : nullptr;
}

// Replaces the node, and its input if others read that too, by an operator that gives both.
void ReplaceWithSum(Rewrite& at, std::string_view op, const Values& inputs, Attributes attributes) {
  Value* sum = at.node().input(0);
  const bool is_shared = sum->only_user() == nullptr;
  const Values results = at.builder().MultiOp(op, inputs, is_shared ? 2 : 1, std::move(attributes));
  if (Node* fused = results[0]->producer()) fused->absorbed = at.node().absorbed;
  at.Replace({{at.node().output(), results[0]}, {sum, is_shared ? results[1] : nullptr}});
}

// Whether `rows` are dequantised from what a Gather has picked out of a table of bytes.
bool IsQuantizedLookup(const Value* rows) {
  constexpr int kMostSteps = 16;
  const Node* step = rows->producer();
  for (int depth = 0; step != nullptr && depth < kMostSteps; ++depth, step = step->input(0)->producer()) {
    if (step->is("Gather")) return step->input(0)->constant() != nullptr && ElementSize(step->input(0)->dtype()) == 1;
    const bool unpacks = step->def().is(Trait::kElementwise) || step->def().is(Trait::kView) || step->is("Concat") ||
                         step->is("Cast") || step->is("DequantizeLinear");
    if (!unpacks || step->is("Add")) break;
  }
  return false;
}

// Appends the table and the ids from which `rows` is looked up. Folding has turned fixed ids into a constant.
bool AddLookup(Builder& b, Value* rows, const Dim& width, Values& lookups) {
  if (!rows->has_shape() || rows->rank() < 1 || rows->rank() > 3 || rows->shape().back() != width) return false;
  if (const Tensor* constant = rows->constant()) {
    const Shape ids(constant->shape().begin(), constant->shape().end() - 1);
    lookups.push_back(b.Constant(constant->Reshaped({ElementCount(ids), width.value()})));
    lookups.push_back(b.Reshape(b.Op("Range", {b.Int(0), b.Int(ElementCount(ids)), b.Int(1)}), ids));
    return true;
  }
  if (IsQuantizedLookup(rows)) {  // The table stays small, and this run's rows serve as the table.
    const Dims ids(rows->shape().begin(), rows->shape().end() - 1);
    lookups.push_back(b.Reshape(rows, {-1, width.value()}));
    Value* positions = b.Op("Range", {b.Int(0), b.DimScalar(Product(ids)), b.Int(1)});
    lookups.push_back(b.Op("Reshape", {positions, b.DimsVector(ids)}, {{"allowzero", 1}}));
    return true;
  }
  const Node* gather = SoleProducer(rows, "Gather");
  if (gather == nullptr || gather->input(0)->rank() != 2 || gather->attributes.GetInt("axis") % 2 != 0) return false;
  lookups.insert(lookups.end(), gather->inputs().begin(), gather->inputs().end());
  return true;
}

}  // namespace

// The statistics are float32 anyway.
void DropNormCasts(Rewrite& at) {
  if (!at.node().is("Cast")) return;
  const Node* norm = SoleNorm(at.node().input(0));
  const Node* widening = norm == nullptr || !IsRowNorm(*norm) ? nullptr : norm->input(0)->ProducedBy("Cast");
  const DataType storage = at.node().output()->dtype();
  if (widening == nullptr || !kHalfTypes.contains(storage) || widening->input(0)->dtype() != storage ||
      norm->input(0)->dtype() != kFloat32 || UniformOf(norm->input(1)) != 1 || norm->input(2) != nullptr) {
    return;
  }
  Builder& b = at.builder();
  at.Replace(Rebuild(b, *norm, {widening->input(0), b.Cast(norm->input(1), storage)})[0]);
}

void FoldNormAffine(Rewrite& at) {
  const Node& node = at.node();
  if (!node.is("Mul") && !node.is("Add")) return;
  Value* constant = node.input(node.input(0)->constant() != nullptr ? 0 : 1);
  const Node* norm = constant->constant() == nullptr ? nullptr : SoleNorm(Other(node, constant));
  if (norm == nullptr || !SameShape(norm->output(), node.output()) || !norm->input(1)->has_shape()) return;
  if (IsRowNorm(*norm) ? node.is("Add") && norm->is("RMSNormalization") : norm->attributes.GetBool("silu")) return;

  // The constant must be laid out as the scale is: along the trailing axes, or along the channels.
  Dims layout = norm->input(1)->shape();
  if (!IsRowNorm(*norm)) layout.resize(node.output()->rank() - 1, 1);
  const size_t rank = node.output()->rank();
  const bool is_number = ScalarOf(constant).has_value() && node.is("Mul");
  if (!is_number && WithRank(constant->shape(), rank) != WithRank(layout, rank)) return;
  // An infinite factor does not distribute over the sum with the bias.
  if (node.is("Mul") && !IsFinite(*constant->constant())) return;

  Builder& b = at.builder();
  constant = b.Constant(constant->constant()->Reshaped(is_number ? Shape() : *ToShape(norm->input(1)->shape())));
  Values inputs = norm->inputs();
  inputs.resize(std::max<size_t>(inputs.size(), 3));
  if (node.is("Mul")) inputs[1] = b.Op("Mul", {inputs[1], constant});
  if (inputs[2] != nullptr) {
    inputs[2] = b.Op(node.op(), {inputs[2], constant});
  } else if (node.is("Add")) {
    inputs[2] = constant;
  }
  at.Replace(Rebuild(b, *norm, inputs)[0]);
}

// The spatial axes need not be merged for it, and without the two Reshapes it can take in its neighbours.
void UnflattenGroupNorm(Rewrite& at) {
  const Value* result = at.node().output();
  const Node* norm = at.node().is("Reshape") ? SoleProducer(at.node().input(0), "frit.GroupNormalization") : nullptr;
  const Node* merging = norm == nullptr || norm->input(3) != nullptr ? nullptr : norm->input(0)->ProducedBy("Reshape");
  if (merging == nullptr || !SameShape(merging->input(0), result) || result->rank() < 2) return;
  const Dims& merged = norm->output()->shape();
  if (merged[0] != result->shape()[0] || merged[1] != result->shape()[1]) return;
  at.Replace(Rebuild(at.builder(), *norm, {merging->input(0), norm->input(1), norm->input(2)})[0]);
}

void FuseGroupNormSilu(Rewrite& at) {
  if (!at.node().is("frit.Silu") || at.node().attributes.GetFloat("alpha") != 1) return;
  const Node* norm = SoleProducer(at.node().input(0), "frit.GroupNormalization");
  if (norm == nullptr || norm->attributes.GetBool("silu")) return;
  at.Replace(Absorb(Rebuild(at.builder(), *norm, norm->inputs(), {{"silu", 1}})[0], at.node()));
}

void FuseEmbedLayerNorm(Rewrite& at) {
  Node& norm = at.node();
  if (!norm.is("LayerNormalization") || !IsPlainRowNorm(norm)) return;
  const Node* sum = norm.input(0)->ProducedBy("Add");
  const Dim& width = norm.input(0)->shape().back();
  Node* place = sum == nullptr || !width.is_constant() || width == 0 ? nullptr : PlaceFor(norm, sum->output());
  if (place == nullptr) return;

  Values addends = sum->inputs();
  const int nested = SoleProducer(addends[0], "Add") != nullptr ? 0 : 1;
  if (const Node* inner = SoleProducer(addends[nested], "Add"))
    addends = {inner->input(0), inner->input(1), addends[1 - nested]};
  const auto is_lookup = [](const Value* rows) { return rows->ProducedBy("Gather") || IsQuantizedLookup(rows); };
  if (std::ranges::none_of(addends, is_lookup)) return;
  Builder& b = at.BuildBefore(*place);
  Values inputs = {norm.input(1), norm.input(2)};
  if (!std::ranges::all_of(addends, [&](Value* rows) { return AddLookup(b, rows, width, inputs); })) return;
  ReplaceWithSum(at, "frit.EmbedLayerNormalization", inputs, {{"epsilon", norm.attributes.GetFloat("epsilon")}});
}

void FuseSkipNorm(Rewrite& at) {
  Node& norm = at.node();
  const bool is_group_norm = norm.is("frit.GroupNormalization") && norm.output()->has_shape() &&
                             norm.input(3) == nullptr && norm.output(1) == nullptr;
  const Node* sum = is_group_norm || IsPlainRowNorm(norm) ? norm.input(0)->ProducedBy("Add") : nullptr;
  Node* place = sum == nullptr || !sum->output()->has_shape() ? nullptr : PlaceFor(norm, sum->output());
  if (place == nullptr) return;
  Value* x = sum->input(SameShape(sum->input(0), sum->output()) ? 0 : 1);
  Value* skip = Other(*sum, x);
  const Dims& shape = sum->output()->shape();
  if (!SameShape(x, sum->output()) || skip->rank() == 0) return;

  if (is_group_norm) {
    Dims per_channel(shape.size(), 1);
    per_channel[0] = skip->shape()[0];
    per_channel[1] = shape[1];
    if (skip->shape() != shape && skip->shape() != per_channel) return;
    at.BuildBefore(*place);
    return ReplaceWithSum(at, norm.op(), {x, norm.input(1), norm.input(2), skip}, norm.attributes);
  }
  if (skip->shape().back() != shape.back()) return;
  at.BuildBefore(*place);
  ReplaceWithSum(at, "frit.SkipLayerNormalization", {x, skip, norm.input(1), norm.input(2)},
                 {{"epsilon", norm.attributes.GetFloat("epsilon")}, {"rms", norm.is("RMSNormalization")}});
}

}  // namespace frit::passes
