#include "providers/cpu/conv_chain/links.h"

#include <algorithm>
#include <cmath>

#include "src/graph/constants.h"
#include "src/ops/window.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

using Kind = ConvChain::Stage::Kind;

bool IsLastAxis(int64_t axis, size_t rank) { return axis == -1 || axis + 1 == static_cast<int64_t>(rank); }

// Empty unless the value is a constant that varies along the last axis alone.
std::vector<float> PerChannel(const Value* value, int64_t channels) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || tensor->dtype() != kFloat32) return {};
  if (tensor->count() != 1 && (tensor->count() != channels || tensor->shape().back() != channels)) return {};
  const std::vector<double> values = tensor->ToDoubles();
  return values.size() == 1 ? std::vector<float>(channels, values[0])
                            : std::vector<float>(values.begin(), values.end());
}

Link AffineLink(const std::vector<float>& factors, const std::vector<float>& shifts) {
  return {{Kind::kAffine}, {}, {Tensor::Vector<float>(factors), Tensor::Vector<float>(shifts)}};
}

std::vector<Link> NormalizationAsMaps(const Node& node, int64_t channels) {
  std::vector<float> factors = PerChannel(node.input(1), channels), shifts = PerChannel(node.input(2), channels);
  const std::vector<float> means = PerChannel(node.input(3), channels), variances = PerChannel(node.input(4), channels);
  if (factors.empty() || shifts.empty() || means.empty() || variances.empty()) return {};
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = factors[c] / std::sqrt(double{variances[c]} + node.attributes.GetFloat("epsilon"));
    factors[c] = static_cast<float>(factor);
    shifts[c] = static_cast<float>(shifts[c] - means[c] * factor);
    if (!std::isfinite(factors[c]) || !std::isfinite(shifts[c])) return {};
  }
  Link link = AffineLink(factors, shifts);
  link.stage.activation = ActivationOf(node.attributes);
  return {link};
}

// Adds what an elementwise operator does to `x`. `constant` is its other operand, wherever that is defined.
bool AppendStep(const Node& step, const Value* x, const Value* constant, int64_t channels, std::vector<Link>& maps) {
  if (const std::optional<Activation> activation = AsActivation(step)) {
    maps.push_back({{Kind::kActivation, *activation}});
    return step.input(0) == x;
  }
  const std::vector<float> values = PerChannel(constant, channels);
  if (values.empty() || step.inputs().size() != 2) return false;
  // A shift by minus zero changes no number, not even a zero.
  const std::vector<float> no_shifts(channels, -0.0F);
  if (step.is("Mul")) {
    maps.push_back(AffineLink(values, no_shifts));
  } else if (step.is("Add")) {
    const bool follows_product = !maps.empty() && maps.back().stage.kind == Kind::kAffine &&
                                 maps.back().constants[1] == Tensor::Vector<float>(no_shifts);
    if (!follows_product) maps.push_back(AffineLink(std::vector<float>(channels, 1), no_shifts));
    maps.back().constants[1] = Tensor::Vector<float>(values);
  } else if (step.is("PRelu") && step.input(0) == x) {
    maps.push_back({{Kind::kPRelu}, {}, {Tensor::Vector<float>(values)}});
  } else {
    return false;
  }
  return true;
}

const Value* OtherOperand(const Node& node, const Value* x) { return node.input(node.input(0) == x ? 1 : 0); }

// Each step of the body must be the only reader of the one before.
std::vector<Link> BodyAsMaps(const Node& node, const Value* x, int64_t channels) {
  if (std::ranges::count(node.inputs(), x) != 1) return {};
  const Graph& body = *Subgraphs(node)[0];
  const Value* value = body.inputs()[std::ranges::find(node.inputs(), x) - node.inputs().begin()];
  std::vector<Link> maps;
  for (const Node* step : body.nodes()) {
    const Value* other = OtherOperand(*step, value);
    if (const auto input = std::ranges::find(body.inputs(), other); input != body.inputs().end()) {
      other = node.input(input - body.inputs().begin());
    }
    if (value->only_user() != step || !AppendStep(*step, value, other, channels, maps)) return {};
    value = step->output();
  }
  return value == body.outputs()[0] ? maps : std::vector<Link>();
}

// Whether pixel i of an axis that grows by a whole factor is pixel i / factor of the operand.
bool RepeatsPixels(const Attributes& attributes) {
  if (attributes.GetString("mode") != "nearest" || attributes.GetString("keep_aspect_ratio_policy") != "stretch")
    return false;
  const std::string& coordinates = attributes.GetString("coordinate_transformation_mode");
  const std::string& rounding = attributes.GetString("nearest_mode");
  if (coordinates == "asymmetric") return rounding == "floor";
  return (coordinates == "half_pixel" || coordinates == "pytorch_half_pixel") && rounding.starts_with("round");
}

}  // namespace

int64_t ChannelsOf(const Value* value) {
  const bool is_image = value != nullptr && value->dtype() == kFloat32 && value->has_shape() && value->rank() >= 3;
  return is_image && value->shape().back().is_constant() ? value->shape().back().value() : 0;
}

const Tensor* ConstantWeights(const Node* node) {
  if (node == nullptr || !node->is("last.Conv") || ChannelsOf(node->input(0)) == 0 || ChannelsOf(node->output()) == 0)
    return nullptr;
  const Tensor* weights = node->input(1)->constant();
  const bool has_bias = node->input(2) == nullptr || node->input(2)->constant() != nullptr;
  return weights != nullptr && weights->count() > 0 && has_bias ? weights : nullptr;
}

bool IsPointwise(const Node* node) {
  const Tensor* weights = ConstantWeights(node);
  if (weights == nullptr || node->attributes.GetInt("group") != 1 || ElementCount(Spatial(weights->shape())) != 1)
    return false;
  return std::ranges::all_of(ReadWindow(node->attributes, weights->rank() - 2), [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  });
}

bool IsDepthwise(const Node* node) {
  const Tensor* weights = ConstantWeights(node);
  if (weights == nullptr || node->input(kResidualInput) != nullptr) return false;
  const int64_t groups = node->attributes.GetInt("group");
  return groups > 1 && weights->shape()[0] == groups && weights->shape()[1] == 1;
}

Link ConvolutionLink(const Node& node) {
  Link link = {{IsPointwise(&node) ? Kind::kPointwise : Kind::kDepthwise, ActivationOf(node.attributes)},
               {node.input(1)}};
  if (node.input(2) != nullptr) {
    link.operands.push_back(node.input(2));
  } else {
    link.constants.push_back(Tensor::Vector<float>(std::vector<float>(ChannelsOf(node.output()))));
  }
  return link;
}

std::vector<Link> AsMaps(const Node& node, const Value* x) {
  const int64_t channels = ChannelsOf(x);
  if (channels == 0 || node.outputs().size() != 1 || ChannelsOf(node.output()) == 0 || !SameShape(x, node.output()))
    return {};
  if (node.is("last.BatchNormalization")) return NormalizationAsMaps(node, channels);
  if (node.is("frit.Elementwise")) return BodyAsMaps(node, x, channels);
  std::vector<Link> maps;
  return AppendStep(node, x, OtherOperand(node, x), channels, maps) ? maps : std::vector<Link>();
}

std::optional<size_t> GatedInput(const Node& node) {
  for (size_t side = 0; side < 2 && node.is("Mul"); ++side) {
    const Value* image = node.input(side);
    const Value* gate = node.input(1 - side);
    if (ChannelsOf(image) == 0 || ChannelsOf(gate) == 0 || !SameShape(image, node.output())) continue;
    Dims shape = image->shape();
    std::fill(shape.begin() + 1, shape.end() - 1, 1);
    if (gate->shape() == shape) return side;
  }
  return std::nullopt;
}

bool IsGlobalMean(const Node& node) {
  if (!node.is("ReduceMean")) return false;
  const size_t rank = node.input(0)->rank();
  Shape axes = IntsOf(node.input(1)).value_or(Shape());
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank).value_or(0);
  std::ranges::sort(axes);
  return axes.size() + 2 == rank && axes.front() == 1 && axes.back() + 2 == static_cast<int64_t>(rank) &&
         std::ranges::adjacent_find(axes) == axes.end();
}

std::optional<ChannelRange> SlicedChannels(const Value* value) {
  const Node* node = value != nullptr ? value->producer() : nullptr;
  const int64_t count = ChannelsOf(value);
  if (node == nullptr || count == 0 || ChannelsOf(node->input(0)) == 0) return std::nullopt;
  if (node->is("Split") && IsLastAxis(node->attributes.GetInt("axis"), value->rank())) {
    int64_t first = 0;
    for (const Value* part : node->outputs()) {
      if (part == value) return ChannelRange{first, count};
      if (ChannelsOf(part) == 0) return std::nullopt;
      first += ChannelsOf(part);
    }
  }
  if (!node->is("Slice")) return std::nullopt;
  const std::optional<Shape> starts = IntsOf(node->input(1)), axes = IntsOf(node->input(3));
  if (!starts || !axes || axes->size() != 1 || !IsLastAxis(axes->front(), value->rank())) return std::nullopt;
  if (node->input(4) != nullptr && IntsOf(node->input(4)) != Shape{1}) return std::nullopt;
  const int64_t start = starts->front();
  return ChannelRange{start < 0 ? std::max<int64_t>(start + ChannelsOf(node->input(0)), 0) : start, count};
}

bool JoinsChannels(const Node& node) {
  const Value* joined = node.output();
  return node.is("Concat") && ChannelsOf(joined) > 0 && IsLastAxis(node.attributes.GetInt("axis"), joined->rank()) &&
         std::ranges::all_of(node.inputs(),
                             [&](const Value* x) { return ChannelsOf(x) > 0 && x->rank() == joined->rank(); });
}

std::optional<ConvChain::Source> AsUpsampling(const Node& node) {
  constexpr int64_t kMostRepeats = 64;
  const Value* x = node.input(0);
  if (!node.is("Resize") || ChannelsOf(x) == 0 || ChannelsOf(node.output()) == 0 || x->rank() != 4 ||
      !RepeatsPixels(node.attributes))
    return std::nullopt;
  Shape factors(4, 1);
  for (size_t axis = 0; axis < 4; ++axis) {
    while (x->shape()[axis] * factors[axis] != node.output()->shape()[axis]) {
      if (axis == 0 || axis == 3 || ++factors[axis] > kMostRepeats) return std::nullopt;
    }
  }
  // A scale with a fraction may give the same extent, from other pixels.
  if (const Value* scales = node.input(2); scales != nullptr) {
    if (scales->constant() == nullptr) return std::nullopt;
    const std::vector<double> values = scales->constant()->ToDoubles();
    if (!std::ranges::all_of(values, [](double scale) { return scale == std::floor(scale); })) return std::nullopt;
  }
  return ConvChain::Source{{0, ChannelsOf(x)}, factors[1], factors[2]};
}

}  // namespace frit::cpu
