#include <algorithm>
#include <cmath>

#include "src/graph/constants.h"
#include "src/ops/builder.h"
#include "src/ops/window.h"
#include "src/passes/passes.h"

// Folds into a convolution the zero padding before it, and the per-channel scaling and shifting after it.
namespace frit::passes {
namespace {

constexpr std::string_view kRule = "fold_conv";
constexpr int64_t kMostPadding = 1 << 20;

// y = scale * x + shift, for each channel.
struct Affine {
  std::vector<double> scale, shift;
};

std::optional<std::vector<double>> PerChannel(const Value* operand, size_t rank, int64_t channels) {
  const Tensor* tensor = operand->constant();
  if (tensor == nullptr || tensor->rank() > rank) return std::nullopt;
  if (tensor->count() == 1) return std::vector<double>(channels, tensor->ToDoubles()[0]);
  if (tensor->count() != channels || tensor->rank() + 1 < rank) return std::nullopt;
  return tensor->shape()[tensor->rank() + 1 - rank] == channels ? std::optional(tensor->ToDoubles()) : std::nullopt;
}

std::optional<Affine> NormalizationAsAffine(const Node& node, int64_t channels) {
  const auto is_constant = [](const Value* input) { return input->constant() != nullptr; };
  if (node.attributes.GetBool("training_mode") ||
      !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_constant))
    return std::nullopt;
  const auto parameter = [&](size_t input) { return node.input(input)->constant()->ToDoubles(); };
  Affine affine = {parameter(1), parameter(2)};
  const std::vector<double> mean = parameter(3);
  const std::vector<double> variance = parameter(4);
  for (int64_t c = 0; c < channels; ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + node.attributes.GetFloat("epsilon"));
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

// What the node does to `x`, if that is affine in each channel.
std::optional<Affine> AsAffine(const Node& node, const Value* x, int64_t channels) {
  if (node.is("BatchNormalization")) return NormalizationAsAffine(node, channels);
  const bool x_is_first = node.input(0) == x;
  if (!node.is("Add") && !node.is("Mul") && !((node.is("Sub") || node.is("Div")) && x_is_first)) return std::nullopt;
  std::optional<std::vector<double>> operand = PerChannel(node.input(x_is_first ? 1 : 0), x->rank(), channels);
  if (!operand) return std::nullopt;
  for (double& value : *operand) value = node.is("Sub") ? -value : node.is("Div") ? 1 / value : value;
  if (node.is("Add") || node.is("Sub")) return Affine{std::vector<double>(channels, 1), *operand};
  return Affine{*operand, std::vector<double>(channels, 0)};
}

// The constant with the entries of each channel mapped; undefined if one of them leaves the range of float32.
// `channel_of` takes the index of a run of `run` entries.
template <class ChannelOf>
StatusOr<Tensor> Mapped(const Tensor& source, int64_t run, const ChannelOf& channel_of, const Affine& affine,
                        bool shifts) {
  FRIT_ASSIGN(Tensor mapped, source.Clone());
  auto* values = mapped.mutable_data<float>();
  bool representable = true;
  for (int64_t index = 0; index < source.count() / run; ++index) {
    const double scale = affine.scale[channel_of(index)];
    const double shift = shifts ? affine.shift[channel_of(index)] : 0;
    for (float& value : Span<float>(values + index * run, run)) {
      value = static_cast<float>(value * scale + shift);
      representable &= std::isfinite(value);
    }
  }
  return representable ? mapped : Tensor();
}

// Replaces `last`, which is the convolution or a node after it, and returns the new convolution.
StatusOr<Node*> Rebuild(Graph& graph, Node& conv, Node* last, const Values& inputs, const Attributes& attributes,
                        std::string_view absorbed) {
  Builder builder(graph, last, kRule);
  builder.set_name(conv.name);
  Value* result = builder.Op(conv.op(), inputs, attributes);
  FRIT_TRY(builder.status());
  result->producer()->absorbed = std::move(conv.absorbed);
  result->producer()->absorbed.push_back(absorbed);
  const Values operands = conv.inputs();
  Replace(graph, last, {result});
  // Each step of a chain would otherwise leave its copy of the weights behind.
  for (Value* operand : operands) {
    if (operand != nullptr && operand->uses().empty()) operand->fact.contents = Tensor();
  }
  return result->producer();
}

// Returns the new convolution, or null if there is nothing to fold. Half types are left alone, as their weights would
// be rounded a second time.
StatusOr<Node*> FoldReader(Graph& graph, Node& conv, RewriteLog& log) {
  const Value* y = conv.output();
  Node* reader = y->only_user();
  const Tensor* weights = conv.input(1)->constant();
  const Value* bias = conv.input(2);
  if (reader == nullptr || !SameShape(y, reader->output()) || weights == nullptr || weights->count() == 0 ||
      y->dtype() != kFloat32 || (bias != nullptr && bias->constant() == nullptr)) {
    return nullptr;
  }
  const int64_t channels = y->shape()[1].value();
  const std::optional<Affine> affine = AsAffine(*reader, y, channels);
  if (!affine) return nullptr;

  const Shape& shape = weights->shape();
  const int64_t rows_per_group = shape[0] / conv.attributes.GetInt("group");
  const bool transposed = conv.is("ConvTranspose");
  const auto channel_of = [&](int64_t index) {
    return transposed ? index / shape[1] / rows_per_group * shape[1] + index % shape[1] : index;
  };
  const bool scales = std::ranges::count(affine->scale, 1.0) != channels;
  FRIT_ASSIGN(const Tensor new_weights,
              scales ? Mapped(*weights, Strides(shape)[transposed ? 1 : 0], channel_of, *affine, false) : *weights);
  const Tensor old_bias = bias != nullptr ? *bias->constant() : Tensor::Vector<float>(std::vector<float>(channels));
  FRIT_ASSIGN(const Tensor new_bias, Mapped(old_bias, 1, std::identity(), *affine, true));
  if (!new_weights.defined() || !new_bias.defined()) {
    log.Refused(kRule, *reader, "the folded weights would not be finite");
    return nullptr;
  }
  log.Applied(kRule, *reader);
  const Values inputs = {conv.input(0), scales ? graph.AddConstant(new_weights) : conv.input(1),
                         graph.AddConstant(new_bias)};
  return Rebuild(graph, conv, reader, inputs, conv.attributes, reader->op());
}

// The beginnings and then the ends of every axis, if the node pads with zeros by constant amounts.
std::optional<Shape> ZeroPadding(const Node& pad, size_t rank) {
  std::optional<Shape> amounts = IntsOf(pad.input(1));
  if (!amounts || pad.attributes.GetString("mode") != "constant" ||
      (pad.input(2) != nullptr && ScalarOf(pad.input(2)) != 0.0))
    return std::nullopt;
  if (pad.input(3) == nullptr) return amounts;
  const std::optional<Shape> axes = IntsOf(pad.input(3));
  if (!axes) return std::nullopt;
  Shape all(2 * rank, 0);
  for (size_t i = 0; i < axes->size(); ++i) {
    const int axis = *NormalizeAxis((*axes)[i], rank);
    all[axis] = (*amounts)[i];
    all[rank + axis] = (*amounts)[axes->size() + i];
  }
  return all;
}

// Returns the convolution that stands afterwards.
StatusOr<Node*> FoldPadding(Graph& graph, Node* conv, RewriteLog& log) {
  const Node* pad = conv->input(0)->ProducedBy("Pad");
  const std::string& auto_pad = conv->attributes.GetString("auto_pad");
  if (pad == nullptr || !conv->is("Conv") || (auto_pad != "NOTSET" && auto_pad != "VALID")) return conv;
  const size_t rank = conv->output()->rank();
  const std::optional<Shape> amounts = ZeroPadding(*pad, rank);
  if (!amounts || amounts->size() != 2 * rank) return conv;
  Shape pads = auto_pad == "VALID" ? Shape(2 * (rank - 2), 0) : IntsOr(conv->attributes, "pads", 2 * (rank - 2), 0);
  auto* next = pads.begin();
  for (size_t i = 0; i < amounts->size(); ++i) {
    const bool spatial = i % rank >= 2;
    if ((*amounts)[i] < 0 || (*amounts)[i] > (spatial ? kMostPadding - *next : 0)) return conv;
    if (spatial) *next++ += (*amounts)[i];
  }
  Attributes attributes = conv->attributes;
  attributes.Set("auto_pad", "NOTSET");
  attributes.Set("pads", pads);
  log.Applied(kRule, *pad);
  return Rebuild(graph, *conv, conv, {pad->input(0), conv->input(1), conv->input(2)}, attributes, pad->op());
}

}  // namespace

Status FoldConv(Graph& graph, const PassContext& context) {
  for (Node* node : graph.nodes()) {
    if (node->erased() || !(node->is("Conv") || node->is("ConvTranspose")) || !node->output()->has_shape()) continue;
    FRIT_ASSIGN(Node * conv, FoldPadding(graph, node, context.log));
    while (conv != nullptr) {
      FRIT_ASSIGN(conv, FoldReader(graph, *conv, context.log));
    }
  }
  return OkStatus();
}

}  // namespace frit::passes
