#include "src/provider/overflow/suspects.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "src/base/convert.h"
#include "src/ops/attention.h"
#include "src/provider/channels_last.h"

namespace frit::overflow {
namespace {

// Operators go by their short names, which their channels-last forms share.
using Names = Span<const std::string_view>;

constexpr std::string_view kProducts[] = {"BlockQuantizedLinear", "Conv", "ConvTranspose", "Linear", "MatMul",
                                          "TransposedMatMul"};
constexpr std::string_view kAttentions[] = {"Attention", "PackedAttention", "PagedAttention"};
constexpr std::string_view kRowNorms[] = {"LayerNormalization", "RMSNormalization", "SkipLayerNormalization"};
constexpr std::string_view kAtMostOne[] = {"Cos", "Erf", "HardSigmoid", "Sigmoid", "Sin", "Softmax", "Tanh"};
constexpr std::string_view kPickRows[] = {"Expand", "Gather", "Slice", "UnpackTokens"};
// No result of these is larger than the largest operand.
constexpr std::string_view kKeepSize[] = {
    "AveragePool", "Clip", "Concat", "Expand",     "Gather", "Gelu",      "HardSwish",    "MaxPool", "Neg",  "Pad",
    "ReduceMax",   "Relu", "Silu",   "ReduceMean", "Slice",  "Transpose", "UnpackTokens", "Split",   "Tile", "Where"};
constexpr std::string_view kArithmetic[] = {"Add", "Cast", "Mul", "Sub"};
// These make an infinity or NaN of each that they read. Relu, Sigmoid, Softmax and their like do not.
constexpr std::string_view kPassOn[] = {"Add", "Cast", "Concat",     "Gelu", "HardSwish", "LeakyRelu",
                                        "Mul", "Neg",  "ReduceMean", "Silu", "Sub",       "Transpose"};

bool IsOneOf(const Node& node, Names ops) { return std::ranges::count(ops, node.def().short_name()) > 0; }

bool IsFloat(const Value* value) { return value != nullptr && kFloatTypes.contains(value->dtype()); }

enum class Bound : uint8_t {
  kNone,
  kElements,   // The weights bound each element.
  kRowLength,  // They bound the length of each row too, and so each element of its product with weights.
};

// The values for which the size that choose_precision works out is a bound, not an estimate.
class Bounds {
 public:
  explicit Bounds(const Graph& graph, Span<const Bound> of_inputs = {}) : bounds_(graph.value_count()) {
    for (size_t i = 0; i < of_inputs.size(); ++i) bounds_[graph.inputs()[i]->id()] = of_inputs[i];
    for (const Node* node : graph.nodes()) {
      for (const Value* result : node->outputs()) {
        if (result != nullptr) bounds_[result->id()] = Derive(*node, *result);
      }
    }
  }

  Bound Of(const Value* value) const {
    return IsFloat(value) && value->constant() == nullptr ? bounds_[value->id()] : Bound::kElements;
  }

 private:
  static Bound If(bool is_bounded) { return is_bounded ? Bound::kElements : Bound::kNone; }

  bool AreBounded(Span<Value* const> values) const {
    return std::ranges::none_of(values, [&](const Value* value) { return Of(value) == Bound::kNone; });
  }

  Bound Derive(const Node& node, const Value& result) const {
    const Span<Value* const> operands = node.inputs();
    if (IsOneOf(node, kAtMostOne)) return Bound::kElements;
    if (IsOneOf(node, kAttentions)) return If(AreBounded({node.input(kValue)}));
    if (node.is("frit.RotaryEmbedding")) return If(AreBounded({node.input(0)}));
    if (node.is("frit.Elementwise")) return OfChain(node);
    if (node.is("frit.EmbedLayerNormalization") && &result != node.output()) return If(AreBounded(operands));
    if (node.is("frit.EmbedLayerNormalization")) return Bound::kRowLength;
    if (IsOneOf(node, kRowNorms)) {
      const size_t scale = node.is("frit.SkipLayerNormalization") ? 2 : 1;
      const bool is_bounded = node.input(scale)->constant() != nullptr && AreBounded(operands.subspan(scale));
      return is_bounded && &result == node.output() ? Bound::kRowLength : Bound::kNone;
    }
    if (IsOneOf(node, kProducts)) {
      return If((node.is("frit.Linear") || node.is("MatMul")) && Of(node.input(0)) == Bound::kRowLength &&
                node.input(1)->constant() != nullptr && AreBounded(operands));
    }
    if (node.is("Clip") && node.input(1) != nullptr && node.input(2) != nullptr) {
      return If(AreBounded(operands.subspan(1)));
    }
    if (KeepsRows(node, result)) return Of(node.input(0));
    return If((node.def().is(Trait::kView) || IsOneOf(node, kKeepSize) || IsOneOf(node, kArithmetic)) &&
              AreBounded(operands));
  }

  Bound OfChain(const Node& node) const {
    std::vector<Bound> of_inputs;
    for (const Value* operand : node.inputs()) of_inputs.push_back(Of(operand));
    const Graph& body = node.attributes.GetGraph("body");
    return Bounds(body, of_inputs).Of(body.outputs()[0]);
  }

  static bool KeepsRows(const Node& node, const Value& result) {
    if (!node.def().is(Trait::kView) && !IsOneOf(node, kPickRows)) return node.is("Cast");
    const auto has_rows = [](const Value& value) { return value.has_shape() && value.rank() > 0; };
    return has_rows(result) && has_rows(*node.input(0)) && result.shape().back() == node.input(0)->shape().back();
  }

  std::vector<Bound> bounds_;  // By value.
};

bool MayOverflow(const Node& node, const Value& result, const Bounds& bounds) {
  if (result.dtype() != kFloat16 || bounds.Of(&result) != Bound::kNone) return false;
  if (node.def().is(Trait::kView) || IsOneOf(node, kKeepSize) || IsOneOf(node, kAttentions)) return false;
  if (!IsChannelsLast(node) || node.input(kResidualInput) != nullptr) return true;
  using enum Activation::Kind;
  const auto [kind, low, high] = ActivationOf(node.attributes);
  constexpr float kLargest = 65504;
  return kind == kClip ? std::max(-low, high) > kLargest : kind != kSigmoid && kind != kTanh && kind != kHardSigmoid;
}

bool ActivationPassesOn(const Node& node) {
  if (node.is("frit.Linear")) {
    const std::string& name = node.attributes.GetString("activation");
    return name.empty() || name == "silu" || name == "gelu";  // The library's gelu_tanh promises nothing.
  }
  using enum Activation::Kind;
  constexpr Activation::Kind kKinds[] = {kNone, kGelu, kGeluTanh, kSilu, kLeakyRelu, kHardSwish};
  return std::ranges::count(kKinds, ActivationOf(node.attributes).kind) > 0;
}

bool EndsInRelu(const Node& node) {
  return node.is("last.Conv") && ActivationOf(node.attributes).kind == Activation::Kind::kRelu &&
         (node.input(kResidualInput) == nullptr || node.attributes.GetBool("residual_first"));
}

bool IsNeverNegative(const Value* value) {
  while (value->producer() != nullptr && value->producer()->is("last.MaxPool")) value = value->producer()->input(0);
  return value->producer() != nullptr && (value->producer()->is("Relu") || EndsInRelu(*value->producer()));
}

// Whether every channel of the image, at every tap, has a weight of this sign in some filter.
bool WeighsEachWith(const Node& convolution, float sign) {
  const Tensor* weights = convolution.input(1)->constant();
  if (weights == nullptr || weights->count() == 0 || convolution.attributes.GetInt("group") != 1) return false;
  const int64_t filters = weights->shape()[0], depth = weights->count() / filters;
  std::vector<float> filter(depth);
  std::vector<bool> has_sign(depth);
  int64_t lacking = depth;
  for (int64_t n = 0; n < filters && lacking > 0; ++n) {
    ConvertElements(weights->dtype(), weights->data<std::byte>() + n * depth * ElementSize(weights->dtype()), kFloat32,
                    filter.data(), depth);
    for (int64_t i = 0; i < depth; ++i) {
      // Zero serves for both signs, as it makes NaN of an infinity.
      if (has_sign[i] || filter[i] * sign < 0) continue;
      has_sign[i] = true;
      --lacking;
    }
  }
  return lacking == 0;
}

// A Relu hides only negative infinity. So it shows an infinite operand if some filter turns that positive.
bool ReluPassesOn(const Use& use) {
  const Node& reader = *use.node;
  if (!EndsInRelu(reader)) return false;
  const bool is_never_negative = IsNeverNegative(reader.input(use.index));
  if (use.index == kResidualInput) return is_never_negative;
  return use.index == 0 && WeighsEachWith(reader, 1) && (is_never_negative || WeighsEachWith(reader, -1));
}

// Whether any infinity or NaN in the operand leaves one in the reader's results.
bool PassesOn(const Use& use) {
  const Node& reader = *use.node;
  if (reader.is_return() || !IsFloat(reader.output())) return false;
  if (reader.def().is(Trait::kView) || IsOneOf(reader, kPassOn)) return true;
  if (reader.is("frit.Elementwise")) {
    const Graph& body = reader.attributes.GetGraph("body");
    std::set<const Value*> reached = {body.inputs()[use.index]};
    for (Node* step : body.nodes()) {
      const auto is_reached = [&](const Value* operand) { return reached.contains(operand); };
      if (std::ranges::any_of(step->inputs(), is_reached) && PassesOn({step, 0})) reached.insert(step->output());
    }
    return reached.contains(body.outputs()[0]);
  }
  if (IsOneOf(reader, kRowNorms)) return true;
  if (reader.def().short_name() == "GroupNormalization") return ActivationPassesOn(reader);
  const bool pools = reader.is("last.MaxPool") && IsNeverNegative(reader.input(0));
  if (!pools && !IsOneOf(reader, kProducts)) return false;
  if (use.index == kResidualInput && (!IsChannelsLast(reader) || !reader.attributes.GetBool("residual_first"))) {
    return true;
  }
  // A stride skips pixels, which matter if another node reads them.
  const bool skips = use.index == 0 && reader.attributes.Has("strides") &&
                     reader.input(use.index)->only_user() == nullptr &&
                     std::ranges::any_of(reader.attributes.GetInts("strides"), [](int64_t step) { return step > 1; });
  return !skips && (pools || ActivationPassesOn(reader) || ReluPassesOn(use));
}

// Such a value is checked for itself, so that the error can name the input.
bool IsRoundedInput(const Value* value) {
  const Node* node = value->ProducedBy("Cast");
  while (node != nullptr && (node->is("Cast") || node->is("Transpose") || node->def().is(Trait::kView))) {
    if (node->input(0)->producer() == nullptr) return true;
    node = node->input(0)->producer();
  }
  return false;
}

}  // namespace

Values FindSuspects(const Graph& graph, Span<Node* const> nodes) {
  const Bounds bounds(graph);
  // The nodes in whose results an infinity or NaN is sure to be noticed.
  std::set<const Node*> watched;
  const auto is_noticed = [&](const Use& use) { return watched.contains(use.node) && PassesOn(use); };
  Values suspects;
  for (const Node* node : std::views::reverse(nodes)) {
    for (Value* result : node->outputs()) {
      if (result == nullptr || result->uses().empty()) continue;
      const bool is_suspect = MayOverflow(*node, *result, bounds);
      const bool passes_on = std::ranges::any_of(result->uses(), is_noticed);
      if (is_suspect && (!passes_on || IsRoundedInput(result))) suspects.push_back(result);
      // The second result of a fused normalisation is the sum that it reads.
      const bool shows_all = result == node->output() || node->is("frit.SkipLayerNormalization");
      if (shows_all && (is_suspect || passes_on)) watched.insert(node);
    }
  }
  return suspects;
}

}  // namespace frit::overflow
