#include "src/provider/channels_last.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "src/graph/constants.h"
#include "src/ops/builder.h"

// Each node that can is replaced by its channels-last form and a Transpose back. The next node looks through that
// Transpose, which then dies, so that only those at the borders of a region remain.
namespace frit {
namespace {

constexpr std::string_view kRule = "channels_last";

bool IsConvolution(const Node& node) {
  return node.is("Conv") || node.is("ConvTranspose") || node.is("ConvInteger") || node.is("QLinearConv") ||
         node.is("frit.QuantizedConv");
}

bool IsImage(const Value* value) { return value != nullptr && value->has_shape() && value->rank() >= 3; }

int64_t SpreadAxes(const Value* value) {
  return static_cast<int64_t>(value->rank()) - std::ranges::count(value->shape(), Dim(1));
}

// The Transpose that made the value, if it spells out its permutation.
const Node* TransposeOf(const Value* value) {
  const Node* node = value->ProducedBy("Transpose");
  return node != nullptr && IsImage(value) && node->attributes.Has("perm") &&
                 node->attributes.GetInts("perm").size() == value->rank() &&
                 std::ranges::min(node->attributes.GetInts("perm")) == 0
             ? node
             : nullptr;
}

// The value with its channels last, if that exists already. A model's own Transpose of three axes is left to others:
// it is seldom about an image.
Value* Twin(const Value* value) {
  const Node* node = value != nullptr ? TransposeOf(value) : nullptr;
  if (node == nullptr || node->attributes.GetInts("perm") != ToChannelsFirst(value->rank())) return nullptr;
  return node->origin == kRule || value->rank() > 3 ? node->input(0) : nullptr;
}

// The channels-last node that computes the value for one reader alone.
Node* SoleSource(const Value* value) {
  const Value* twin = Twin(value);
  if (twin == nullptr || value->only_user() == nullptr || twin->only_user() == nullptr) return nullptr;
  Node* source = twin->producer();
  return source != nullptr && source->origin == kRule && source->outputs().size() == 1 ? source : nullptr;
}

bool TakesResidual(const Node* node) {
  return node != nullptr && node->attributes.Has("residual_first") && node->input(kResidualInput) == nullptr;
}

bool TakesActivation(const Node* node) {
  return node != nullptr && node->attributes.Has("activation") &&
         ActivationOf(node->attributes).kind == Activation::Kind::kNone &&
         !(node->attributes.Has("silu") && node->attributes.GetBool("silu"));
}

Value* Permute(Builder& b, Value* x, Shape permutation) {
  const Node* earlier = TransposeOf(x);
  if (earlier == nullptr) return b.Transpose(x, permutation);
  for (int64_t& axis : permutation) axis = earlier->attributes.GetInts("perm")[axis];
  return b.Transpose(earlier->input(0), permutation);
}

// Where `axes` of an image are once its channels are last. No axes stand for the first `count`.
Shape MovedAxes(Shape axes, size_t count, size_t rank) {
  if (axes.empty()) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  }
  const Shape places = ToChannelsFirst(rank);
  for (int64_t& axis : axes) axis = places[*NormalizeAxis(axis, rank)];
  return axes;
}

bool AreAxes(const Shape& axes, size_t rank) {
  return std::ranges::all_of(axes, [&](int64_t axis) { return NormalizeAxis(axis, rank).ok(); });
}

class Rewriter {
 public:
  Rewriter(Graph& graph, HasForm has_form, RewriteLog& log)
      : graph_(graph), has_form_(has_form), log_(log), symbols_(graph.InputSymbols()) {}

  Status Visit(Node* node) {
    if (FitsEpilogue(*node)) return VisitParts(node);
    Builder b(graph_, node, kRule);
    const Values results = Convert(b, *node);
    FRIT_TRY(b.status());
    if (!results.empty()) Replace(graph_, node, results);
    return OkStatus();
  }

 private:
  // Whether the node is a chain of elementwise operators that a convolution before it might take in whole.
  static bool FitsEpilogue(const Node& node) {
    if (!node.is("frit.Elementwise")) return false;
    const std::vector<Node*> steps = Subgraphs(node)[0]->nodes();
    const auto additions = std::ranges::count_if(steps, [](const Node* step) { return step->is("Add"); });
    const auto activations =
        std::ranges::count_if(steps, [](const Node* step) { return AsActivation(*step).has_value(); });
    return steps.size() == 2 && additions == 1 && activations == 1 &&
           std::ranges::any_of(node.inputs(), [](const Value* input) { return TakesResidual(SoleSource(input)); }) &&
           std::ranges::all_of(node.inputs(),
                               [&](const Value* input) { return SameShape(input, node.output()) || ScalarOf(input); });
  }

  Status VisitParts(Node* node) {
    const Node* previous = node->previous();
    FRIT_ASSIGN(const Values results, BuildDecomposition(graph_, node));
    std::vector<Node*> parts;
    for (Node* part = previous->next(); part != node; part = part->next()) parts.push_back(part);
    Replace(graph_, node, results);
    for (Node* part : parts) {
      if (!part->erased()) FRIT_TRY(Visit(part));
    }
    return OkStatus();
  }

  // Returns what replaces the node's results; nothing if it stays.
  Values Convert(Builder& b, const Node& node) {
    if (node.output() == nullptr || !node.output()->has_shape()) return {};
    const bool is_elementwise = node.def().is(Trait::kElementwise) || node.is("frit.QuantizedAdd");
    if (is_elementwise && !node.attributes.Has("axis")) return ConvertElementwise(b, node);
    if (IsConvolution(node)) return ConvertToForm(b, node);
    if (node.is("Concat")) return ConvertConcat(b, node);
    if (const Node* grouping = GroupingOfShuffle(node)) return Restore(b, {ShuffleChannels(b, *grouping)});
    const Value* x = node.input(0);
    if (Twin(x) == nullptr) return {};
    if (node.is("DynamicQuantizeLinear")) {
      Values results = b.MultiOp(node.def(), {Twin(x)}, static_cast<int>(node.outputs().size()));
      results[0] = Restore(b, {results[0]})[0];
      return results;
    }
    if (node.is("InstanceNormalization")) return ConvertInstanceNorm(b, node);
    if (ChannelsLastForm(node.def().short_name()) != nullptr) return ConvertToForm(b, node);
    if (node.is("Transpose") && TransposeOf(node.output()) != nullptr) {
      return {Permute(b, node.input(0), node.attributes.GetInts("perm"))};
    }
    if (RegroupsPixels(node)) return Restore(b, {RegroupPixels(b, Twin(x), node.output())});
    return ConvertAxes(b, node);
  }

  Values ConvertToForm(Builder& b, const Node& node) {
    const bool has_skip = node.is("frit.GroupNormalization");
    const bool trains = node.is("BatchNormalization") && node.attributes.GetBool("training_mode");
    if (!has_form_(node) || trains || node.is("GroupNormalization") || (!has_skip && node.output(1) != nullptr))
      return {};
    Values inputs = node.inputs();
    inputs[0] = Last(b, inputs[0]);
    if (has_skip && node.input(3) != nullptr) inputs[3] = LastBroadcast(b, inputs[3], inputs[0]->rank());
    if (IsConvolution(node)) log_.Applied(kRule, node);
    const int results = node.output(1) != nullptr ? 2 : 1;
    return Restore(
        b, Inherit(node, b.MultiOp(*ChannelsLastForm(node.def().short_name()), inputs, results, node.attributes)));
  }

  Values ConvertInstanceNorm(Builder& b, const Node& node) const {
    const Dim& channels = node.input(0)->shape()[1];
    if (!has_form_(node) || !channels.is_constant() || channels.value() == 0) return {};
    const Attributes attributes = {
        {"groups", channels.value()}, {"epsilon", node.attributes.GetFloat("epsilon")}, {"silu", 0}};
    return Restore(b, b.MultiOp(*ChannelsLastForm("GroupNormalization"),
                                {Twin(node.input(0)), node.input(1), node.input(2)}, 1, attributes));
  }

  Values ConvertElementwise(Builder& b, const Node& node) {
    const Value* y = node.output();
    const auto leads = [&](const Value* x) {
      return Twin(x) != nullptr && x->rank() == y->rank() && SpreadAxes(x) >= SpreadAxes(y);
    };
    if (node.outputs().size() != 1 || std::ranges::none_of(node.inputs(), leads)) return {};

    if (const Node* source = SoleSource(node.input(0)); TakesActivation(source)) {
      if (const std::optional<Activation> activation = AsActivation(node)) {
        Attributes attributes = source->attributes;
        SetActivation(attributes, *activation);
        return Absorb(b, *source, node, source->inputs(), attributes, "conv_activation");
      }
    }
    for (size_t side = 0; side < 2 && node.is("Add") && SameShape(node.input(0), node.input(1)); ++side) {
      const Node* source = SoleSource(node.input(side));
      if (!TakesResidual(source)) continue;
      Values inputs = source->inputs();
      inputs.resize(kResidualInput);
      inputs.push_back(Last(b, node.input(1 - side)));
      Attributes attributes = source->attributes;
      attributes.Set("residual_first", TakesActivation(source));
      return Absorb(b, *source, node, inputs, attributes, "conv_residual");
    }
    Values inputs = node.inputs();
    for (Value*& input : inputs) {
      if (input != nullptr && SpreadAxes(input) > 0) input = LastBroadcast(b, input, y->rank());
    }
    return Rebuild(b, node, inputs, node.attributes);
  }

  Values ConvertConcat(Builder& b, const Node& node) {
    Values inputs = node.inputs();
    const auto twins = std::ranges::count_if(inputs, [](const Value* input) { return Twin(input) != nullptr; });
    if (2 * twins < std::ssize(inputs)) return {};
    for (Value*& input : inputs) input = Last(b, input);
    return Rebuild(b, node, inputs,
                   {{"axis", MovedAxes({node.attributes.GetInt("axis")}, 1, node.output()->rank())[0]}});
  }

  // Operators that work on any layout, once told where their axes went.
  Values ConvertAxes(Builder& b, const Node& node) const {
    const size_t rank = node.input(0)->rank();
    Values inputs = node.inputs();
    inputs[0] = Twin(inputs[0]);
    Attributes attributes = node.attributes;
    if (node.is("Resize") && has_form_(node)) {
      attributes.Set("axes", MovedAxes(attributes.Has("axes") ? attributes.GetInts("axes") : Shape(), rank, rank));
      return Rebuild(b, node, inputs, attributes);
    }
    if (node.is("Split") || (node.is("Softmax") && attributes.GetInt("axis") == 1)) {
      attributes.Set("axis", MovedAxes({attributes.GetInt("axis")}, 1, rank)[0]);
      return Rebuild(b, node, inputs, attributes);
    }
    const bool reduces = node.op().starts_with("Reduce") && attributes.Has("keepdims");
    if (!reduces && !node.is("Pad") && !node.is("Slice")) return {};
    const size_t index = reduces ? 1 : 3;
    const Shape axes = IntsOf(node.input(index)).value_or(Shape());
    const bool implied = node.is("Pad") && node.input(index) == nullptr;
    if ((axes.empty() && !implied) || !AreAxes(axes, rank)) return {};
    const Shape moved = MovedAxes(axes, rank, rank);
    inputs.resize(std::max(inputs.size(), index + 1));
    inputs[index] = b.Ints(moved);
    if (node.is("Slice") && node.input(1)->dtype() != kInt64) return {};
    if (!reduces || attributes.GetBool("keepdims")) return Rebuild(b, node, inputs, attributes);
    // What is left of a reduction over the channels, or over all pixels, is in the same order either way.
    const bool keeps_channels = std::ranges::count(moved, rank - 1) == 0;
    if (keeps_channels && node.output()->rank() > 2 - std::ranges::count(moved, 0)) return {};
    return Inherit(node, b.MultiOp(node.def(), inputs, 1, attributes));
  }

  // Whether the node is a view that keeps batch and channels, such as the one between an image and a sequence.
  bool RegroupsPixels(const Node& node) const {
    if (!node.def().is(Trait::kView) || !IsImage(node.input(0)) || !IsImage(node.output())) return false;
    const Dims& from = node.input(0)->shape();
    const Dims& to = node.output()->shape();
    return from[0] == to[0] && from[1] == to[1] &&
           std::ranges::all_of(to, [&](const Dim& extent) { return extent.DependsOnlyOn(symbols_); });
  }

  static Value* RegroupPixels(Builder& b, Value* last, const Value* like) {
    Dims shape = like->shape();
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return b.Op("Reshape", {last, b.DimsVector(shape)}, {{"allowzero", 1}});
  }

  // A channel shuffle views the channels as a matrix, transposes that and flattens it. Given the last of the three,
  // returns the first.
  const Node* GroupingOfShuffle(const Node& node) const {
    const Node* swap = node.def().is(Trait::kView) ? TransposeOf(node.input(0)) : nullptr;
    const Node* grouping = swap != nullptr ? swap->input(0)->producer() : nullptr;
    if (grouping == nullptr || !grouping->def().is(Trait::kView) || Twin(grouping->input(0)) == nullptr ||
        !SameShape(grouping->input(0), node.output()) || !IsImage(grouping->output()))
      return nullptr;
    Shape order = swap->attributes.GetInts("perm");
    std::swap(order[1], order[2]);
    const Dims& image = node.output()->shape();
    const Dims& grouped = grouping->output()->shape();
    const bool shuffles =
        std::ranges::is_sorted(order) && grouped[0] == image[0] && grouped[1] * grouped[2] == image[1];
    const auto is_known = [&](const Dim& extent) { return extent.DependsOnlyOn(symbols_); };
    return shuffles && std::ranges::all_of(image, is_known) && std::ranges::all_of(grouped, is_known) ? grouping
                                                                                                      : nullptr;
  }

  static Value* ShuffleChannels(Builder& b, const Node& grouping) {
    Value* last = Twin(grouping.input(0));
    const Dims& grouped = grouping.output()->shape();
    const Dim pixels = Product(Span<const Dim>(last->shape()).first(last->rank() - 1));
    Value* matrices = b.Op("Reshape", {last, b.DimsVector({pixels, grouped[1], grouped[2]})}, {{"allowzero", 1}});
    return RegroupPixels(b, b.Transpose(matrices, {0, 2, 1}), grouping.input(0));
  }

  Value* Last(Builder& b, Value* x) {
    Value*& last = transposed_[x];
    if (last != nullptr && (last->producer() == nullptr || !last->producer()->erased())) return last;
    const Node* source = x->producer();
    if (source != nullptr && RegroupsPixels(*source) && TransposeOf(source->input(0)) != nullptr) {
      return last = RegroupPixels(b, Last(b, source->input(0)), x);
    }
    return last = Permute(b, x, ToChannelsLast(x->rank()));
  }

  Value* LastBroadcast(Builder& b, Value* x, size_t rank) {
    Shape missing(rank - x->rank());
    std::iota(missing.begin(), missing.end(), 0);
    if (x->constant() == nullptr || SpreadAxes(x) > 1) return Last(b, b.Unsqueeze(x, missing));
    Shape shape = x->constant()->shape();
    shape.insert(shape.begin(), missing.size(), 1);
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return b.Constant(x->constant()->Reshaped(shape));
  }

  Values Absorb(Builder& b, const Node& source, const Node& node, const Values& inputs, const Attributes& attributes,
                std::string_view rule) {
    b.set_name(source.name);
    const Values results = Inherit(source, b.MultiOp(source.def(), inputs, 1, attributes));
    if (Node* fused = results[0]->producer()) fused->absorbed.push_back(node.op());
    log_.Applied(rule, node);
    return Restore(b, results);
  }

  static Values Rebuild(Builder& b, const Node& node, const Values& inputs, const Attributes& attributes) {
    return Restore(b,
                   Inherit(node, b.MultiOp(node.def(), inputs, static_cast<int>(node.outputs().size()), attributes)));
  }

  static Values Inherit(const Node& node, Values results) {
    if (Node* heir = results[0]->producer()) heir->absorbed = node.absorbed;
    return results;
  }

  static Values Restore(Builder& b, Values results) {
    for (Value*& result : results) {
      if (result->has_shape()) result = b.Transpose(result, ToChannelsFirst(result->rank()));
    }
    return results;
  }

  Graph& graph_;
  HasForm has_form_;
  RewriteLog& log_;
  Dims symbols_;
  std::map<const Value*, Value*> transposed_;
};

// Where a region ends in an enlarged image, as a segmentation network does, the small one changes layout instead.
Status TransposeBeforeResize(Graph& graph, Node* transpose) {
  const Value* large = Twin(transpose->output());
  const Node* resize = large != nullptr && large->only_user() != nullptr ? large->ProducedBy("Resize") : nullptr;
  if (resize == nullptr || resize->origin != kRule ||
      ProvablyLessOrEqual(Product(large->shape()), Product(resize->input(0)->shape())))
    return OkStatus();
  Builder b(graph, transpose, kRule);
  b.set_name(resize->name);
  Values inputs = resize->inputs();
  inputs[0] = Permute(b, inputs[0], ToChannelsFirst(large->rank()));
  Attributes attributes = resize->attributes;
  Shape axes = attributes.GetInts("axes");
  for (int64_t& axis : axes) axis = ToChannelsLast(large->rank())[axis];
  attributes.Set("axes", axes);
  const Values results = b.MultiOp(resize->def(), inputs, 1, attributes);
  FRIT_TRY(b.status());
  results[0]->fact = transpose->output()->fact;
  Replace(graph, transpose, results);
  return OkStatus();
}

}  // namespace

Status RunChannelsLast(Graph& graph, const Provider* provider, HasForm has_form, RewriteLog& log) {
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return node->provider != nullptr && node->provider != provider; });
  if (std::ranges::none_of(nodes, [](const Node* node) { return IsConvolution(*node); })) return OkStatus();
  Rewriter rewriter(graph, has_form, log);
  for (Node* node : nodes) {
    if (!node->erased()) FRIT_TRY(rewriter.Visit(node));
  }
  // Results that nothing reads got a Transpose too.
  for (Node* node : graph.nodes()) {
    if (node->origin == kRule) graph.EraseIfDead(node);
  }
  for (Node* node : graph.nodes()) {
    if (!node->erased() && node->origin == kRule && node->is("Transpose")) FRIT_TRY(TransposeBeforeResize(graph, node));
  }
  return OkStatus();
}

}  // namespace frit
