#include "src/provider/padding/skip_padding.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "src/ops/attention.h"
#include "src/ops/builder.h"
#include "src/ops/rows.h"
#include "src/provider/padding/gates.h"
#include "src/provider/padding/packed_tokens.h"

namespace frit {
namespace {

using namespace padding;

constexpr std::string_view kRule = "skip_padding";

// The mask or the bias of an attention in which a key's position does not matter, and padding has no weight.
Value* PaddingOf(const Node& node) {
  if (!node.is("frit.Attention") || node.input(kBand) != nullptr || node.input(kSink) != nullptr ||
      (node.input(kMask) != nullptr) == (node.input(kBias) != nullptr)) {
    return nullptr;
  }
  if (node.input(kMask) != nullptr && node.attributes.GetFloat("mask_value") > -1e30F) return nullptr;
  Value* padding = node.input(node.input(kMask) != nullptr ? kMask : kBias);
  const bool is_per_key = padding->has_shape() && padding->shape()[1] == 1 && padding->shape()[2] == 1;
  return is_per_key && padding->constant() == nullptr && (kBool | kFloat32).contains(padding->dtype()) ? padding
                                                                                                       : nullptr;
}

// An earlier rewrite's nodes are not placed yet.
bool IsOn(const Provider* provider, const Node& node) { return node.provider == nullptr || node.provider == provider; }

class Packer {
 public:
  Packer(Graph& graph, const Provider* provider, Value* padding, bool zero_outputs)
      : graph_(graph), provider_(provider), padding_(padding), zero_outputs_(zero_outputs) {}

  // Works back from the readers: a node joins the region if all that reads it needs only the real tokens.
  bool FindRegion() {
    const std::vector<Node*> nodes = graph_.nodes();
    const auto source = std::ranges::find(nodes, padding_->producer());
    const auto first_late = source == nodes.end() ? nodes.begin() : source + 1;
    start_ = *first_late;
    late_.insert(first_late, nodes.end());
    for (Node* node : std::views::reverse(nodes)) {
      const auto is_sparse = [&](const Value* output) {
        return output == nullptr || (HasTokens(output) && std::ranges::all_of(output->uses(), [&](const Use& use) {
                                       return region_.contains(use.node) || Tolerates(use);
                                     }));
      };
      if (CanPack(*node) && std::ranges::all_of(node->outputs(), is_sparse)) region_.insert(node);
    }
    return std::ranges::any_of(region_, [](const Node* node) { return node->is("frit.Attention"); });
  }

  Status Pack(RewriteLog& log) {
    Builder early(graph_, start_, kRule);
    tokens_ = early.MultiOp(FindTokensOp(), {padding_, OpenGates(early)}, kStarts + 1,
                            {{"rows", PickedRows()}, {"coarse", provider_->capabilities().prefers_few_shapes}});
    packed_[padding_] = early.Op("Gather", {early.Reshape(padding_, {1, 1, 1, -1}), tokens_[kSources]}, {{"axis", 3}});
    FRIT_TRY(early.status());
    log.Applied(kRule, *start_);

    std::vector<Node*> replaced;
    for (Node* node : graph_.nodes()) {
      if (!region_.contains(node)) continue;
      Builder b(graph_, late_.contains(node) ? node : start_, kRule);
      b.set_name(node->name);
      PackNode(b, *node);
      FRIT_TRY(b.status());
      replaced.push_back(node);
    }
    for (Node* node : std::views::reverse(replaced)) graph_.EraseIfDead(node);
    return OkStatus();
  }

 private:
  bool HasTokens(const Value* value) const {
    return value->has_shape() && value->rank() == 3 && value->shape()[0] == padding_->shape()[0] &&
           value->shape()[1] == padding_->shape()[3] && value->shape()[2].is_constant() && value->shape()[2] != 0 &&
           value->dtype() != kString;
  }

  static bool IsSameForAllTokens(const Value* value) {
    return value->rank() <= 1 ||
           (value->rank() <= 3 && Product(absl::MakeConstSpan(value->shape()).first(value->rank() - 1)) == 1);
  }

  // The inputs that have one row per token, or none if the node cannot run on packed tokens.
  std::vector<size_t> TokenInputs(const Node& node) const {
    if (node.is("frit.Attention")) {
      const bool fits = PaddingOf(node) == padding_ && node.attributes.GetBool("merge_heads") &&
                        HasTokens(node.input(kQuery)) && HasTokens(node.input(kKey)) && HasTokens(node.input(kValue));
      return fits ? std::vector<size_t>{kQuery, kKey, kValue} : std::vector<size_t>();
    }
    std::vector<size_t> inputs;
    for (const size_t index : ops::RowInputs(node).value_or(std::vector<size_t>())) {
      if (IsSameForAllTokens(node.input(index))) continue;
      if (!HasTokens(node.input(index))) return {};
      inputs.push_back(index);
    }
    return inputs;
  }

  bool CanPack(const Node& node) const { return IsOn(provider_, node) && !TokenInputs(node).empty(); }

  auto IsEarly() const {
    return [this](const Value* value) {
      return !late_.contains(value->producer()) && !region_.contains(value->producer());
    };
  }

  // Whether a reader outside the region ignores what the dropped rows hold. It must come after the tokens are found.
  bool Tolerates(const Use& use) const {
    if (use.node->is_return()) return zero_outputs_;
    if (!late_.contains(use.node)) return false;
    return ops::PickedRow(use) || FindGate(use, IsEarly()) ||
           ((use.index == kKey || use.index == kValue) && PaddingOf(*use.node) == padding_);
  }

  // In the graph's order, so that what is built from them does not vary.
  std::vector<Use> OutsideUses() const {
    std::vector<Use> uses;
    for (const Node* node : graph_.nodes()) {
      if (!region_.contains(node)) continue;
      for (const Value* output : node->outputs()) {
        if (output == nullptr) continue;
        std::ranges::copy_if(output->uses(), std::back_inserter(uses),
                             [&](const Use& use) { return !region_.contains(use.node); });
      }
    }
    return uses;
  }

  Shape PickedRows() const {
    std::set<int64_t> rows;
    for (const Use& use : OutsideUses()) {
      if (const std::optional<int64_t> row = ops::PickedRow(use)) rows.insert(*row);
    }
    return {rows.begin(), rows.end()};
  }

  // The tokens that some gate lets through; null if there is no gate.
  Value* OpenGates(Builder& b) const {
    Value* any = nullptr;
    for (const Use& use : OutsideUses()) {
      if (const std::optional<Gate> gate = FindGate(use, IsEarly())) {
        Value* open = BuildGate(b, *gate, IsEarly());
        any = any == nullptr ? open : b.Op("Or", {any, open});
      }
    }
    return any;
  }

  void PackNode(Builder& b, const Node& node) {
    Values inputs = node.inputs();
    for (const size_t index : TokenInputs(node)) {
      Value*& packed = packed_[inputs[index]];
      if (packed == nullptr) {
        Value* flat = b.Reshape(inputs[index], {1, -1, inputs[index]->shape()[2].value()});
        packed = b.Op("Gather", {flat, tokens_[kSources]}, {{"axis", 1}});
      }
      inputs[index] = packed;
    }
    const bool attends = node.is("frit.Attention");
    if (attends) {
      inputs.resize(kBand);
      inputs[inputs[kMask] != nullptr ? kMask : kBias] = packed_[padding_];
      inputs.insert(inputs.end(), {tokens_[kStarts], tokens_[kPlaces]});
    }
    const Values results =
        b.MultiOp(attends ? PackedAttentionOp(provider_->capabilities().prefers_few_shapes) : node.def(), inputs,
                  static_cast<int>(node.outputs().size()), node.attributes);
    if (!b.status().ok()) return;
    Node* twin = results[0]->producer();
    twin->absorbed = node.absorbed;
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.output(i) == nullptr) {
        Graph::DropResult(twin, i);
      } else {
        Unpack(b, node.output(i), packed_[node.output(i)] = results[i]);
      }
    }
  }

  // Serves the readers outside the region.
  void Unpack(Builder& b, const Value* original, Value* packed) {
    std::map<FoundTokens, Value*> forms;
    for (const Use& use : std::vector(original->uses())) {
      if (region_.contains(use.node)) continue;
      const FoundTokens places = use.node->is_return() ? kRealPlaces : kPlaces;
      Value*& padded = forms[places];
      if (padded == nullptr) padded = b.MultiOp(UnpackTokensOp(), {packed, tokens_[places]}, 1)[0];
      graph_.SetInput(use.node, use.index, padded);
    }
  }

  Graph& graph_;
  const Provider* provider_;
  Value* padding_;
  bool zero_outputs_;
  Node* start_ = nullptr;  // The first node after the padding is known.
  std::set<const Node*> region_, late_;
  Values tokens_;
  std::map<const Value*, Value*> packed_;
};

}  // namespace

Status SkipPadding(Graph& graph, const Provider* provider, const RewriteOptions& options, RewriteLog& log) {
  if (options.disabled.contains(kRule)) return OkStatus();
  const bool zero_outputs = options.zero_padding && !graph.is_body;
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return !IsOn(provider, *node); });
  const auto masked = std::ranges::find_if(nodes, [](const Node* node) { return PaddingOf(*node) != nullptr; });
  if (masked != nodes.end()) {
    Packer packer(graph, provider, PaddingOf(**masked), zero_outputs);
    if (packer.FindRegion()) return packer.Pack(log);
  }
  const auto attention = std::ranges::find(nodes, "frit.Attention", &Node::op);
  if (zero_outputs && attention != nodes.end()) {
    log.Refused(kRule, **attention,
                masked == nodes.end() ? "its mask is not one flag per key that leaves hidden keys no weight"
                                      : "a node after it reads the rows of padding or depends on their positions");
  }
  return OkStatus();
}

}  // namespace frit
