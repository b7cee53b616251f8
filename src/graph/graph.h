#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "src/graph/attributes.h"
#include "src/graph/fact.h"

namespace frit {

class Node;
class OpDef;
class OpRegistry;
class Provider;

struct Use {
  Node* node;
  int index;
};

// An edge: a graph input, a constant, or one output of a node.
class Value {
 public:
  // Dense within the graph, for side tables.
  int id() const { return id_; }
  // Null for an input or a constant.
  Node* producer() const { return producer_; }
  // The producer if it is this operator, else null.
  Node* ProducedBy(std::string_view op) const;
  // Being a graph output counts as a use.
  const std::vector<Use>& uses() const { return uses_; }
  // The reader, if there is exactly one use.
  Node* only_user() const { return uses_.size() == 1 ? uses_[0].node : nullptr; }

  DataType dtype() const { return fact.dtype; }
  bool has_shape() const { return fact.shape.has_value(); }
  const Dims& shape() const { return *fact.shape; }
  size_t rank() const { return shape().size(); }
  // Null unless the value is a constant. A large one may be borrowed from the model file.
  const Tensor* constant() const { return fact.contents.defined() ? &fact.contents : nullptr; }

  std::string name;
  Fact fact;
  // The provider whose memory holds the value; null for the host. Set by partitioning.
  const Provider* device = nullptr;

 private:
  friend class Graph;

  int id_ = 0;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
};

// Operands or results. Null stands for an optional one that is left out.
using Values = std::vector<Value*>;

class Node {
 public:
  // The operator's name, qualified by its domain unless that is ONNX's own: "Add", "frit.Attention".
  std::string_view op() const { return op_; }
  bool is(std::string_view op) const { return op_ == op; }
  const OpDef& def() const { return *def_; }

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  // Null if left out or past the end.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : nullptr; }

  // Graph::nodes() is a snapshot, so a loop that rewrites must skip nodes erased under it.
  bool erased() const { return erased_; }
  // True for the pseudo-node that reads the graph's outputs. It has no definition.
  bool is_return() const { return def_ == nullptr; }
  const Graph& graph() const { return *graph_; }
  Node* previous() const { return previous_; }
  Node* next() const { return next_; }

  // "MatMul node 'name'", for messages.
  std::string Describe() const;

  std::string name;
  Attributes attributes;
  // The rewrite that made the node; empty if the file did.
  std::string_view origin;
  // Operators that run inside this one, such as an activation in a product's epilogue.
  std::vector<std::string_view> absorbed;
  // Set by partitioning.
  const Provider* provider = nullptr;

 private:
  friend class Graph;

  const Graph* graph_ = nullptr;
  std::string_view op_;
  const OpDef* def_ = nullptr;
  Values inputs_;
  std::vector<int> use_positions_;  // Where each input lists this use, so that unlinking takes constant time.
  Values outputs_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  bool erased_ = false;
};

// Nodes in an order that can run. A graph is closed: a subgraph receives the outer values it reads as extra inputs.
// Nodes and values live as long as the graph, erased or not.
class Graph {
 public:
  explicit Graph(const OpRegistry& ops);
  ~Graph();

  const OpRegistry& ops() const { return *ops_; }

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return return_.inputs(); }
  // A rewrite may change which value is an output, but not what the output is called.
  const std::vector<std::string>& output_names() const { return output_names_; }
  std::vector<Node*> nodes() const;
  // Insert before this to append.
  Node* return_node() { return &return_; }
  int value_count() const { return static_cast<int>(values_.size()); }
  // The symbols that a run binds: those that are an extent of some input.
  Dims InputSymbols() const;

  Value* AddInput(std::string name, Fact fact);
  Value* AddConstant(Tensor tensor, std::string name = "");
  void AddOutput(std::string name, Value* value);
  // Unchecked, and without outputs: use Builder.
  Node* AddNode(std::string_view op, const OpDef& def, const Values& inputs, Node* before);
  Value* AddResult(Node* node);

  // Grows the node's inputs if needed. `value` may be null.
  void SetInput(Node* node, size_t index, Value* value);
  void ReplaceUses(Value* from, Value* to);
  // Leaves out an optional result that nothing reads.
  static void DropResult(Node* node, size_t index);
  // Erases the node if nothing reads its results, then whatever that leaves unread.
  void EraseIfDead(Node* node);
  // Frees the tensors of constants that nothing reads.
  void ReleaseUnusedConstants();

  // One line per node, for tests and debugging.
  std::string ToString() const;

  // A body may never run, so shapes that do not fit in it are an error only when it does.
  bool is_body = false;
  // Frit chose to store this float32 graph's values in float16, so one that overflows is an error.
  bool rounded_to_float16 = false;
  // Whether the block-quantised products that a saved model spells out may round their activations to int8.
  bool int8_activations = false;
  // The caller asked for half precision to save time and memory, so values stay half between nodes. Otherwise a
  // provider may keep those of a half-precision file wider.
  bool keeps_half_precision = false;

 private:
  Value* NewValue();

  const OpRegistry* ops_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Value>> values_;
  Values inputs_;
  std::vector<std::string> output_names_;
  Node return_;  // Also the head of the circular list of nodes.
};

// The bodies among the node's attributes.
std::vector<Graph*> Subgraphs(const Node& node);

}  // namespace frit
