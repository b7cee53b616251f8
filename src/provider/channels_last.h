#pragma once

#include "src/graph/rewrite_log.h"
#include "src/ops/op_def.h"
#include "src/provider/activation.h"

// Convolutions run on [batch, spatial..., channels], where a pixel is a row of a matrix product.
namespace frit {

// The channels-last form of an operator, or null. "last.Conv" stands for "Conv", and so on: images, but not weights,
// have their channels last, and the attributes are the same. Float convolutions and normalisations add an
// activation, and float convolutions a residual, which comes after the activation unless `residual_first`.
const OpDef* ChannelsLastForm(std::string_view op);
inline constexpr size_t kResidualInput = 3;

// What an elementwise node does to its first input, if a kernel can apply that.
std::optional<Activation> AsActivation(const Node& node);
Activation ActivationOf(const Attributes& attributes);
void SetActivation(Attributes& attributes, const Activation& activation);

bool IsChannelsLast(const Node& node);

// The permutations that move the channels of an image.
Shape ToChannelsLast(size_t rank);
Shape ToChannelsFirst(size_t rank);

// The shape of one of a node's images, whichever form the node has.
struct Image {
  Image(const Node& node, const Shape& shape);

  bool channels_last;
  int64_t batch, channels;
  Shape extents;
};

// Whether the provider has a kernel for the channels-last form of a node.
using HasForm = bool (*)(const Node&);

// Gives the convolutions placed on `provider` that form, and keeps the layout for as long as the operators after them
// allow.
Status RunChannelsLast(Graph& graph, const Provider* provider, HasForm has_form, RewriteLog& log);

}  // namespace frit
