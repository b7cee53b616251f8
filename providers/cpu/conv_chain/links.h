#pragma once

#include <optional>

#include "providers/cpu/conv_chain/chain.h"

// Reads the nodes of a channels-last graph as the parts of a chain.
namespace frit::cpu {

// A stage with its inputs. Those that the graph does not have yet are tensors.
struct Link {
  ConvChain::Stage stage;
  Values operands;
  std::vector<Tensor> constants;  // They follow the operands.
};

// Zero unless the value is a float32 image whose channels are a known number.
int64_t ChannelsOf(const Value* value);

// Null unless the node is a last.Conv that has only constants beside its image and its residual.
const Tensor* ConstantWeights(const Node* node);
// The kinds of last.Conv that a chain can hold. Their weights are constants.
bool IsPointwise(const Node* node);
bool IsDepthwise(const Node* node);
Link ConvolutionLink(const Node& node);

// If the node works on each channel of `x` alone, with constants: the maps that it stands for. Otherwise none.
std::vector<Link> AsMaps(const Node& node, const Value* x);

// If the node multiplies an image by a factor for each of its batch and channels: which input is the image.
std::optional<size_t> GatedInput(const Node& node);

// Whether the node takes the mean of each channel of each image.
bool IsGlobalMean(const Node& node);

// If a Split or a Slice made the value: the channels of its operand that it holds.
std::optional<ChannelRange> SlicedChannels(const Value* value);

// Whether the node is a Concat along the channels.
bool JoinsChannels(const Node& node);

// If the node is a Resize that only repeats pixels: the source that it makes of its operand.
std::optional<ConvChain::Source> AsUpsampling(const Node& node);

}  // namespace frit::cpu
