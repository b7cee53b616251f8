#include "src/passes/rewrite.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/graph/constants.h"

namespace frit::passes {
namespace {

// A covered node whose result something outside the match reads, or null.
const Node* SharedNode(const Match& match, const Node& root) {
  const auto is_covered = [&](const Use& use) { return std::ranges::count(match.nodes(), use.node) > 0; };
  for (const Node* node : match.nodes()) {
    if (node != &root && !std::ranges::all_of(node->output()->uses(), is_covered)) return node;
  }
  return nullptr;
}

// The earliest node is the same for all the nested patterns of a rule, so they share one refusal.
const Node& Subject(const Match& match) {
  return **std::ranges::min_element(match.nodes(), {}, [](const Node* node) { return node->output()->id(); });
}

// In a body, a node whose operands do not fit is built all the same, and only lacks a shape.
bool MayStandFor(const Value* to, const Value* from) {
  if (from->dtype() != to->dtype()) return false;
  return !from->has_shape() ||
         (to->has_shape() && std::ranges::equal(from->shape(), to->shape(), std::not_fn(ProvablyDifferent)));
}

}  // namespace

void ApplyRule(Graph& graph, const PassContext& context, std::string_view name, Rule rule, Sweep sweep) {
  Rewrite::SweepState state{graph, context, name, graph.InputSymbols()};
  std::vector<Node*> nodes = graph.nodes();
  if (sweep == Sweep::kBackwards) std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    // Fused operators keep their numbers as float32 and compute in it.
    if (node->erased() || node->output() == nullptr || node->output()->dtype() == kFloat64) continue;
    Rewrite at(state, *node);
    rule(at);
    for (Node* added : at.AddedNodes()) graph.EraseIfDead(added);
  }
  for (const auto& [id, refusal] : state.refusals) {
    if (!refusal.first->erased()) context.log.Refused(name, *refusal.first, refusal.second);
  }
}

Builder& Rewrite::builder() { return insertions_.empty() ? BuildBefore(node_) : insertions_.back()->builder; }

Builder& Rewrite::BuildBefore(Node& position) {
  insertions_.push_back(
      std::make_unique<Insertion>(Insertion{{state_.graph, &position, state_.name}, position.previous(), &position}));
  insertions_.back()->builder.set_name(node_.name);
  return insertions_.back()->builder;
}

std::optional<Match> Rewrite::Find(const Pattern& pattern) {
  return Find(pattern, [](const Match& /*match*/) { return true; });
}

std::optional<Match> Rewrite::Find(const Pattern& pattern, absl::FunctionRef<bool(const Match&)> accepts) {
  const std::optional<Match> alike = FindMatch(pattern, node_.output(), Numbers::kAny, accepts);
  if (!alike) return std::nullopt;
  std::optional<Match> match = FindMatch(pattern, node_.output(), Numbers::kAsRounded, accepts);
  if (!match) {
    Refuse(Subject(*alike), "the arithmetic is right, but a constant in it differs");
  } else if (const Node* shared = SharedNode(*match, node_)) {
    Refuse(Subject(*match), "the result of ", shared->Describe(), " is needed elsewhere too");
    match.reset();
  }
  return match;
}

bool Rewrite::CanEvaluate(const Dims& dims) const {
  return std::ranges::all_of(dims, [&](const Dim& dim) { return dim.DependsOnlyOn(state_.input_symbols); });
}

Value* Rewrite::Reshape(Value* x, const Dims& shape) {
  if (x->fact.shape == shape) return x;
  if (CanEvaluate(shape)) return builder().Op("Reshape", {x, builder().DimsVector(shape)}, {{"allowzero", 1}});
  // An extent that depends on data can still be copied, or be what remains.
  Dims request = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (CanEvaluate({shape[axis]})) continue;
    request[axis] = x->has_shape() && axis < x->rank() && x->shape()[axis] == shape[axis] ? 0 : -1;
  }
  return builder().Op("Reshape", {x, builder().DimsVector(request)});
}

void Rewrite::Replace(Span<const std::pair<Value*, Value*>> replacements) {
  for (const auto& insertion : insertions_) {
    if (const Status& status = insertion->builder.status(); !status.ok()) return Refuse(node_, status.message());
  }
  for (const auto& [from, to] : replacements) {
    if (to != nullptr && !MayStandFor(to, from)) {
      return Refuse(node_, "the result would be ", to->fact.ToString(), " instead of ", from->fact.ToString());
    }
  }
  std::vector<Node*> perhaps_dead = AddedNodes();
  for (const Node* added : perhaps_dead) {
    if (added->is("frit.Dims") && !CanEvaluate(added->attributes.GetDims("dims"))) {
      return Refuse(node_, "an extent that it needs depends on data");
    }
  }
  insertions_.clear();
  state_.context.log.Applied(state_.name, node_);
  for (const auto& [from, to] : replacements) {
    if (to == nullptr) continue;
    if (to->name.empty()) to->name = from->name;
    state_.graph.ReplaceUses(from, to);
    perhaps_dead.push_back(from->producer());
  }
  for (Node* node : perhaps_dead) state_.graph.EraseIfDead(node);
}

void Rewrite::AddRefusal(const Node& subject, std::string reason) {
  state_.refusals.emplace(subject.output()->id(), std::pair(&subject, std::move(reason)));
}

std::vector<Node*> Rewrite::AddedNodes() const {
  std::vector<Node*> added;
  for (const auto& insertion : insertions_) {
    for (Node* node = insertion->after->next(); node != insertion->before; node = node->next()) added.push_back(node);
  }
  return added;
}

Node* SoleProducer(const Value* value, std::string_view op) {
  Node* node = value == nullptr || value->uses().size() != 1 ? nullptr : value->ProducedBy(op);
  if (node == nullptr) return nullptr;
  const auto is_other = [&](const Value* output) { return output != nullptr && output != value; };
  return node->output() == value && std::ranges::none_of(node->outputs(), is_other) ? node : nullptr;
}

std::optional<Scaling> AsScaling(const Node* node) {
  if (node == nullptr || !(node->is("Mul") || node->is("Div")) || !kFloatTypes.contains(node->output()->dtype())) {
    return std::nullopt;
  }
  const int side = node->is("Mul") && ScalarOf(node->input(0)) ? 0 : 1;
  const std::optional<double> number = ScalarOf(node->input(side));
  Value* operand = node->input(1 - side);
  if (!number || !std::isnormal(*number) || !SameShape(operand, node->output())) return std::nullopt;
  return Scaling{operand, node->is("Mul") ? *number : 1 / *number};
}

bool IsNormalFloat(double factor) {
  return std::abs(factor) >= std::numeric_limits<float>::min() && std::abs(factor) <= std::numeric_limits<float>::max();
}

Values Rebuild(Builder& builder, const Node& model, const Values& inputs, const Attributes& changes) {
  Attributes attributes = model.attributes;
  for (const auto& [name, value] : changes.entries()) attributes.Set(name, value);
  Values results = builder.MultiOp(model.def(), inputs, static_cast<int>(model.outputs().size()), attributes);
  if (Node* node = results[0]->producer()) {
    node->name = model.name;
    node->absorbed = model.absorbed;
    if (!model.origin.empty()) node->origin = model.origin;
    for (size_t i = 0; i < results.size(); ++i) {
      if (model.output(i) == nullptr) Graph::DropResult(node, i);
    }
  }
  return results;
}

Value* Absorb(Value* result, const Node& absorbed) {
  if (Node* node = result->producer()) node->absorbed.push_back(absorbed.op());
  return result;
}

}  // namespace frit::passes
