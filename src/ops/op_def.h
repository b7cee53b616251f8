#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/graph/graph.h"

namespace frit {

class Builder;
class ShapeContext;

// The element types that an operand may have, or that a result has.
struct TypeRule {
  TypeRule(TypeSet types) : allowed(types) {}
  TypeRule(DataType type) : allowed(type), fixed(type) {}

  TypeSet allowed;
  DataType fixed = kUndefined;
  int same_as = -1;
};

// The type of the input at this index.
TypeRule SameAs(int input);

struct Parameter {
  std::string name;
  TypeRule type;
  bool optional = false;
  bool variadic = false;
  bool read_at_plan_time = false;
};

struct AttributeDef {
  std::string name;
  AttributeType type;
  bool required = false;
  std::optional<Attribute> default_value;
};

enum class Trait : uint8_t {
  // Output 0 is input 0 under another shape. The planner aliases it, so no provider has a kernel.
  kView,
  // Each element of the one result depends on the same element of the broadcast inputs, and the result may
  // overwrite an input of its size.
  kElementwise,
  kCommutative,
  // The shape rule gives the result's elements from shapes alone, so no provider has a kernel.
  kShapeOnly,
  // The kernel makes its own results, because their sizes depend on data or they are not tensors.
  // Only such an operator may take a sequence or a map, and only if it has no shape rule.
  kSelfSized,
  // Two runs may differ, so the node is neither folded nor merged with its twin.
  kRandom,
  // The one result is input 0 with some elements changed. If its shape is the same too, it may be given the same
  // address, and then copies nothing.
  kUpdate,
};

// A node as the file spells it, on its way to the newest form of its operator.
struct NodeDraft {
  std::string op;
  Values inputs;
  Attributes attributes;  // Checked only afterwards: look at an attribute's type before you read it.
  int output_count = 1;
  // An upgrade that builds the whole node itself puts the results here.
  Values results;
};

using ShapeRule = std::function<Status(ShapeContext&)>;
// Builds the node's results from simpler operators.
using Decomposition = StatusOr<Values> (*)(Builder&, const Node&);
// Given the declared kinds and element types of a body's own inputs, adds what follows from the node's operands.
// The draft is not yet upgraded, and has neither its bodies nor its captured inputs.
using BodyRule = Status (*)(const NodeDraft&, int version, Span<Fact> body_inputs);
using Upgrade = std::function<Status(Builder&, NodeDraft&)>;

// All that Frit knows about an operator, whatever the provider. It describes the newest version; older ones
// are upgraded on import. The capitalised methods declare, and chain.
class OpDef {
 public:
  // A name that ends in "?" is optional; one that ends in "..." takes all remaining positions.
  OpDef& Input(std::string_view name, TypeRule type = kAllTypes);
  // A small input whose contents the shape rule or the kernel's preparation reads. It stays on the host, and
  // is always known at plan time: a plan is keyed on it.
  OpDef& PlanInput(std::string_view name, TypeRule type = kInt64);
  OpDef& Output(std::string_view name, TypeRule type = SameAs(0));

  OpDef& Attr(std::string_view name, Attribute default_value);
  OpDef& OptionalAttr(std::string_view name, AttributeType type);
  OpDef& RequiredAttr(std::string_view name, AttributeType type);

  OpDef& Is(Trait trait);
  // Sets what Output() cannot say: a result's kind, or a type that an attribute chooses. Always runs.
  OpDef& Types(ShapeRule rule);
  // Sets the results' shapes and checks the operands. Runs at load time once all inputs have a known rank, and
  // again at plan time with integers only. Kernels trust it. An operator that is only a decomposition needs none.
  OpDef& Shapes(ShapeRule rule);
  OpDef& Decompose(Decomposition decomposition);
  // For an operator with bodies. Its type and shape rules run at load time only.
  OpDef& BodyInputs(BodyRule rule);

  // Applies to models whose opset is below `version`. Upgrades run from the oldest to the newest.
  OpDef& Before(int version, Upgrade upgrade);
  // The most common upgrade: before `version`, the input at `index` was the attribute `name`.
  OpDef& InputWasAttr(int version, int index, std::string name);
  // The runtime trusts such a node to be as Frit made it, so no file may name the operator.
  OpDef& Internal();

  const std::string& name() const { return name_; }
  // Without the domain.
  std::string_view short_name() const;
  const std::vector<Parameter>& inputs() const { return inputs_; }
  const std::vector<Parameter>& outputs() const { return outputs_; }
  // The parameter at a position, counting variadic ones; null past the end.
  const Parameter* input(size_t index) const;
  const Parameter* output(size_t index) const;
  const std::vector<AttributeDef>& attributes() const { return attributes_; }
  bool is(Trait trait) const { return (traits_ >> static_cast<int>(trait) & 1) != 0; }
  const ShapeRule& type_rule() const { return type_rule_; }
  const ShapeRule& shape_rule() const { return shape_rule_; }
  BodyRule body_rule() const { return body_rule_; }
  Decomposition decomposition() const { return decomposition_; }
  const std::vector<std::pair<int, Upgrade>>& upgrades() const { return upgrades_; }

 private:
  friend class OpRegistry;

  std::string name_;
  std::vector<Parameter> inputs_;
  std::vector<Parameter> outputs_;
  std::vector<AttributeDef> attributes_;
  uint32_t traits_ = 0;
  ShapeRule type_rule_;
  ShapeRule shape_rule_;
  BodyRule body_rule_ = nullptr;
  Decomposition decomposition_ = nullptr;
  std::vector<std::pair<int, Upgrade>> upgrades_;
};

class OpRegistry {
 public:
  // Names that are not defined here are looked up in `parent`.
  explicit OpRegistry(const OpRegistry* parent = nullptr);
  OpRegistry(OpRegistry&& other) noexcept;
  ~OpRegistry();

  // `name` is qualified by its domain unless that is ONNX's own: "Add", "ai.onnx.ml.Scaler", "frit.Attention".
  OpDef& Define(std::string_view name);
  const OpDef* Find(std::string_view name) const;
  // Sorted by name, with the parent's.
  std::vector<const OpDef*> All() const;

 private:
  struct Table;

  const OpRegistry* parent_;
  std::unique_ptr<Table> table_;
};

// The ONNX standard's operators and Frit's own.
const OpRegistry& StandardOps();

}  // namespace frit
