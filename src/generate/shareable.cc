#include "src/generate/shareable.h"

#include <algorithm>
#include <map>

#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/generate/row_independence.h"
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
    if (const auto keys = std::ranges::find(signature.caches, false, &Cache::is_state);
        keys != signature.caches.end()) {
      lengths_ = LoopLengths(graph, signature, FindInput(graph, keys->past)->shape()[keys->length_axis()]);
    }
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
    const bool is_small = constant != nullptr && constant->count() <= kMaxTrackedElements;
    const std::optional<double> number = is_small ? UniformOf(value) : std::nullopt;
    return number ? Tensor::Scalar(*number, value->dtype()) : Tensor();
  }

  bool PadsNothing(const Node& node) const {
    return node.is("Pad") && node.input(1)->fact.elements &&
           std::ranges::all_of(*node.input(1)->fact.elements,
                               [&](const Dim& pad) { return Substituted(pad, lengths_) == 0; });
  }

  Tensor ResultOf(const Node& node) {
    if (node.outputs().size() != 1 || node.inputs().empty()) return {};
    if (node.def().is(Trait::kView) || std::ranges::count(kSelections, node.op()) > 0 || PadsNothing(node)) {
      return Of(node.input(0));
    }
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
  Substitution lengths_;
  std::map<const Value*, Tensor> scalars_;
};

// Whether the attention hides just the later keys, and perhaps those before a window, and hides them wholly.
bool IsPlainlyCausal(const Node& attention, const Unmasked& unmasked) {
  const std::optional<Shape> band = IntsOf(attention.input(kBand));
  return band && (*band)[0] <= 0 && (*band)[1] == 0 &&
         attention.attributes.GetFloat("mask_value") <= kNegligibleScore &&
         unmasked.IsAbsentOr(attention.input(kMask), 1) && unmasked.IsAbsentOr(attention.input(kBias), 0);
}

// A copy of what leads to the logits and the states. `input_for` adds each input to it, or gives a constant, or null if
// it is unread.
std::shared_ptr<Graph> CopyStep(const Graph& graph, const Signature& signature,
                                absl::FunctionRef<Value*(Graph&, const Value&)> input_for) {
  std::shared_ptr<Graph> copy = EmptyLike(graph);
  Values inputs;
  for (const Value* input : graph.inputs()) inputs.push_back(input_for(*copy, *input));
  Builder builder(*copy);
  const StatusOr<Values> outputs = Inline(builder, graph, inputs);
  if (!outputs.ok()) return nullptr;
  const auto keep = [&](const std::string& name) {
    copy->AddOutput(name, (*outputs)[std::ranges::find(graph.output_names(), name) - graph.output_names().begin()]);
  };
  keep(signature.logits);
  for (const Cache& cache : signature.caches) {
    if (cache.is_state) keep(cache.present);
  }
  EraseDeadNodes(*copy);
  return copy;
}

Value* SameInput(Graph& graph, const Value& input) {
  Value* copy = graph.AddInput(input.name, input.fact);
  copy->device = input.device;
  return copy;
}

const Cache* FindState(const Signature& signature, const Value& input) {
  const auto found = std::ranges::find(signature.caches, input.name, &Cache::past);
  return found != signature.caches.end() && found->is_state ? &*found : nullptr;
}

// The shape of a step's tokens.
struct Layout {
  Dim batch, length;
};

// What the symbols of the inputs stand for in that layout. Those of the past and of the total length stay.
Substitution SymbolsIn(const Layout& layout, const Graph& graph, const Signature& signature) {
  Substitution substitution;
  const auto note = [&](const Dim& extent, const Dim& value) {
    if (extent.is_symbol()) substitution.emplace_back(extent, value);
  };
  for (const std::string& name : {signature.tokens, signature.positions, signature.mask}) {
    const Value* input = FindInput(graph, name);
    if (input == nullptr || !input->has_shape() || input->rank() < 2) continue;
    note(input->shape().end()[-2], layout.batch);
    if (name != signature.mask) note(input->shape().back(), layout.length);
  }
  for (const Cache& cache : signature.caches) {
    const Dims& shape = FindInput(graph, cache.past)->shape();
    note(shape[cache.batch_axis], layout.batch);
    note(shape.back(), cache.shape.back());
  }
  return substitution;
}

// Null if the graph needs any other length.
std::shared_ptr<Graph> CopyIn(const Layout& layout, const Graph& graph, const Signature& signature) {
  const std::shared_ptr<Graph> draft = CopyStep(graph, signature, SameInput);
  if (draft == nullptr) return nullptr;
  const Substitution substitution = SymbolsIn(layout, graph, signature);
  for (Node* node : draft->nodes()) {
    if (!node->is("frit.Dims")) continue;
    Dims dims = node->attributes.GetDims("dims");
    for (Dim& dim : dims) {
      dim = Substituted(dim, substitution);
      if (!dim.DependsOnlyOn({layout.batch, layout.length})) return nullptr;
    }
    node->attributes.Set("dims", std::move(dims));
  }
  return CopyStep(*draft, signature, [&](Graph& copy, const Value& input) -> Value* {
    if (input.name == signature.logits_to_keep) return copy.AddConstant(Tensor::Scalar(1, input.dtype()));
    Dims shape = {layout.batch, layout.length};
    if (const Cache* state = FindState(signature, input)) {
      shape = ToDims(state->shape);
      shape[0] = layout.batch;
    } else if (input.name == signature.positions) {
      if (signature.position_axes > 0) shape.insert(shape.begin(), signature.position_axes);
    } else if (input.name != signature.tokens) {
      return input.uses().empty() ? nullptr : SameInput(copy, input);
    }
    return copy.AddInput(input.name, Fact::OfTensor(input.dtype(), shape));
  });
}

// A copy whose attentions have no mask and no bias; null if they need one, or anything but attention reads the past.
std::shared_ptr<Graph> CopyWithoutMasks(const Graph& graph, const Signature& signature, const Providers& providers) {
  std::shared_ptr<Graph> copy = CopyStep(graph, signature, SameInput);
  if (copy == nullptr) return nullptr;
  const Unmasked unmasked(*copy, signature, providers);
  for (Node* node : copy->nodes()) {
    if (!node->is("frit.PagedAttention")) continue;
    if (!IsPlainlyCausal(*node, unmasked)) return nullptr;
    for (const int operand : {kBias, kMask}) copy->SetInput(node, operand, nullptr);
    node->attributes.Set("mask_value", -std::numeric_limits<float>::infinity());
  }
  EraseDeadNodes(*copy);
  const auto is_of_the_cache = [](const Use& use) {
    return use.node->is("frit.PagedAttention") && use.index >= kKeyBlocks;
  };
  const auto is_fed = [&](const Value* input) {
    return input->name == signature.tokens || input->name == signature.positions ||
           input->name == signature.logits_to_keep || FindState(signature, *input) != nullptr ||
           std::ranges::all_of(input->uses(), is_of_the_cache);
  };
  return std::ranges::all_of(copy->inputs(), is_fed) ? copy : nullptr;
}

// What follows the last layer that remembers may pick the last token, as an output layer does.
bool KeepsTokensApart(const Graph& prompt, const Dim& tokens) {
  const auto remembers = [&](const Node* node) {
    return node->is("frit.PagedAttention") ||
           std::any_of(prompt.outputs().begin() + 1, prompt.outputs().end(),
                       [&](const Value* state) { return state->producer() == node; });
  };
  const std::vector<Node*> nodes = prompt.nodes();
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), remembers);
  return last != nodes.rend() &&
         std::all_of(last, nodes.rend(), [&](const Node* node) { return KeepsRowsApart(*node, tokens); });
}

bool KeepsSequencesApart(const Graph& step, const Dim& rows) {
  const auto has_rows = [&](const Value* x) { return x->has_shape() && x->rank() >= 2 && x->shape()[0] == rows; };
  return std::ranges::all_of(step.outputs(), has_rows) &&
         std::ranges::all_of(step.nodes(), [&](const Node* node) { return KeepsRowsApart(*node, rows); });
}

}  // namespace

std::optional<Shareable> MakeShareable(const Graph& graph, const Signature& signature, const Providers& providers) {
  const Value* ids = FindInput(graph, signature.tokens);
  const auto fits = [&](const Cache& cache) {
    return cache.is_state ? cache.batch_axis == 0 : FindInput(graph, cache.past)->uses().empty();
  };
  if (signature.caches.empty() || !std::ranges::all_of(signature.caches, fits) || !ids->has_shape() ||
      ids->rank() != 2 || !std::ranges::all_of(ids->shape(), &Dim::is_symbol)) {
    return std::nullopt;
  }
  const std::shared_ptr<Graph> unmasked = CopyWithoutMasks(graph, signature, providers);
  if (unmasked == nullptr) return std::nullopt;
  const std::optional<LongRope> long_rope = JoinRotaryTables(*unmasked, signature);

  const Dim rows = Dim::Symbol("rows"), tokens = Dim::Symbol("tokens");
  const std::shared_ptr<Graph> prompt = CopyIn({1, tokens}, *unmasked, signature);
  if (prompt == nullptr || !KeepsTokensApart(*prompt, tokens)) return std::nullopt;
  std::shared_ptr<Graph> step = CopyIn({rows, 1}, *unmasked, signature);
  if (step == nullptr || !KeepsSequencesApart(*step, rows)) return std::nullopt;
  if (signature.has_state()) step = CopyIn({rows, tokens}, *unmasked, signature);
  return step != nullptr ? std::optional(Shareable{std::move(step), long_rope}) : std::nullopt;
}

}  // namespace frit::generate
