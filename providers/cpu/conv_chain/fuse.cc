#include "providers/cpu/conv_chain/fuse.h"

#include <algorithm>

#include "providers/cpu/conv/shallow_tile.h"
#include "providers/cpu/conv_chain/links.h"
#include "providers/cpu/conv_chain/skip_concat.h"
#include "src/ops/builder.h"
#include "src/ops/window.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

constexpr std::string_view kRule = "conv_chain";
// These keep the search near its node.
constexpr size_t kMostLayers = 4, kMostMaps = 4, kMostBypassed = 64;

using Kind = ConvChain::Stage::Kind;

// Nodes that follow one another, as stages.
struct Run {
  void Add(Node* node, const std::vector<Link>& more) {
    nodes.push_back(node);
    links.insert(links.end(), more.begin(), more.end());
  }
  void Add(const Run& other) {
    nodes.insert(nodes.end(), other.nodes.begin(), other.nodes.end());
    links.insert(links.end(), other.links.begin(), other.links.end());
  }
  Value* result() const { return nodes.back()->output(); }

  std::vector<Node*> nodes;
  std::vector<Link> links;
};

// The pointwise convolutions that end a chain.
struct Layers : Run {
  Node* first = nullptr;
  Node* last = nullptr;
};

// What a chain does before its first convolution.
struct Front {
  bool is_plain() const {
    return sources.size() == 1 && maps.links.empty() && sources[0].height_scale * sources[0].width_scale == 1;
  }

  Values images;
  std::vector<ConvChain::Source> sources;
  Run maps;
  std::vector<Node*> bypassed;  // What the sources were made by.
};

// A chain of one is faster than the general kernel where sums are short, so that the activation is much of the work,
// and for a lone pixel.
bool GainsAlone(const Node& node) {
  const Value* x = node.input(0);
  const bool is_lone = frit::Product(Span<const Dim>(x->shape()).subspan(1, x->rank() - 2)) == 1;
  return IsPointwise(&node) && (ChannelsOf(x) <= kShallowDepth || is_lone) && ChannelsOf(node.output()) % 4 == 0 &&
         ActivationOf(node.attributes).kind != Activation::Kind::kNone;
}

// Tasks each expand the pixels that their windows share. So would the slices of a volume, once for every tap.
bool HasCompactWindow(const Node& depthwise) {
  constexpr int64_t kLongestReach = 17;
  const Span<const int64_t> kernel = Spatial(ConstantWeights(&depthwise)->shape());
  Window window = ReadWindow(depthwise.attributes, kernel.size());
  for (size_t axis = 0; axis < kernel.size(); ++axis) window[axis].kernel = kernel[axis];
  return kernel.size() <= 2 && std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.reach() <= kLongestReach && axis.stride <= 2;
         });
}

class Fuser {
 public:
  Fuser(Graph& graph, const Provider* provider, RewriteLog& log) : graph_(graph), provider_(provider), log_(log) {}

  // Nodes come in order, so a chain is found from its first convolution.
  Status Visit(Node* node) {
    if (!IsOurs(node)) return OkStatus();
    if (IsDepthwise(node)) return FuseRoundDepthwise({}, node);
    if (!IsPointwise(node)) {
      const bool reads_ours = node->is("last.Conv") && IsOurs(node->input(0)->producer());
      return reads_ours ? SkipConcat(graph_, node, log_) : OkStatus();
    }
    const Layers layers = LayersFrom(node);
    const Front front = FrontOf(layers);
    if (const Run expansion = WithMaps(node); front.is_plain() && FeedsDepthwise(expansion)) {
      return FuseRoundDepthwise(expansion, expansion.result()->only_user());
    }
    return Build(front, {}, nullptr, layers);
  }

 private:
  bool IsOurs(const Node* node) const {
    return node != nullptr && !node->is_return() && (node->provider == nullptr || node->provider == provider_);
  }

  // A convolution and the maps after it.
  Run WithMaps(Node* convolution) const {
    Run run;
    run.Add(convolution, {ConvolutionLink(*convolution)});
    while (run.nodes.size() <= kMostMaps && IsOurs(run.result()->only_user())) {
      Node* reader = run.result()->only_user();
      const std::vector<Link> maps = AsMaps(*reader, run.result());
      if (maps.empty()) break;
      run.Add(reader, maps);
    }
    return run;
  }

  bool FeedsDepthwise(const Run& pointwise) const {
    const Node* reader = pointwise.result()->only_user();
    return IsOurs(reader) && IsDepthwise(reader) && HasCompactWindow(*reader) &&
           pointwise.nodes[0]->input(kResidualInput) == nullptr;
  }

  Layers LayersFrom(Node* first) const {
    Layers layers;
    layers.first = layers.last = first;
    layers.Add(WithMaps(first));
    for (size_t count = 1; count < kMostLayers && layers.last->input(kResidualInput) == nullptr; ++count) {
      Node* next = layers.result()->only_user();
      if (!IsOurs(next) || !IsPointwise(next) || next->input(0) != layers.result()) break;
      const Run run = WithMaps(next);
      // The wider image is the one to keep out of memory.
      if (FeedsDepthwise(run) && ChannelsOf(next->output()) > ChannelsOf(next->input(0))) break;
      layers.Add(run);
      layers.last = next;
    }
    return layers;
  }

  // Whether nothing but the layers reads their operand.
  static bool OwnOperand(const Layers& layers) {
    return std::ranges::all_of(layers.first->input(0)->uses(), [&](const Use& use) {
      return use.index == 0 ? use.node == layers.first : use.node == layers.last;
    });
  }

  // Adds a part of the value to the sources, from wherever it lies before it is copied.
  void AddSources(Value* value, ConvChain::Source source, Front& front) const {
    Node* node = value->producer();
    const auto [first, count] = source.channels;
    if (IsOurs(node) && front.bypassed.size() < kMostBypassed) {
      if (const std::optional<ChannelRange> slice = SlicedChannels(value)) {
        front.bypassed.push_back(node);
        source.channels.first += slice->first;
        return AddSources(node->input(0), source, front);
      }
      if (const std::optional<ConvChain::Source> upsampled = AsUpsampling(*node)) {
        front.bypassed.push_back(node);
        source.height_scale *= upsampled->height_scale;
        source.width_scale *= upsampled->width_scale;
        return AddSources(node->input(0), source, front);
      }
      if (JoinsChannels(*node)) {
        front.bypassed.push_back(node);
        for (int64_t i = 0, start = 0; i < std::ssize(node->inputs()); start += ChannelsOf(node->input(i++))) {
          const int64_t begin = std::max(first, start);
          source.channels = {begin - start, std::min(first + count, start + ChannelsOf(node->input(i))) - begin};
          if (source.channels.count > 0) AddSources(node->input(i), source, front);
        }
        return;
      }
    }
    front.images.push_back(value);
    front.sources.push_back(source);
  }

  static Front PlainFront(Value* image) { return {{image}, {{{0, ChannelsOf(image)}}}}; }

  // A slice is read where it lies, which costs nothing.
  Front SlicedFront(Value* image) const {
    Front front;
    AddSources(image, {{0, ChannelsOf(image)}}, front);
    const bool only_slices =
        std::ranges::all_of(front.bypassed, [](const Node* node) { return node->is("Split") || node->is("Slice"); });
    return only_slices ? front : PlainFront(image);
  }

  Front FrontOf(const Layers& layers) const {
    Front front;
    Value* value = layers.first->input(0);
    for (bool is_owned = OwnOperand(layers); is_owned && front.maps.nodes.size() < kMostMaps;
         is_owned = value->only_user() != nullptr) {
      Node* node = value->producer();
      if (!IsOurs(node) || node->inputs().empty()) break;
      const std::optional<size_t> gated = GatedInput(*node);
      const auto varying = std::ranges::find_if(
          node->inputs(), [](const Value* input) { return input != nullptr && input->constant() == nullptr; });
      if (varying == node->inputs().end()) break;
      Value* operand = gated ? node->input(*gated) : *varying;
      Run earlier;
      earlier.Add(node, gated ? std::vector<Link>{{{Kind::kGate}, {node->input(1 - *gated)}}} : AsMaps(*node, operand));
      if (earlier.links.empty()) break;
      earlier.Add(front.maps);
      front.maps = earlier;
      value = operand;
      if (gated) break;
    }
    // Gathering gains nothing if another reader needs the value made anyway.
    const bool all_gather = std::ranges::all_of(
        value->uses(), [&](const Use& use) { return IsOurs(use.node) && IsPointwise(use.node) && use.index == 0; });
    if (front.maps.nodes.empty() && !all_gather && !OwnOperand(layers)) return SlicedFront(value);
    AddSources(value, {{0, ChannelsOf(value)}}, front);
    return front;
  }

  Status FuseRoundDepthwise(Run head, Node* depthwise) {
    const Front front = SlicedFront((head.nodes.empty() ? depthwise : head.nodes[0])->input(0));
    head.Add(WithMaps(depthwise));
    for (const Use& use : head.result()->uses()) {
      if (!IsOurs(use.node) || !IsPointwise(use.node) || use.index != 0) continue;
      if (const Layers layers = LayersFrom(use.node); OwnOperand(layers)) return Build(front, head, depthwise, layers);
    }
    return Build(front, head, depthwise, {});
  }

  // The parts that a result is cut into, if it is read in no other way.
  Values PartsOf(const Value* result) const {
    Values parts;
    int64_t channels = 0;
    for (const Use& use : result->uses()) {
      if (!IsOurs(use.node) || use.index != 0) return {};
      for (Value* part : use.node->outputs()) {
        if (!SlicedChannels(part)) return {};
        channels += ChannelsOf(part);
        parts.push_back(part);
      }
    }
    return channels <= ChannelsOf(result) ? parts : Values();
  }

  // Fills in the stages and their operands. An activation joins the stage before it where it can.
  static void AddStages(const Run& run, Builder& builder, ConvChain& chain, Values& inputs) {
    for (const Link& link : run.links) {
      const bool adds_after = chain.residual != ConvChain::Residual::kNone && !chain.residual_first;
      if (link.stage.kind == Kind::kActivation && !chain.stages.empty() &&
          chain.stages.back().activation.kind == Activation::Kind::kNone && !adds_after) {
        chain.stages.back().activation = link.stage.activation;
        continue;
      }
      chain.stages.push_back(link.stage);
      inputs.insert(inputs.end(), link.operands.begin(), link.operands.end());
      for (const Tensor& constant : link.constants) inputs.push_back(builder.Constant(constant));
    }
  }

  Status Build(const Front& front, const Run& head, const Node* depthwise, const Layers& layers) {
    Run run = front.maps;
    run.Add(head);
    run.Add(layers);
    ConvChain chain = {.sources = front.sources};
    Value* residual = layers.last != nullptr ? layers.last->input(kResidualInput) : nullptr;
    if (residual != nullptr) {
      const bool is_shortcut = residual == layers.first->input(0);
      chain.residual = is_shortcut ? ConvChain::Residual::kShortcut : ConvChain::Residual::kOperand;
      chain.residual_first = layers.last->attributes.GetBool("residual_first");
    }

    Values replaced = layers.last != nullptr && residual == nullptr ? PartsOf(run.result()) : Values();
    for (const Value* part : replaced) chain.results.push_back(*SlicedChannels(part));
    std::vector<Node*> absorbed = front.bypassed;
    if (replaced.empty()) {
      replaced = {run.result()};
      chain.results = {{0, ChannelsOf(run.result())}};
    } else {
      absorbed.push_back(replaced[0]->producer());
    }
    for (const Use& use : run.result()->uses()) {
      if (layers.last != nullptr || chain.pools || !IsOurs(use.node) || !IsGlobalMean(*use.node)) continue;
      chain.pools = true;
      replaced.push_back(use.node->output());
      absorbed.push_back(use.node);
    }
    if (run.nodes.size() == 1 && absorbed.empty() && !GainsAlone(*run.nodes[0])) return OkStatus();

    Builder builder(graph_, run.nodes.back(), kRule);
    builder.set_name((depthwise != nullptr ? depthwise : layers.first)->name);
    Values inputs = front.images;
    AddStages(run, builder, chain, inputs);
    if (chain.residual == ConvChain::Residual::kOperand) inputs.push_back(residual);
    Attributes attributes = chain.ToAttributes();
    for (const char* name : {"auto_pad", "dilations", "pads", "strides"}) {
      if (depthwise != nullptr && depthwise->attributes.Has(name))
        attributes.Set(name, *depthwise->attributes.Find(name));
    }
    Values results = builder.MultiOp(ConvChainOp(), inputs, static_cast<int>(replaced.size()), attributes);
    Node* fused = results[0]->producer();
    if (chain.pools && !absorbed.back()->attributes.GetBool("keepdims")) {
      results[1] = builder.Reshape(results[1], {0, chain.results[0].count});
    }
    FRIT_TRY(builder.status());

    absorbed.insert(absorbed.end(), run.nodes.begin(), run.nodes.end());
    for (const Node* node : absorbed) {
      if (!node->is("frit.Elementwise")) fused->absorbed.push_back(node->def().short_name());
      fused->absorbed.insert(fused->absorbed.end(), node->absorbed.begin(), node->absorbed.end());
    }
    log_.Applied(kRule, *fused);
    for (size_t i = 0; i < replaced.size(); ++i) {
      results[i]->name = replaced[i]->name;
      // Later nodes were built on what was known of the old value.
      results[i]->fact = replaced[i]->fact;
      graph_.ReplaceUses(replaced[i], results[i]);
    }
    for (const Value* value : replaced) graph_.EraseIfDead(value->producer());
    return OkStatus();
  }

  Graph& graph_;
  const Provider* provider_;
  RewriteLog& log_;
};

}  // namespace

Status FuseConvChains(Graph& graph, const Provider* provider, RewriteLog& log) {
  Fuser fuser(graph, provider, log);
  for (Node* node : graph.nodes()) {
    if (!node->erased()) FRIT_TRY(fuser.Visit(node));
  }
  return OkStatus();
}

}  // namespace frit::cpu
