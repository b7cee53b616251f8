#pragma once

#include <vector>

#include "src/ops/op_def.h"
#include "src/provider/activation.h"

// last.ConvChain: pointwise and depthwise convolutions on channels-last images, and the cheap operators round them, as
// one node whose inner images stay in the cache. It has one of two forms, where a "map" works on each channel alone:
//
//   [pointwise, maps] depthwise, maps [pointwise, maps]...    an inverted residual, or a part of one
//   sources, [gate] maps, pointwise, maps [pointwise, maps]...
//
// The second takes the place of a Concat, a Split, an upsampling or the product of a squeeze-and-excitation.
// fuse.cc finds chains. The first form runs in conv/depthwise_bands.h, and the last convolutions of either in tail.h.
namespace frit::cpu {

struct ChannelRange {
  int64_t first, count;
};

struct ConvChain {
  // The chain reads its sources as if they were joined along the channels.
  struct Source {
    ChannelRange channels;
    int64_t height_scale = 1, width_scale = 1;  // How often each pixel is repeated.
  };

  struct Stage {
    enum class Kind : uint8_t {
      kPointwise,   // Weights and a bias, as Conv has them.
      kDepthwise,   // The same. The node has the attributes of its window.
      kGate,        // A factor for each image and channel.
      kAffine,      // A factor and a shift for each channel.
      kPRelu,       // A slope for each channel.
      kActivation,  // No more than its activation.
    };

    bool is_map() const { return kind != Kind::kPointwise && kind != Kind::kDepthwise; }
    size_t operands() const;

    Kind kind;
    Activation activation;  // Follows the stage.
    size_t operand = 0;     // The first of its inputs, which come after the sources. Set by FromAttributes.
  };

  // What the last pointwise convolution adds.
  enum class Residual : uint8_t {
    kNone,
    kOperand,   // The node's last input.
    kShortcut,  // What the first pointwise convolution reads, not counting one before a depthwise convolution.
  };

  static ConvChain FromAttributes(const Attributes& attributes);
  Attributes ToAttributes() const;
  // Those of its convolutions, given the shapes of its inputs and of its first result.
  double Multiplications(Span<const Shape> inputs, const Shape& result) const;

  std::vector<Source> sources;
  std::vector<Stage> stages;
  Residual residual = Residual::kNone;
  bool residual_first = false;
  // An output for each. A chain that ends in its depthwise convolution has one, and may have the channels' means too.
  std::vector<ChannelRange> results;
  bool pools = false;
};

const OpDef& ConvChainOp();

}  // namespace frit::cpu
