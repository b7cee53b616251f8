#include "src/generate/token_rows.h"

#include <algorithm>
#include <map>

#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/graph/constants.h"
#include "src/ops/builder.h"
#include "src/ops/inline.h"
#include "src/ops/transformer/paged_attention.h"
#include "src/runtime/evaluator.h"

namespace frit::generate {
namespace {

// Their results hold only elements of their first operand.
constexpr std::string_view kSelections[] = {"Expand", "Gather", "GatherElements", "GatherND",
                                            "Slice",  "Tile",   "Transpose"};

// The values whose elements are all the same while the attention mask hides nothing, each as that scalar.
class Unmasked {
 public:
  Unmasked(const Graph& graph, const Signature& signature, const Providers& providers)
      : host_{providers.back()}, evaluate_(graph, host_, pool_) {
    if (const Value* mask = FindInput(graph, signature.mask)) scalars_[mask] = Tensor::Scalar(1, mask->dtype());
    for (const Node* node : graph.nodes()) {
      if (Tensor scalar = ResultOf(*node); scalar.defined()) scalars_[node->output()] = std::move(scalar);
    }
  }

  bool IsAbsentOr(const Value* value, double number) const {
    return value == nullptr || (Of(value).defined() && Of(value).ToDoubles()[0] == number);
  }

 private:
  Tensor Of(const Value* value) const {
    if (const auto found = scalars_.find(value); found != scalars_.end()) return found->second;
    // Weights are never read for this.
    const Tensor* constant = value != nullptr ? value->constant() : nullptr;
    const std::optional<double> number = constant != nullptr && constant->count() == 1 ? ScalarOf(value) : std::nullopt;
    return number ? Tensor::Scalar(*number, value->dtype()) : Tensor();
  }

  Tensor ResultOf(const Node& node) {
    if (node.outputs().size() != 1 || node.inputs().empty()) return {};
    if (node.def().is(Trait::kView) || std::ranges::count(kSelections, node.op()) > 0) return Of(node.input(0));
    if (!std::ranges::all_of(node.inputs(), [&](const Value* input) { return Of(input).defined(); })) return {};
    if (!node.def().is(Trait::kElementwise) || node.def().is(Trait::kRandom)) return {};
    Graph scalar(node.graph().ops());
    Builder b(scalar);
    Values operands;
    for (const Value* input : node.inputs()) operands.push_back(b.Constant(Of(input)));
    const Value* result = b.MultiOp(node.def(), operands, 1, node.attributes)[0];
    const auto results = b.status().ok() ? evaluate_(*result->producer()) : b.status();
    return results.ok() ? results->front().tensor() : Tensor();
  }

  Providers host_;
  ThreadPool pool_{1};
  Evaluator evaluate_;
  std::map<const Value*, Tensor> scalars_;
};

// Whether the attention hides just the later keys, and perhaps those before a window, and hides them wholly.
bool IsPlainlyCausal(const Node& attention, const Unmasked& unmasked) {
  const std::optional<Shape> band = IntsOf(attention.input(kBand));
  return band && (*band)[0] <= 0 && (*band)[1] == 0 &&
         attention.attributes.GetFloat("mask_value") <= kNegligibleScore &&
         unmasked.IsAbsentOr(attention.input(kMask), 1) && unmasked.IsAbsentOr(attention.input(kBias), 0);
}

// A copy of what leads to the logits. `input_for` adds each input to it, or gives a constant, or null if it is unread.
std::shared_ptr<Graph> CopyForLogits(const Graph& graph, const Signature& signature,
                                     absl::FunctionRef<Value*(Graph&, const Value&)> input_for) {
  std::shared_ptr<Graph> copy = EmptyLike(graph);
  Values inputs;
  for (const Value* input : graph.inputs()) inputs.push_back(input_for(*copy, *input));
  Builder builder(*copy);
  const StatusOr<Values> outputs = Inline(builder, graph, inputs);
  if (!outputs.ok()) return nullptr;
  const size_t index = std::ranges::find(graph.output_names(), signature.logits) - graph.output_names().begin();
  copy->AddOutput(signature.logits, (*outputs)[index]);
  EraseDeadNodes(*copy);
  return copy;
}

Value* SameInput(Graph& graph, const Value& input) {
  Value* copy = graph.AddInput(input.name, input.fact);
  copy->device = input.device;
  return copy;
}

// What the inputs' symbols stand for when each of `rows` rows is one token.
Substitution OneTokenEach(const Graph& graph, const Signature& signature, const Dim& rows) {
  Substitution substitution;
  for (const std::string& name : {signature.tokens, signature.positions, signature.mask}) {
    const Value* input = FindInput(graph, name);
    if (input == nullptr || !input->has_shape() || input->rank() < 2) continue;
    if (const Dim& batch = input->shape().end()[-2]; batch.is_symbol()) substitution.emplace_back(batch, rows);
    if (name != signature.mask && input->shape().back().is_symbol())
      substitution.emplace_back(input->shape().back(), 1);
  }
  for (const Cache& cache : signature.caches) {
    const Dims& shape = FindInput(graph, cache.past)->shape();
    if (shape[cache.batch_axis].is_symbol()) substitution.emplace_back(shape[cache.batch_axis], rows);
    if (shape.back().is_symbol()) substitution.emplace_back(shape.back(), cache.shape.back());
  }
  return substitution;
}

bool IsOfTheCache(const Use& use) { return use.node->is("frit.PagedAttention") && use.index >= kKeyBlocks; }

}  // namespace

std::shared_ptr<Graph> TokensAsRows(const Graph& graph, const Signature& signature, const Providers& providers) {
  const Value* tokens = FindInput(graph, signature.tokens);
  const auto is_paged = [&](const Cache& cache) { return FindInput(graph, cache.past)->uses().empty(); };
  if (signature.caches.empty() || !std::ranges::all_of(signature.caches, is_paged) || !tokens->has_shape() ||
      tokens->rank() != 2 || !tokens->shape()[0].is_symbol() || !tokens->shape()[1].is_symbol()) {
    return nullptr;
  }
  const std::shared_ptr<Graph> plain = CopyForLogits(graph, signature, SameInput);
  if (plain == nullptr) return nullptr;
  const Unmasked unmasked(*plain, signature, providers);
  for (Node* node : plain->nodes()) {
    if (!node->is("frit.PagedAttention")) continue;
    if (!IsPlainlyCausal(*node, unmasked)) return nullptr;
    for (const int operand : {kBias, kMask}) plain->SetInput(node, operand, nullptr);
    node->attributes.Set("mask_value", -std::numeric_limits<float>::infinity());
  }
  EraseDeadNodes(*plain);

  const Dim rows = Dim::Symbol("tokens");
  const Substitution substitution = OneTokenEach(graph, signature, rows);
  for (Node* node : plain->nodes()) {
    if (!node->is("frit.Dims")) continue;
    Dims dims = node->attributes.GetDims("dims");
    for (Dim& dim : dims) dim = Substituted(dim, substitution);
    if (!std::ranges::all_of(dims, [&](const Dim& dim) { return dim.DependsOnlyOn({rows}); })) return nullptr;
    node->attributes.Set("dims", std::move(dims));
  }
  const auto is_fed = [&](const Value* input) {
    return input->name == signature.tokens || input->name == signature.positions ||
           input->name == signature.logits_to_keep || std::ranges::all_of(input->uses(), IsOfTheCache);
  };
  if (!std::ranges::all_of(plain->inputs(), is_fed) || FindInput(*plain, kSpansInput) == nullptr) return nullptr;
  return CopyForLogits(*plain, signature, [&](Graph& copy, const Value& input) -> Value* {
    if (input.name == signature.logits_to_keep) return copy.AddConstant(Tensor::Scalar(1, input.dtype()));
    if (input.name != signature.tokens && input.name != signature.positions) {
      return input.uses().empty() ? nullptr : SameInput(copy, input);
    }
    Dims shape = {rows, 1};
    if (input.name == signature.positions && signature.position_axes > 0) {
      shape.insert(shape.begin(), signature.position_axes);
    }
    return copy.AddInput(input.name, Fact::OfTensor(input.dtype(), shape));
  });
}

}  // namespace frit::generate
