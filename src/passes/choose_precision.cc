// Stores a float32 graph's values in a half type wherever that is safe.
//
// Half storage starts at products and embedding tables, and spreads to the nodes that read their results for as long
// as every value fits (see magnitude.h). What has no such source, such as a mask or a position's angle, stays float32.
// Where a size is only an estimate, the providers check at run time (see src/provider/overflow/).

#include <algorithm>
#include <map>
#include <ranges>

#include "src/ops/attention.h"
#include "src/ops/builder.h"
#include "src/ops/shape_context.h"
#include "src/passes/magnitude.h"
#include "src/passes/passes.h"

namespace frit::passes {
namespace {

// Shallower products transform coordinates or turn positions into angles. They need precision and gain no speed.
constexpr int64_t kMinDepth = 5;
constexpr int64_t kMinEmbeddingWidth = 16;

enum class Storage : uint8_t {
  kFloat32,
  kHalf,
  kHalfFactors,  // A frit.Linear that sums half factors into a float32 result.
};

bool IsPinned(const Node& node, std::string_view pin) {
  if (pin == node.name || pin == node.def().short_name() || std::ranges::count(node.absorbed, pin) > 0) return true;
  // Once fused, the two cannot be told apart.
  return (pin == "MatMul" || pin == "Gemm") && (node.is("frit.Linear") || node.is("frit.TransposedMatMul"));
}

bool PinsAnything(const Graph& graph, std::string_view pin) {
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return IsPinned(*node, pin) ||
           std::ranges::any_of(Subgraphs(*node), [&](const Graph* body) { return PinsAnything(*body, pin); });
  });
}

bool IsShallow(const Node& product) {
  if (product.is("Conv") || product.is("ConvTranspose")) return false;
  const Value* left = product.input(0);
  const size_t from_end = product.is("frit.TransposedMatMul") && product.attributes.GetBool("transpose_a") ? 2 : 1;
  return left->has_shape() && left->rank() >= from_end &&
         left->shape()[left->rank() - from_end].upper_bound() < kMinDepth;
}

bool IsEmbedding(const Node& node) {
  const Tensor* table = node.is("Gather") ? node.input(0)->constant() : nullptr;
  return node.is("frit.EmbedLayerNormalization") ||
         (table != nullptr && table->rank() == 2 && table->shape()[1] >= kMinEmbeddingWidth);
}

// How many leading operands are rounded even if their size is nominal: asking for half products asks for that.
size_t FactorCount(const Node& node) {
  if (node.is("frit.Attention")) return kValue + 1;
  return IsProduct(node) && !IsShallow(node) ? 2 : 0;
}

// Whether the model was saved in float16. Its author has chosen what stays float32, and its infinities may be meant.
bool HasOwnFloat16Products(const Graph& graph) {
  return !graph.rounded_to_float16 && std::ranges::any_of(graph.nodes(), [](const Node* node) {
    if (FactorCount(*node) > 0) return node->input(0)->dtype() == kFloat16;
    return std::ranges::any_of(Subgraphs(*node), [](const Graph* body) { return HasOwnFloat16Products(*body); });
  });
}

class PrecisionChoice {
 public:
  PrecisionChoice(Graph& graph, const PassOptions& options)
      : graph_(graph),
        options_(options),
        largest_(options.precision == kFloat16 ? 65504 : 3.3e38),
        smallest_(options.precision == kFloat16 ? 0x1p-14 : 0x1p-126),
        magnitudes_(graph) {
    for (const Node* node : graph.nodes()) storage_[node] = Choose(*node);
    const std::vector<Node*> nodes = graph.nodes();
    for (const Node* node : std::views::reverse(nodes)) SuitReaders(*node);
  }

  Status Apply(RewriteLog& log) {
    for (Node* node : graph_.nodes()) {
      const Storage storage = storage_.at(node);
      FRIT_TRY(ConvertOperands(*node));
      if (storage == Storage::kFloat32) continue;
      if (storage == Storage::kHalfFactors) node->attributes.Set("wide_result", 1);
      if (node->origin.empty()) node->origin = kRule;
      FRIT_TRY(Annotate(Infer(*node), node->Describe()));
      if (FactorCount(*node) == 0 && !IsEmbedding(*node)) continue;
      graph_.keeps_half_precision = true;
      log.Applied(kRule, *node);
    }
    return ConvertOperands(*graph_.return_node());
  }

 private:
  static constexpr std::string_view kRule = "choose_precision";

  Storage StorageOf(const Node* node) const {
    return node == nullptr || node->is_return() ? Storage::kFloat32 : storage_.at(node);
  }

  // Whether the value was float32 and becomes half.
  bool IsNarrowed(const Value* value) const {
    const auto choice = storage_.find(value->producer());
    return choice != storage_.end() && choice->second == Storage::kHalf && kFloatTypes.contains(value->dtype());
  }

  static bool SharesTheNodesType(const Node& node, size_t input) {
    if (node.input(input) == nullptr || node.def().input(input)->read_at_plan_time) return false;
    return kFloatTypes.contains(node.input(input)->dtype()) && !(node.is("frit.Attention") && input >= kBias) &&
           !(node.is("Pow") && input == 1);
  }

  bool ReadsHalf(const Node& node, size_t input) const {
    const Storage storage = StorageOf(&node);
    return storage == Storage::kHalf ? SharesTheNodesType(node, input) : storage == Storage::kHalfFactors && input < 2;
  }

  bool Fits(const Value* value) const {
    const double size = magnitudes_.Of(value).size;
    // A tiny constant, such as an epsilon, would lose its digits or become zero.
    return size <= largest_ && (value->constant() == nullptr || size == 0 || size >= smallest_);
  }

  Storage Choose(const Node& node) const {
    if (!magnitudes_.HasRule(node) || node.is("Cast") || node.output()->dtype() != kFloat32) return Storage::kFloat32;
    const auto pins = [&](const std::string& pin) { return IsPinned(node, pin); };
    if (std::ranges::any_of(options_.keep_float32, pins)) return Storage::kFloat32;

    const size_t factors = FactorCount(node);
    bool has_source = factors > 0 || IsEmbedding(node);
    bool fits = true;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!SharesTheNodesType(node, i)) continue;
      const Value* operand = node.input(i);
      if (operand->dtype() != kFloat32 || (i < factors && !Fits(operand))) return Storage::kFloat32;
      has_source |= IsNarrowed(operand);
      // An input of unknown size may be an additive mask.
      if (i >= factors && !IsNarrowed(operand)) fits &= Fits(operand) && !magnitudes_.Of(operand).is_nominal;
    }
    for (const Value* result : node.outputs()) fits &= result == nullptr || Fits(result);
    // Its statistics keep their type whatever the storage.
    if (node.is("LayerNormalization")) fits &= node.output(1) == nullptr && node.output(2) == nullptr;
    if (has_source && fits) return Storage::kHalf;
    return node.is("frit.Linear") && factors > 0 ? Storage::kHalfFactors : Storage::kFloat32;
  }

  // Moves conversions towards the node that computes a value, where they cost least, or nothing.
  void SuitReaders(const Node& node) {
    const bool is_view = node.def().is(Trait::kView);
    if ((!is_view && !node.is("frit.Linear")) || node.output()->dtype() != kFloat32) return;
    const std::vector<Use>& uses = node.output()->uses();
    const auto reads_half = [&](const Use& use) { return ReadsHalf(*use.node, use.index); };
    Storage& storage = storage_.at(&node);
    if (is_view && std::ranges::all_of(uses, reads_half)) storage = Storage::kHalf;
    if (storage == Storage::kHalf && std::ranges::none_of(uses, reads_half)) {
      storage = is_view ? Storage::kFloat32 : Storage::kHalfFactors;
    }
  }

  Status ConvertOperands(Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* operand = node.input(i);
      if (operand == nullptr || ReadsHalf(node, i) == IsNarrowed(operand)) continue;
      // A bias may have either type.
      if (i == kBias && node.is("frit.Attention") && StorageOf(&node) == Storage::kHalf) continue;
      Value*& twin = twins_[operand];
      if (twin == nullptr) {
        FRIT_ASSIGN(twin, Convert(operand, node));
      }
      graph_.SetInput(&node, i, twin);
      if (operand->uses().empty()) operand->fact.contents = Tensor();
    }
    return OkStatus();
  }

  StatusOr<Value*> Convert(Value* value, Node& reader) {
    if (value->constant() != nullptr) {
      FRIT_ASSIGN(const Tensor aligned, value->constant()->Owned());
      FRIT_ASSIGN(Tensor rounded, aligned.To(options_.precision));
      return graph_.AddConstant(std::move(rounded), value->name);
    }
    Builder builder(graph_, &reader, kRule);
    Value* converted = builder.Cast(value, IsNarrowed(value) ? kFloat32 : options_.precision);
    FRIT_TRY(builder.status());
    return converted;
  }

  Graph& graph_;
  const PassOptions& options_;
  double largest_, smallest_;  // Of the half type's normal numbers.
  Magnitudes magnitudes_;
  std::map<const Node*, Storage> storage_;
  std::map<const Value*, Value*> twins_;  // The same value in the other type.
};

}  // namespace

Status ChoosePrecision(Graph& graph, const PassContext& context) {
  for (const std::string& pin : context.options.keep_float32) {
    FRIT_REQUIRE(graph.is_body || graph.ops().Find(pin) != nullptr || PinsAnything(graph, pin), "'", pin,
                 "' cannot be kept in float32: no operator and no node has that name after fusion; "
                 "`frit explain --dot` shows the nodes");
  }
  if (context.options.precision == kFloat16) {
    if (HasOwnFloat16Products(graph)) return OkStatus();
    graph.rounded_to_float16 = true;
  }
  return PrecisionChoice(graph, context.options).Apply(context.log);
}

}  // namespace frit::passes

bool frit::MayRoundFactors(const Node& node, const PassOptions& options) {
  const auto pins = [&](const std::string& pin) { return passes::IsPinned(node, pin); };
  return std::ranges::none_of(options.keep_float32, pins) && !(passes::IsProduct(node) && passes::IsShallow(node));
}
