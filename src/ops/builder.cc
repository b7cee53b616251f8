#include "src/ops/builder.h"

#include <algorithm>

#include "src/base/convert.h"
#include "src/ops/shape_context.h"

namespace frit {
namespace {

Status CheckArity(const OpDef& def, const Values& inputs, int output_count) {
  FRIT_REQUIRE(inputs.empty() || def.input(inputs.size() - 1) != nullptr, "has ", inputs.size(),
               " inputs, expected at most ", def.inputs().size());
  FRIT_REQUIRE(output_count > 0, "has no outputs");
  FRIT_REQUIRE(def.output(output_count - 1) != nullptr, "has ", output_count, " outputs, expected at most ",
               def.outputs().size());
  for (size_t i = 0; i < std::max(inputs.size(), def.inputs().size()); ++i) {
    const Parameter& parameter = *def.input(i);
    // Self-sized operators, such as If, check their own variadic inputs.
    const bool may_be_absent = parameter.optional || (parameter.variadic && def.is(Trait::kSelfSized));
    FRIT_REQUIRE(may_be_absent || (i < inputs.size() && inputs[i] != nullptr), "input '", parameter.name,
                 "' is missing");
  }
  return OkStatus();
}

Status CompleteAttributes(const OpDef& def, Attributes& attributes) {
  // The attribute "..." stands for any, as for a custom operator.
  if (!def.attributes().empty() && def.attributes()[0].name == "...") return OkStatus();
  for (const auto& [name, value] : attributes.entries()) {
    const auto declared = std::ranges::find(def.attributes(), name, &AttributeDef::name);
    FRIT_REQUIRE(declared != def.attributes().end(), "unknown attribute '", name, "'");
    FRIT_REQUIRE(declared->type == value.type(), "attribute '", name, "' is ", Name(value.type()), ", expected ",
                 Name(declared->type));
  }
  for (const AttributeDef& declared : def.attributes()) {
    if (attributes.Has(declared.name)) continue;
    FRIT_REQUIRE(!declared.required, "attribute '", declared.name, "' is missing");
    if (declared.default_value) attributes.Set(declared.name, *declared.default_value);
  }
  return OkStatus();
}

}  // namespace

Builder::Builder(Graph& graph, Node* position, std::string_view origin)
    : graph_(graph), position_(position), origin_(origin), name_(position->name) {}

Values Builder::Fail(const Status& status, int output_count) {
  status_.Update(status);
  Value* placeholder = graph_.AddConstant(Tensor());
  placeholder->fact = Fact();
  Values placeholders(std::max(output_count, 1), placeholder);
  return placeholders;
}

Value* Builder::Op(std::string_view op, const Values& inputs, Attributes attributes) {
  return MultiOp(op, inputs, 1, std::move(attributes))[0];
}

Values Builder::MultiOp(std::string_view op, const Values& inputs, int output_count, Attributes attributes) {
  const OpDef* def = graph_.ops().Find(op);
  if (def == nullptr) return Fail(Unsupported("unknown operator ", op), output_count);
  return MultiOp(*def, inputs, output_count, std::move(attributes));
}

Values Builder::MultiOp(const OpDef& def, const Values& inputs, int output_count, Attributes attributes) {
  if (!status_.ok()) return Fail(status_, output_count);
  Values present = inputs;
  while (!present.empty() && present.back() == nullptr && !def.is(Trait::kSelfSized)) present.pop_back();
  Status status = CheckArity(def, present, output_count);
  status.Update(CompleteAttributes(def, attributes));
  if (status.ok()) {
    Node* node = graph_.AddNode(def.name(), def, present, position_);
    node->name = name_;
    node->origin = origin_;
    node->attributes = std::move(attributes);
    for (int i = 0; i < output_count; ++i) graph_.AddResult(node);
    status = Infer(*node);
    if (status.ok()) return node->outputs();
    // Unlinked first, so that the operands outlive the node: the caller may still use them.
    for (size_t i = 0; i < present.size(); ++i) graph_.SetInput(node, i, nullptr);
    graph_.EraseIfDead(node);
  }
  return Fail(Annotate(status, StrCat(def.name(), " node '", name_, "'")), output_count);
}

Value* Builder::Constant(Tensor tensor) { return graph_.AddConstant(std::move(tensor)); }

Value* Builder::Scalar(double value, const Value* like) {
  if (like->dtype() == kUndefined || like->dtype() == kString ||
      (value != 0 && !kConvertibleTypes.contains(like->dtype()))) {
    return Fail(Invalid("node '", name_, "' needs numbers, but has ", like->fact.ToString()), 1)[0];
  }
  return Constant(Tensor::Scalar(value, like->dtype()));
}

Value* Builder::Int(int64_t value) { return Constant(Tensor::Vector<int64_t>({value}).Reshaped({})); }

Value* Builder::Ints(const Shape& values) { return Constant(Tensor::Vector<int64_t>(values)); }

Value* Builder::DimsVector(const Dims& dims) {
  const std::optional<Shape> values = ToShape(dims);
  return values ? Ints(*values) : Op("frit.Dims", {}, {{"dims", dims}});
}

Value* Builder::DimScalar(const Dim& dim) {
  return dim.is_constant() ? Int(dim.value()) : Op("frit.Dims", {}, {{"dims", Dims{dim}}, {"scalar", 1}});
}

Value* Builder::Extent(Value* x, int64_t axis) {
  Attributes attributes = {{"start", axis}};
  if (axis != -1 && axis != INT64_MAX) attributes.Set("end", axis + 1);
  return Op("Shape", {x}, std::move(attributes));
}

Value* Builder::Cast(Value* x, DataType dtype) { return x->dtype() == dtype ? x : Op("Cast", {x}, {{"to", dtype}}); }

Value* Builder::Transpose(Value* x, const Shape& permutation) {
  return std::ranges::is_sorted(permutation) ? x : Op("Transpose", {x}, {{"perm", permutation}});
}

Value* Builder::Unsqueeze(Value* x, const Shape& axes) { return axes.empty() ? x : Op("Unsqueeze", {x, Ints(axes)}); }

Value* Builder::Reshape(Value* x, const Shape& shape) { return Op("Reshape", {x, Ints(shape)}); }

Value* Builder::Slice(Value* x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return Op("Slice", {x, Ints({begin}), Ints({end}), Ints({axis}), Ints({step})});
}

void Replace(Graph& graph, Node* node, const Values& results) {
  for (size_t i = 0; i < std::min(results.size(), node->outputs().size()); ++i) {
    Value* old = node->output(i);
    if (old == nullptr || results[i] == nullptr) continue;
    if (results[i]->name.empty()) results[i]->name = old->name;
    graph.ReplaceUses(old, results[i]);
  }
  graph.EraseIfDead(node);
}

StatusOr<Values> BuildDecomposition(Graph& graph, Node* node) {
  Builder builder(graph, node, node->origin.empty() ? node->op() : node->origin);
  StatusOr<Values> results = node->def().decomposition()(builder, *node);
  // The builder's failure comes first: the decomposition may have tripped over its placeholders.
  if (!builder.status().ok()) results = builder.status();
  if (!results.ok()) return Annotate(results.status(), node->Describe());
  for (size_t i = 0; i < node->outputs().size(); ++i) {
    const bool is_read = node->output(i) != nullptr && !node->output(i)->uses().empty();
    if (is_read && (i >= results->size() || (*results)[i] == nullptr)) {
      return Unsupported(node->Describe(), ": output '", node->def().output(i)->name, "' is not supported");
    }
  }
  return results;
}

}  // namespace frit
