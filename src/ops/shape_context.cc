#include "src/ops/shape_context.h"

#include <algorithm>

#include "src/graph/fixed_extents.h"
#include "src/ops/op_def.h"

namespace frit {
namespace {

bool HasFixedShape(const Fact& fact) { return fact.shape && std::ranges::all_of(*fact.shape, &Dim::is_constant); }

Status CheckInputTypes(const OpDef& def, Span<const Fact* const> inputs) {
  const bool takes_containers = def.is(Trait::kSelfSized) && !def.shape_rule();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    const Parameter& parameter = *def.input(i);
    const Fact& fact = *inputs[i];
    FRIT_REQUIRE(fact.kind == Kind::kTensor || takes_containers, "input '", parameter.name, "' is a ", Name(fact.kind),
                 ", expected a tensor");
    if (fact.dtype == kUndefined) continue;
    FRIT_REQUIRE(parameter.type.allowed.contains(fact.dtype), "input '", parameter.name, "' is ", fact.dtype,
                 ", expected ", parameter.type.allowed.ToString());
    const int like = parameter.type.same_as;
    if (like < 0 || like >= inputs.size() || inputs[like] == nullptr || inputs[like]->dtype == kUndefined) continue;
    FRIT_REQUIRE(fact.dtype == inputs[like]->dtype, "input '", parameter.name, "' is ", fact.dtype, ", expected ",
                 inputs[like]->dtype, " like input '", def.input(like)->name, "'");
  }
  return OkStatus();
}

Status InferTypes(ShapeContext& context, Span<const Fact* const> inputs) {
  const OpDef& def = context.node().def();
  FRIT_TRY(CheckInputTypes(def, inputs));
  for (size_t i = 0; i < context.output_count(); ++i) {
    const TypeRule& rule = def.output(i)->type;
    context.output(i).dtype =
        rule.same_as >= 0 && context.has_input(rule.same_as) ? context.dtype(rule.same_as) : rule.fixed;
  }
  return def.type_rule() ? def.type_rule()(context) : OkStatus();
}

Status InferShapes(ShapeContext& context, Span<const Fact* const> inputs) {
  const ShapeRule& rule = context.node().def().shape_rule();
  const auto has_no_rank = [](const Fact* fact) { return fact != nullptr && !fact->shape; };
  if (!rule || std::ranges::any_of(inputs, has_no_rank)) return OkStatus();
  FRIT_TRY(rule(context));
  for (size_t i = 0; i < context.output_count(); ++i) {
    const std::optional<Dims>& shape = context.output(i).shape;
    FRIT_REQUIRE(!shape || std::ranges::all_of(*shape, [](const Dim& dim) { return dim.upper_bound() >= 0; }),
                 "the result would have shape ", ToString(*shape));
  }
  return OkStatus();
}

}  // namespace

const Dims* ShapeContext::elements(size_t index) const {
  return input(index).elements && HasFixedShape(input(index)) ? &*input(index).elements : nullptr;
}

std::optional<Shape> ShapeContext::ints(size_t index) const {
  if (const Dims* dims = elements(index)) return ToShape(*dims);
  const Tensor* tensor = contents(index);
  // What is borrowed is a weight, too large to be a list of sizes.
  if (tensor == nullptr || tensor->borrowed() || !kIntegerTypes.contains(tensor->dtype())) return std::nullopt;
  return tensor->ToInts();
}

void ShapeContext::SetShape(size_t index, Dims shape) {
  if (index < outputs_.size()) outputs_[index].shape = std::move(shape);
}

void ShapeContext::SetRank(size_t index, size_t rank) {
  Dims shape(rank);
  std::ranges::generate(shape, Dim::Unknown);
  SetShape(index, std::move(shape));
}

void ShapeContext::SetElements(size_t index, Dims elements) {
  if (index >= outputs_.size() || elements.size() > kMaxTrackedElements) return;
  Fact& fact = outputs_[index];
  if ((kIntegerTypes | kBool).contains(fact.dtype) && HasFixedShape(fact) &&
      Product(*fact.shape) == static_cast<int64_t>(elements.size())) {
    fact.elements = std::move(elements);
  }
}

std::string ShapeContext::Describe(size_t index) const {
  return StrCat("input '", node_.def().input(index)->name, "' has shape ", ToString(shape(index)));
}

Status ShapeContext::RequireRank(size_t index, size_t rank) const {
  FRIT_REQUIRE(!has_input(index) || this->rank(index) == rank, Describe(index), ", expected rank ", rank);
  return OkStatus();
}

Status ShapeContext::RequireMinRank(size_t index, size_t rank) const {
  FRIT_REQUIRE(!has_input(index) || this->rank(index) >= rank, Describe(index), ", expected rank ", rank, " or more");
  return OkStatus();
}

Status ShapeContext::RequireOneElement(size_t index) const {
  FRIT_REQUIRE(!has_input(index) || !ProvablyDifferent(Product(shape(index)), 1), Describe(index),
               ", expected one element");
  return OkStatus();
}

Status ShapeContext::RequireShape(size_t index, const Dims& shape) const {
  const auto may_equal = [](const Dim& a, const Dim& b) { return !ProvablyDifferent(a, b); };
  FRIT_REQUIRE(!has_input(index) || std::ranges::equal(this->shape(index), shape, may_equal), Describe(index),
               ", expected ", ToString(shape));
  return OkStatus();
}

Status ShapeContext::RequireBroadcastsTo(size_t index, const Dims& shape) const {
  if (!has_input(index)) return OkStatus();
  const Dims& own = this->shape(index);
  const auto may_fit = [](const Dim& a, const Dim& b) { return !ProvablyDifferent(a, b) || !ProvablyDifferent(a, 1); };
  FRIT_REQUIRE(own.size() <= shape.size() && std::equal(own.rbegin(), own.rend(), shape.rbegin(), may_fit),
               Describe(index), ", which does not broadcast to ", ToString(shape));
  return OkStatus();
}

StatusOr<Dims> BroadcastShapes(Span<const Dim> a, Span<const Dim> b) {
  Dims shape(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : 1;
    const Dim y = back <= b.size() ? b[b.size() - back] : 1;
    FRIT_REQUIRE(!ProvablyDifferent(x, 1) || !ProvablyDifferent(y, 1) || !ProvablyDifferent(x, y), "shapes ",
                 ToString(a), " and ", ToString(b), " do not broadcast");
    shape[shape.size() - back] = Broadcast(x, y);
  }
  return shape;
}

StatusOr<Dim> Unify(const Dim& a, const Dim& b, std::string_view what) {
  FRIT_REQUIRE(!ProvablyDifferent(a, b), what, " must be equal, but are ", a, " and ", b);
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return b.is_symbol() && !a.is_symbol() ? b : a;
}

Status SameShapeAsInput(ShapeContext& context) {
  context.SetShape(0, context.shape(0));
  return OkStatus();
}

Status BroadcastInputs(ShapeContext& context) {
  Dims shape;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (!context.has_input(i)) continue;
    FRIT_ASSIGN(shape, BroadcastShapes(shape, context.shape(i)));
  }
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

Status Infer(const Node& node, Span<const Fact* const> inputs, Span<Fact> outputs) {
  ShapeContext context(node, inputs, outputs);
  FRIT_TRY(InferTypes(context, inputs));
  return InferShapes(context, inputs);
}

Status Infer(Node& node) {
  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs().size());
  for (const Value* input : node.inputs()) inputs.push_back(input == nullptr ? nullptr : &input->fact);
  std::vector<Fact> outputs(node.outputs().size());
  ShapeContext context(node, inputs, absl::MakeSpan(outputs));
  FRIT_TRY(InferTypes(context, inputs));
  Status status = InferShapes(context, inputs);
  for (const Fact& output : outputs) status.Update(CheckFixedExtents(output));
  if (!status.ok() && !node.graph().is_body) return status;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!status.ok()) outputs[i].shape = outputs[i].elements = std::nullopt;
    if (Value* output = node.output(i)) output->fact = std::move(outputs[i]);
  }
  return OkStatus();
}

}  // namespace frit
