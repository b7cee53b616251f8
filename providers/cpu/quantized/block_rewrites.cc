#include "providers/cpu/quantized/block_rewrites.h"

#include <algorithm>
#include <optional>

#include "providers/cpu/quantized/block_matrix.h"
#include "providers/cpu/quantized/block_ops.h"
#include "src/provider/activation.h"

namespace frit::cpu {
namespace {

using enum ops::BlockQuantizedInput;

constexpr std::string_view kJoinRule = "join_products", kShareRule = "share_packed_table";

// An earlier rewrite's nodes are not placed yet.
bool RunsOn(const Node& node, const Provider* provider) {
  return !node.is_return() && !node.erased() && (node.provider == nullptr || node.provider == provider);
}

// A result without a shape may mean weights of the wrong one.
bool IsPackedProduct(const Node& node, const Provider* provider) {
  const auto is_constant = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
  return node.is("frit.BlockQuantizedLinear") && RunsOn(node, provider) && node.output()->has_shape() &&
         node.output()->dtype() == kFloat32 &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_constant) &&
         node.input(kLevels)->constant()->count() > 0;
}

bool HoldSameRows(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.count() != b.count() || a.rank() == 0 || a.shape()[0] != b.shape()[0]) return false;
  return (!a.origin().empty() && a.origin() == b.origin()) || a.Reshaped(b.shape()) == b;
}

Status ShareTable(Graph& graph, Node* gather, Span<Node* const> products, RewriteLog& log) {
  const Tensor* table = gather->input(0)->constant();
  if (table == nullptr || gather->attributes.GetInt("axis") != 0) return OkStatus();
  for (const Node* product : products) {
    for (const size_t input : {kLevels, kBlockScales}) {
      if (!HoldSameRows(*table, *product->input(input)->constant())) continue;
      Attributes attributes = product->attributes;
      attributes.Set("table", static_cast<int64_t>(input));
      attributes.Set("row", Shape(table->shape().begin() + 1, table->shape().end()));
      Builder builder(graph, gather, kShareRule);
      const Values operands = {gather->input(1), product->input(kLevels), product->input(kBlockScales),
                               product->input(kBlockZeroPoints)};
      const Values rows = builder.MultiOp(BlockLookupOp(), operands, 1, std::move(attributes));
      FRIT_TRY(builder.status());
      log.Applied(kShareRule, *gather);
      rows[0]->fact = gather->output()->fact;
      Replace(graph, gather, rows);
      return OkStatus();
    }
  }
  return OkStatus();
}

std::optional<Activation> AsGate(const Node* node) {
  using enum Activation::Kind;
  if (node == nullptr) return std::nullopt;
  if (node->is("frit.Silu")) return Activation{kSilu, node->attributes.GetFloat("alpha")};
  if (node->is("Gelu")) return Activation{node->attributes.GetString("approximate") == "tanh" ? kGeluTanh : kGelu};
  if (node->is("Sigmoid")) return Activation{kSigmoid};
  return node->is("Relu") ? std::optional(Activation{kRelu}) : std::nullopt;
}

// The activation, if all that reads the two results is one chain that computes activation(gated) * factor.
std::optional<Activation> FindGate(const Value* gated, const Value* factor, const Provider* provider) {
  const Node* chain = gated->only_user();
  if (chain == nullptr || chain != factor->only_user() || !chain->is("frit.Elementwise") || !RunsOn(*chain, provider) ||
      chain->inputs().size() != 2 || gated->shape().back() != factor->shape().back()) {
    return std::nullopt;
  }
  const Graph& body = chain->attributes.GetGraph("body");
  const Node* product = body.outputs()[0]->ProducedBy("Mul");
  const Value *x = body.inputs()[gated->uses()[0].index], *y = body.inputs()[factor->uses()[0].index];
  if (product == nullptr || std::ranges::count(product->inputs(), y) != 1) return std::nullopt;
  const Node* activation = product->input(product->input(0) == y ? 1 : 0)->producer();
  return activation != nullptr && activation->input(0) == x ? AsGate(activation) : std::nullopt;
}

// `first` comes before the other products of its input.
Status JoinProducts(Graph& graph, Node* first, const Provider* provider, RewriteLog& log) {
  std::vector<Node*> products;
  for (const Use& use : first->input(kActivations)->uses()) {
    if (IsPackedProduct(*use.node, provider) && use.node->attributes == first->attributes) products.push_back(use.node);
  }
  // More are likely to be wanted far apart, as the keys of many layers are.
  if (products.size() < 2 || products.size() > kMostInt4Products) return OkStatus();
  std::optional<Activation> gate;
  for (int order = 0; order < 2 && products.size() == 2 && !gate; ++order) {
    std::swap(products[0], products[1]);
    gate = FindGate(products[0]->output(), products[1]->output(), provider);
  }

  Values inputs = {first->input(kActivations)};
  for (const Node* product : products) {
    for (size_t input = kLevels; input <= kColumnBias; ++input) inputs.push_back(product->input(input));
  }
  Attributes attributes = first->attributes;
  if (gate) {
    attributes.Set("gate", static_cast<int64_t>(gate->kind));
    attributes.Set("alpha", gate->alpha);
  }
  const std::vector<Node*> replaced = gate ? std::vector{products[0]->output()->only_user()} : products;
  Builder builder(graph, first, kJoinRule);
  const Values results = builder.MultiOp(Int4ProductsOp(), inputs, static_cast<int>(replaced.size()), attributes);
  FRIT_TRY(builder.status());
  results[0]->producer()->absorbed = replaced[0]->absorbed;
  log.Applied(kJoinRule, *first);
  for (size_t i = 0; i < replaced.size(); ++i) {
    // Later nodes were built on what was known of the old value.
    results[i]->fact = replaced[i]->output()->fact;
    Replace(graph, replaced[i], {results[i]});
  }
  return OkStatus();
}

}  // namespace

Status RewriteBlockProducts(Graph& graph, const Provider* provider, RewriteLog& log) {
  std::vector<Node*> products = graph.nodes();
  std::erase_if(products, [&](const Node* node) { return !IsPackedProduct(*node, provider); });
  if (products.empty()) return OkStatus();
  for (Node* node : graph.nodes()) {
    if (node->is("Gather") && RunsOn(*node, provider)) FRIT_TRY(ShareTable(graph, node, products, log));
  }
  for (Node* product : products) {
    if (!product->erased() && TakesInt8Activations(*product)) FRIT_TRY(JoinProducts(graph, product, provider, log));
  }
  graph.ReleaseUnusedConstants();
  return OkStatus();
}

}  // namespace frit::cpu
