// Matrix products, with the nodes that can run in their epilogue.

#include <algorithm>
#include <array>

#include "src/graph/constants.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"
#include "src/passes/symbolic_view.h"

namespace frit::passes {
namespace {

enum LinearInput : uint8_t { kInput, kWeight, kBias, kResidual };

// The frit.Linear that makes `value`, if nothing else reads it and its epilogue ends before the residual.
const Node* OpenLinear(const Value* value, bool may_be_activated) {
  const Node* linear = SoleProducer(value, "frit.Linear");
  if (linear == nullptr || linear->input(kResidual) != nullptr || !value->has_shape()) return nullptr;
  return may_be_activated || linear->attributes.GetString("activation").empty() ? linear : nullptr;
}

// Empty unless frit.Linear knows the node as an activation.
std::optional<Attributes> AsActivation(const Node& node) {
  if (node.is("frit.Silu")) return Attributes{{"activation", "silu"}, {"alpha", node.attributes.GetFloat("alpha")}};
  if (node.is("Gelu")) {
    return Attributes{{"activation", node.attributes.GetString("approximate") == "tanh" ? "gelu_tanh" : "gelu"}};
  }
  for (const auto& [op, name] : {std::pair{"Relu", "relu"}, {"Tanh", "tanh"}, {"Sigmoid", "sigmoid"}}) {
    if (node.is(op)) return Attributes{{"activation", name}};
  }
  return std::nullopt;
}

// The columns may have been split into heads before the bias is added.
void AddBias(Rewrite& at) {
  const Node& sum = at.node();
  const Value* constant = sum.input(sum.input(0)->constant() != nullptr ? 0 : 1);
  const Value* rows = Other(sum, constant);
  if (constant->constant() == nullptr || !SameShape(rows, sum.output())) return;
  const Node* reshape = SoleProducer(rows, "Reshape");
  const Node* linear = OpenLinear(reshape != nullptr ? reshape->input(0) : rows, false);
  if (linear == nullptr || linear->output()->shape().empty()) return;
  const int64_t columns = constant->constant()->count();
  const auto is_unit = [](const Dim& extent) { return extent == 1; };
  const auto first = std::ranges::find_if_not(constant->shape(), is_unit);
  if (linear->output()->shape().back() != columns ||
      !std::equal(first, constant->shape().end(), rows->shape().end() - (constant->shape().end() - first))) {
    return;
  }
  Builder& b = at.builder();
  Value* bias = b.Constant(constant->constant()->Reshaped({columns}));
  if (linear->input(kBias) != nullptr) bias = b.Op("Add", {linear->input(kBias), bias});
  Value* y = Rebuild(b, *linear, {linear->input(kInput), linear->input(kWeight), bias})[0];
  at.Replace(reshape != nullptr ? Rebuild(b, *reshape, {y, reshape->input(1)})[0] : y);
}

// Gemm takes matrices alone, so exporters fold the leading axes before it and unfold them after.
void UnfoldRows(Rewrite& at) {
  const Node* linear = OpenLinear(at.node().input(0), true);
  const Node* folding = linear == nullptr ? nullptr : linear->input(kInput)->ProducedBy("Reshape");
  if (folding == nullptr || !at.node().output()->has_shape() || at.node().output()->rank() <= linear->output()->rank())
    return;
  Dims shape = at.node().output()->shape();
  if (shape.back() != linear->output()->shape().back() || !shape.back().is_constant() || shape.back() == 0) return;
  shape.back() = folding->output()->shape().back();
  Value* x = at.Reshape(folding->input(0), shape);
  at.Replace(Rebuild(at.builder(), *linear, {x, linear->input(kWeight), linear->input(kBias)})[0]);
}

// Neighbouring columns of a product, in all its rows.
struct Columns {
  Value* value;
  int64_t first, count;
};

std::optional<Columns> AsColumns(Value* part, const Value* product) {
  const std::optional<SymbolicView> view = part != nullptr ? SymbolicView::Of(part, product) : std::nullopt;
  if (!view || !view->offset().is_constant() || part->rank() != product->rank()) return std::nullopt;
  const Dims& whole = product->shape();
  const Dim& count = part->shape().back();
  if (!count.is_constant() || !std::equal(whole.begin(), whole.end() - 1, part->shape().begin())) return std::nullopt;
  const std::optional<SymbolicView> columns = SymbolicView(whole).Narrowed(whole.size() - 1, view->offset(), count);
  if (!columns || columns->Flattened() != view->Flattened()) return std::nullopt;
  return Columns{part, view->offset().value(), count.value()};
}

// The two parts into which its readers cut a product, if they read it no other way.
std::optional<std::array<Columns, 2>> TwoParts(const Value* product) {
  if (product->uses().size() > 2) return std::nullopt;
  std::vector<Columns> parts;
  for (const Use& use : product->uses()) {
    if (!use.node->is("Slice") && !use.node->is("Split")) return std::nullopt;
    for (Value* part : use.node->outputs()) {
      const std::optional<Columns> columns = AsColumns(part, product);
      if (!columns) return std::nullopt;
      parts.push_back(*columns);
    }
  }
  if (parts.size() != 2) return std::nullopt;
  std::ranges::sort(parts, {}, &Columns::first);
  if (parts[0].first + parts[0].count > parts[1].first) return std::nullopt;
  return std::array{parts[0], parts[1]};
}

// The operand of a Transpose that swaps the last two axes alone, else null.
Value* Untransposed(const Value* value) {
  const Node* transpose = value->ProducedBy("Transpose");
  return transpose != nullptr && SwapsLastAxes(*transpose) ? transpose->input(0) : nullptr;
}

}  // namespace

void FuseLinear(Rewrite& at) {
  const Node& node = at.node();
  if (node.is("MatMul")) {
    const Value* weight = node.input(1);
    if (weight->constant() == nullptr || weight->rank() != 2 || !kFloatTypes.contains(weight->dtype())) return;
    at.Replace(at.builder().Op("frit.Linear", node.inputs()));
  } else if (node.is("Add")) {
    AddBias(at);
  } else if (node.is("Reshape")) {
    UnfoldRows(at);
  } else if (const std::optional<Attributes> activation = AsActivation(node)) {
    const Node* linear = OpenLinear(node.input(0), false);
    if (linear != nullptr) at.Replace(Absorb(Rebuild(at.builder(), *linear, linear->inputs(), *activation)[0], node));
  }
}

// GEGLU and SwiGLU are often one product that is cut in two. As two products, nothing copies the parts out, and the
// activation joins an epilogue.
void SplitGatedLinear(Rewrite& at) {
  // Narrower products would leave their tiles part empty.
  constexpr int64_t kLeastColumns = 64;
  const std::optional<Attributes> activation = AsActivation(at.node());
  const Value* gate = activation ? at.node().input(0) : nullptr;
  if (gate == nullptr || gate->uses().size() != 1 || !SymbolicView::IsRearranged(gate)) return;
  Node* linear = gate->producer()->input(0)->ProducedBy("frit.Linear");
  if (linear == nullptr || linear->input(kWeight)->constant() == nullptr || linear->input(kResidual) != nullptr ||
      !linear->attributes.GetString("activation").empty()) {
    return;
  }
  const std::optional<std::array<Columns, 2>> parts = TwoParts(linear->output());
  if (!parts || std::min((*parts)[0].count, (*parts)[1].count) < kLeastColumns) return;

  Builder& b = at.BuildBefore(*linear);
  const auto replacement = [&](const Columns& part) -> std::pair<Value*, Value*> {
    const auto cut = [&](Value* x, int64_t axis) {
      return x == nullptr ? nullptr : b.Slice(x, axis, part.first, part.first + part.count);
    };
    const Values inputs = {linear->input(kInput),
                           cut(linear->input(kWeight), linear->attributes.GetBool("transposed") ? 0 : 1),
                           cut(linear->input(kBias), 0)};
    if (part.value != gate) return {part.value, Rebuild(b, *linear, inputs)[0]};
    return {at.node().output(), Absorb(Rebuild(b, *linear, inputs, *activation)[0], at.node())};
  };
  at.Replace({replacement((*parts)[0]), replacement((*parts)[1])});
}

void FuseResidual(Rewrite& at) {
  const Node& sum = at.node();
  if (!sum.is("Add") || !SameShape(sum.input(0), sum.input(1))) return;
  for (const Value* product : sum.inputs()) {
    if (const Node* linear = OpenLinear(product, true)) {
      const Values inputs = {linear->input(kInput), linear->input(kWeight), linear->input(kBias), Other(sum, product)};
      return at.Replace(Rebuild(at.builder(), *linear, inputs)[0]);
    }
  }
}

void FuseTransposedProduct(Rewrite& at) {
  const Node& node = at.node();
  if (const std::optional<Scaling> scaling = AsScaling(&node)) {
    const Node* product = SoleProducer(scaling->operand, "frit.TransposedMatMul");
    if (product == nullptr) return;
    const double alpha = product->attributes.GetFloat("alpha") * scaling->factor;
    if (!IsNormalFloat(alpha)) return;
    return at.Replace(Rebuild(at.builder(), *product, product->inputs(), {{"alpha", alpha}})[0]);
  }
  const auto is_matrix = [](const Value* x) { return x->has_shape() && x->rank() >= 2; };
  if (!node.is("MatMul") || !kFloatTypes.contains(node.output()->dtype()) ||
      !std::ranges::all_of(node.inputs(), is_matrix))
    return;
  Value* left = Untransposed(node.input(0));
  Value* right = Untransposed(node.input(1));
  if (left == nullptr && right == nullptr) return;
  at.Replace(at.builder().Op("frit.TransposedMatMul", {left ? left : node.input(0), right ? right : node.input(1)},
                             {{"transpose_a", left != nullptr}, {"transpose_b", right != nullptr}}));
}

}  // namespace frit::passes
