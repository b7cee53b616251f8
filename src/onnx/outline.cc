#include "src/onnx/outline.h"

#include <algorithm>

#include "src/onnx/dim_speller.h"
#include "src/ops/window.h"

namespace frit {
namespace {

// A larger constant is a weight, which only the graph can share between calls or keep as external data.
constexpr size_t kMaxEmbeddedBytes = 1024;

bool IsFused(const Node& node) {
  const std::string_view domain = DomainOf(node.def());
  return !domain.empty() && domain != "ai.onnx.ml" && node.def().decomposition() != nullptr;
}

// Operands keep their facts, contents included, since the decomposition may depend on them.
Status CopyIntoBody(const Node& node, Outline& outline) {
  Values parameters;
  for (Value* input : node.inputs()) {
    parameters.push_back(input == nullptr ? nullptr : outline.body->AddInput("", input->fact));
    if (input != nullptr) outline.arguments.push_back(input);
  }
  Builder builder(*outline.body);
  builder.set_name(node.name);
  const Values results =
      builder.MultiOp(node.def(), parameters, static_cast<int>(node.outputs().size()), node.attributes);
  FRIT_TRY(builder.status());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) == nullptr) Graph::DropResult(results[i]->producer(), i);
    if (node.output(i) == nullptr || node.output(i)->uses().empty()) continue;
    outline.body->AddOutput("", results[i]);
    outline.results.push_back(node.output(i));
  }
  return OkStatus();
}

Status DecomposeFully(Graph& body) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (Node* node : body.nodes()) {
      if (node->erased() || !IsFused(*node)) continue;
      FRIT_ASSIGN(const Values results, BuildDecomposition(body, node));
      Replace(body, node, results);
      changed = true;
    }
  }
  for (Node* node : body.nodes()) body.EraseIfDead(node);
  return OkStatus();
}

void PassAsArgument(Value* inner, Value* argument, Outline& outline) {
  outline.body->ReplaceUses(inner, outline.body->AddInput("", inner->fact));
  outline.arguments.push_back(argument);
}

StatusOr<Outline> MakeOutline(Graph& graph, Node* node, DimSpeller& speller) {
  Outline outline{.body = std::make_unique<Graph>(graph.ops())};
  Graph& body = *outline.body;
  FRIT_TRY(CopyIntoBody(*node, outline));
  FRIT_TRY(DecomposeFully(body));
  for (Node* inner : body.nodes()) {
    // Its symbols are those of the caller's inputs.
    if (inner->is("frit.Dims")) {
      FRIT_ASSIGN(Value * extents, speller.Spell(inner->attributes, node));
      PassAsArgument(inner->output(), extents, outline);
      body.EraseIfDead(inner);
    }
    for (Value* operand : Values(inner->inputs())) {
      const Tensor* weight = operand == nullptr || operand->uses().empty() ? nullptr : operand->constant();
      if (weight == nullptr || weight->bytes() <= kMaxEmbeddedBytes || std::ranges::count(body.inputs(), operand) > 0)
        continue;
      PassAsArgument(operand, graph.AddConstant(*weight), outline);
    }
  }
  return outline;
}

// The old AveragePool that counts a window's overhang is the new one on an image that is padded to the window.
Status PadOverhang(Graph& graph, Node* pool) {
  Value* x = pool->input(0);
  const Shape& kernel = pool->attributes.GetInts("kernel_shape");
  const Window window = ReadWindow(pool->attributes, kernel.size());
  Shape least(kernel.size() + 2);
  bool may_overhang = false;
  for (size_t i = 0; i < kernel.size() && !PadsToSame(pool->attributes); ++i) {
    if (window[i].stride > 1) least[i + 2] = kernel[i] - window[i].pad_begin - window[i].pad_end;
    may_overhang |= least[i + 2] > std::max<int64_t>(x->has_shape() ? x->shape()[i + 2].lower_bound() : 0, 1);
  }
  if (!may_overhang) return OkStatus();
  Builder b(graph, pool);
  Value* missing = b.Op("Max", {b.Op("Sub", {b.Ints(least), b.Op("Shape", {x})}), b.Int(0)});
  graph.SetInput(pool, 0, b.Op("Pad", {x, b.Op("Concat", {b.Ints(Shape(least.size())), missing}, {{"axis", 0}})}));
  return b.status();
}

}  // namespace

std::string_view DomainOf(const OpDef& def) {
  const size_t dot = def.name().rfind('.');
  return std::string_view(def.name()).substr(0, dot == std::string::npos ? 0 : dot);
}

StatusOr<std::map<const Node*, Outline>> Standardize(Graph& graph, bool keeps_contrib_ops) {
  DimSpeller speller(graph);
  std::map<const Node*, Outline> outlines;
  for (Node* node : graph.nodes()) {
    if (node->is("frit.Dims")) {
      FRIT_ASSIGN(Value * extents, speller.Spell(node->attributes, node));
      Replace(graph, node, {extents});
    } else if (IsFused(*node) && !(keeps_contrib_ops && DomainOf(node->def()) == "com.microsoft")) {
      FRIT_ASSIGN(outlines[node], MakeOutline(graph, node, speller));
    } else if (DomainOf(node->def()) == "frit") {
      return Unsupported(node->Describe(), " has no form in standard ONNX");
    } else if (node->attributes.Has("frit.count_overhang")) {
      FRIT_TRY(PadOverhang(graph, node));
    }
  }
  return outlines;
}

}  // namespace frit
