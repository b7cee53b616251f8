#include "src/graph/graph.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/base/hash_map.h"

namespace frit {
namespace {

bool IsRead(const Value* value) { return value != nullptr && !value->uses().empty(); }

std::string Spell(const Value* value) {
  if (value == nullptr) return "";
  const Tensor* constant = value->constant();
  if (constant == nullptr) return StrCat("%", value->id());
  if (constant->count() > 6 || !(kNumberTypes | kBool).contains(constant->dtype())) return value->fact.ToString();
  return StrCat("{", absl::StrJoin(constant->ToDoubles(), ", "), "}");
}

std::string Spell(const Values& values, bool with_facts) {
  return absl::StrJoin(values, ", ", [&](std::string* text, const Value* value) {
    absl::StrAppend(text, Spell(value), with_facts && value != nullptr ? StrCat(": ", value->fact.ToString()) : "");
  });
}

}  // namespace

Node* Value::ProducedBy(std::string_view op) const {
  return producer_ != nullptr && producer_->is(op) ? producer_ : nullptr;
}

std::string Node::Describe() const { return StrCat(op_, " node '", name, "'"); }

Graph::Graph(const OpRegistry& ops) : ops_(&ops) {
  return_.graph_ = this;
  return_.previous_ = return_.next_ = &return_;
}

Graph::~Graph() = default;

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = return_.next_; node != &return_; node = node->next_) nodes.push_back(node);
  return nodes;
}

Dims Graph::InputSymbols() const {
  Dims symbols;
  HashSet<Dim> seen;
  for (const Value* input : inputs_) {
    if (!input->has_shape() || input->fact.kind != Kind::kTensor || input->fact.optional) continue;
    for (const Dim& dim : input->shape()) {
      if (dim.is_symbol() && seen.insert(dim).second) symbols.push_back(dim);
    }
  }
  return symbols;
}

Value* Graph::NewValue() {
  Value* value = values_.emplace_back(std::make_unique<Value>()).get();
  value->id_ = value_count() - 1;
  return value;
}

Value* Graph::AddInput(std::string name, Fact fact) {
  Value* value = inputs_.emplace_back(NewValue());
  value->name = std::move(name);
  value->fact = std::move(fact);
  return value;
}

Value* Graph::AddConstant(Tensor tensor, std::string name) {
  Value* value = NewValue();
  value->name = std::move(name);
  value->fact = Fact::OfConstant(std::move(tensor));
  return value;
}

void Graph::AddOutput(std::string name, Value* value) {
  SetInput(&return_, output_names_.size(), value);
  output_names_.push_back(std::move(name));
}

Node* Graph::AddNode(std::string_view op, const OpDef& def, const Values& inputs, Node* before) {
  Node* node = nodes_.emplace_back(std::make_unique<Node>()).get();
  node->graph_ = this;
  node->op_ = op;
  node->def_ = &def;
  for (size_t i = 0; i < inputs.size(); ++i) SetInput(node, i, inputs[i]);
  node->previous_ = before->previous_;
  node->next_ = before;
  node->previous_->next_ = node->next_->previous_ = node;
  return node;
}

Value* Graph::AddResult(Node* node) {
  Value* value = node->outputs_.emplace_back(NewValue());
  value->producer_ = node;
  return value;
}

void Graph::SetInput(Node* node, size_t index, Value* value) {
  if (index >= node->inputs_.size()) {
    node->inputs_.resize(index + 1);
    node->use_positions_.resize(index + 1);
  }
  if (Value* old = node->inputs_[index]) {
    const int position = node->use_positions_[index];
    const Use moved = old->uses_[position] = old->uses_.back();
    moved.node->use_positions_[moved.index] = position;
    old->uses_.pop_back();
  }
  node->inputs_[index] = value;
  if (value != nullptr) {
    node->use_positions_[index] = static_cast<int>(value->uses_.size());
    value->uses_.push_back({node, static_cast<int>(index)});
  }
}

void Graph::ReplaceUses(Value* from, Value* to) {
  while (from != to && !from->uses_.empty()) SetInput(from->uses_.back().node, from->uses_.back().index, to);
}

void Graph::DropResult(Node* node, size_t index) { node->outputs_[index] = nullptr; }

void Graph::EraseIfDead(Node* node) {
  for (std::vector<Node*> pending = {node}; !pending.empty();) {
    Node* candidate = pending.back();
    pending.pop_back();
    if (candidate == nullptr || candidate->erased_ || std::ranges::any_of(candidate->outputs_, IsRead)) continue;
    for (size_t i = 0; i < candidate->inputs_.size(); ++i) {
      if (const Value* input = candidate->inputs_[i]) pending.push_back(input->producer_);
      SetInput(candidate, i, nullptr);
    }
    candidate->previous_->next_ = candidate->next_;
    candidate->next_->previous_ = candidate->previous_;
    candidate->attributes = {};
    candidate->erased_ = true;
  }
}

void Graph::ReleaseUnusedConstants() {
  for (const auto& value : values_) {
    if (value->uses_.empty()) value->fact.contents = Tensor();
  }
}

std::string Graph::ToString() const {
  std::string text = StrCat("graph(", Spell(inputs_, true), ")\n");
  for (const Node* node : nodes()) {
    absl::StrAppend(&text, "  ", Spell(node->outputs(), true), " = ", node->op(), "(", Spell(node->inputs(), false),
                    ")\n");
  }
  return StrCat(text, "  return ", Spell(outputs(), false), "\n");
}

std::vector<Graph*> Subgraphs(const Node& node) {
  std::vector<Graph*> bodies;
  // A region's body is its provider's, and no pass may look inside.
  if (node.is("frit.Region")) return bodies;
  for (const Attributes::Entry& entry : node.attributes.entries()) {
    if (entry.value.type() == AttributeType::kGraph) bodies.push_back(&node.attributes.GetGraph(entry.name));
  }
  return bodies;
}

}  // namespace frit
