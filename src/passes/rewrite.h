#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "src/graph/pattern.h"
#include "src/ops/builder.h"
#include "src/passes/pass.h"

namespace frit::passes {

class Rewrite;

// Looks at one node, and replaces something near it, refuses with a reason, or does nothing.
using Rule = void (*)(Rewrite& at);

// A rule that starts from the last node of its pattern sees the largest pattern first when it sweeps backwards.
enum class Sweep : bool { kForwards, kBackwards };

// `name` is a literal.
void ApplyRule(Graph& graph, const PassContext& context, std::string_view name, Rule rule, Sweep sweep);

// One attempt of a rule. Nodes that the attempt adds and leaves unread are erased after it.
class Rewrite {
 public:
  Node& node() const { return node_; }
  const PassContext& context() const { return state_.context; }

  // Inserts before node(), or before another node.
  Builder& builder();
  Builder& BuildBefore(Node& position);

  // Matches node()'s result. A match with other constants, or one whose inner values have other readers, is refused.
  std::optional<Match> Find(const Pattern& pattern);
  std::optional<Match> Find(const Pattern& pattern, absl::FunctionRef<bool(const Match&)> accepts);

  // Whether a plan can evaluate all of `dims`, which it cannot if one depends on data.
  bool CanEvaluate(const Dims& dims) const;
  // `x` under `shape`, by way of the latest builder.
  Value* Reshape(Value* x, const Dims& shape);

  // Points the readers of each old value at its new one. Refused instead if building failed, a type would change, a
  // shape would be lost, or a new node needs an extent that no plan can evaluate.
  void Replace(Span<const std::pair<Value*, Value*>> replacements);
  void Replace(Value* result) { Replace({{node_.output(), result}}); }

  // Records a near miss. It is forgotten if a later attempt of the rule erases `subject`.
  template <class... Parts>
  void Refuse(const Node& subject, const Parts&... reason) {
    AddRefusal(subject, StrCat(reason...));
  }

 private:
  friend void ApplyRule(Graph&, const PassContext&, std::string_view, Rule, Sweep);

  struct SweepState {
    Graph& graph;
    const PassContext& context;
    std::string_view name;
    Dims input_symbols;
    std::map<int, std::pair<const Node*, std::string>> refusals;  // By the id of the subject's result.
  };
  struct Insertion {
    Builder builder;
    const Node* after;
    const Node* before;
  };

  Rewrite(SweepState& state, Node& node) : state_(state), node_(node) {}

  void AddRefusal(const Node& subject, std::string reason);
  std::vector<Node*> AddedNodes() const;

  SweepState& state_;
  Node& node_;
  std::vector<std::unique_ptr<Insertion>> insertions_;
};

// The operand of a binary node that is not `operand`.
inline Value* Other(const Node& node, const Value* operand) { return node.input(node.input(0) == operand ? 1 : 0); }

// The producer of `value` if it is this operator and nothing else reads what it makes, else null.
Node* SoleProducer(const Value* value, std::string_view op);

// A multiplication or a division by a number.
struct Scaling {
  Value* operand;
  double factor;
};
std::optional<Scaling> AsScaling(const Node* node);
// Whether a product of such factors is still a normal float32, as an attribute must hold it.
bool IsNormalFloat(double factor);

// A node like `model`, with other inputs, and with `changes` to its attributes.
Values Rebuild(Builder& builder, const Node& model, const Values& inputs, const Attributes& changes = {});
// Notes that the producer of `result` now does the work of `absorbed` too. Returns `result`.
Value* Absorb(Value* result, const Node& absorbed);

}  // namespace frit::passes
