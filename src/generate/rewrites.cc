#include "src/generate/rewrites.h"

#include <algorithm>
#include <limits>

#include "src/generate/network.h"
#include "src/ops/builder.h"
#include "src/ops/shape_context.h"
#include "src/ops/transformer/choose_tokens.h"

namespace frit::generate {
namespace {

bool HasRank(const Value* value, size_t least, size_t most) {
  return value->has_shape() && value->rank() >= least && value->rank() <= most;
}

bool IsProduct(const Node& node) {
  return node.is("MatMul") || node.is("frit.Linear") || node.is("frit.BlockQuantizedLinear");
}

// Whether each position of the node's result, [batch, length, width] or [batch, width], comes from that position of its
// operands of the same rank, and from weights.
bool IsPositionWise(const Node& node) {
  const bool is_product = IsProduct(node);
  const bool is_norm = node.is("LayerNormalization") || node.is("RMSNormalization");
  if (!is_product && !is_norm && !node.is("frit.SkipLayerNormalization") && !node.is("Cast") &&
      !node.def().is(Trait::kElementwise)) {
    return false;
  }
  if (std::ranges::count(node.outputs(), nullptr) + 1 != std::ssize(node.outputs()) || node.output() == nullptr ||
      !HasRank(node.output(), 2, 3)) {
    return false;
  }
  const size_t rank = node.output()->rank();
  if (is_norm && node.attributes.GetInt("axis") != -1 && node.attributes.GetInt("axis") != rank - 1) return false;
  if (is_product && (!HasRank(node.input(0), rank, rank) || node.input(1)->constant() == nullptr)) return false;
  return std::ranges::all_of(node.inputs(), [&](const Value* input) {
    return input == nullptr || HasRank(input, 0, 1) || (is_product && input->constant() != nullptr) ||
           HasRank(input, rank, rank);
  });
}

// Takes some of the positions along one axis.
struct Narrowing {
  size_t axis;
  absl::FunctionRef<Value*(Builder&, Value*)> take;
};

// Makes `reader` see only some positions of one of its inputs, by narrowing what leads to it where nothing else reads
// that.
Status NarrowInput(Graph& graph, Node* reader, size_t index, const Narrowing& narrowing, int depth) {
  constexpr int kMaxDepth = 16;
  Value* value = reader->input(index);
  Node* producer = value->producer();
  if (producer == nullptr || value->uses().size() > 1 || !IsPositionWise(*producer) || depth == kMaxDepth) {
    Builder b(graph, reader, "narrow_logits");
    graph.SetInput(reader, index, narrowing.take(b, value));
    return b.status();
  }
  for (size_t i = 0; i < producer->inputs().size(); ++i) {
    const Value* input = producer->input(i);
    if (input == nullptr || input->rank() != value->rank() || input->shape()[narrowing.axis] == 1) continue;
    const bool is_residual = producer->is("frit.Linear") && i == 3;
    if (IsProduct(*producer) && i > 0 && input->constant() != nullptr && !is_residual) continue;
    FRIT_TRY(NarrowInput(graph, producer, i, narrowing, depth + 1));
  }
  return Infer(*producer);
}

size_t IndexOfLogits(const Graph& graph, const Signature& signature) {
  return std::ranges::find(graph.output_names(), signature.logits) - graph.output_names().begin();
}

Value* AddChoice(Builder& b, Value* logits) {
  const Values operands = {logits, b.graph().AddInput(std::string(kQuestionsInput), OfUnknownExtents(kInt64, 2)),
                           b.graph().AddInput(std::string(kRulesInput), OfUnknownExtents(kFloat64, 1))};
  return b.MultiOp(ChooseTokensOp(), operands, 1)[0];
}

// The rows of the constant table that `use` indexes, looking through casts and views.
std::optional<int64_t> TableRows(const Use& use) {
  const Node& node = *use.node;
  if (node.is_return()) return std::nullopt;
  if (use.index == 0 && (node.is("Cast") || node.def().is(Trait::kView))) {
    const std::vector<Use>& next = node.output()->uses();
    return next.size() == 1 ? TableRows(next[0]) : std::nullopt;
  }
  const bool is_lookup =
      node.is("frit.EmbedLayerNormalization") || (node.is("Gather") && node.attributes.GetInt("axis") == 0);
  const Tensor* table = is_lookup && use.index > 0 ? node.input(use.index - 1)->constant() : nullptr;
  return table != nullptr && table->rank() > 0 ? std::optional(table->shape()[0]) : std::nullopt;
}

}  // namespace

Status KeepLastPosition(Graph& graph, const Signature& signature) {
  const size_t index = IndexOfLogits(graph, signature);
  // Logits of rank 2 are the last position's already.
  if (HasRank(graph.outputs()[index], 2, 2)) return OkStatus();
  const auto last = [](Builder& b, Value* x) { return b.Slice(x, 1, -1, std::numeric_limits<int64_t>::max()); };
  return NarrowInput(graph, graph.return_node(), index, {1, last}, 0);
}

Status KeepWantedRows(Graph& graph, const Signature& signature) {
  Value* rows = graph.AddInput(std::string(kWantedRowsInput), OfUnknownExtents(kInt64, 1));
  const auto wanted = [&](Builder& b, Value* x) { return b.Op("Gather", {x, rows}); };
  return NarrowInput(graph, graph.return_node(), IndexOfLogits(graph, signature), {0, wanted}, 0);
}

StatusOr<bool> ChooseOnDevice(Graph& graph, const Signature& signature, const Provider& provider) {
  Value* logits = FindOutput(graph, signature.logits);
  if (!HasRank(logits, 2, 3) || !kFloatTypes.contains(logits->dtype())) return false;
  const Dim& vocabulary = logits->shape().back();
  if (vocabulary.lower_bound() < 1 || vocabulary.upper_bound() > kMaxChosenVocabulary) return false;
  // On a copy first, as a graph cannot lose an input.
  Graph trial(graph.ops());
  Builder trying(trial);
  const Value* tried = AddChoice(trying, trial.AddInput(signature.logits, logits->fact));
  FRIT_TRY(trying.status());
  if (!provider.Supports(*tried->producer())) return false;
  Builder b(graph);
  Value* candidates = AddChoice(b, logits);
  Value* rows = graph.AddInput(std::string(kLogitRowsInput), Fact::OfTensor(kInt64, Dims{1}));
  Value* wanted = b.Op("Slice", {logits, b.Ints({0}), rows, b.Ints({0})});
  FRIT_TRY(b.status());
  graph.SetInput(graph.return_node(), IndexOfLogits(graph, signature), wanted);
  graph.AddOutput(std::string(kCandidatesOutput), candidates);
  return true;
}

std::optional<int64_t> PositionLimit(const Graph& graph, const Signature& signature) {
  const Value* positions = FindInput(graph, signature.positions);
  for (size_t i = 0; positions != nullptr && i < positions->uses().size(); ++i) {
    if (const std::optional<int64_t> rows = TableRows(positions->uses()[i])) return rows;
  }
  return std::nullopt;
}

}  // namespace frit::generate
