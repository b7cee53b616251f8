#pragma once

#include "src/ops/builder.h"

// frit.CausalConv: a depthwise convolution along the tokens, with channels last. `x` is [batch, length, channels], and
// `past` is [batch, kept, channels]: the tokens before it, at least as many as the taps reach back. `weight` is
// [channels, 1, taps], whose last tap meets the token itself. The results are like `x` and like `past`.
namespace frit::ops {

enum CausalConvInput : uint8_t { kConvTokens, kConvWeight, kConvBias, kConvPast };

// One frit.CausalConv with the weight, bias and activation of a CausalConvWithState node. A null `past` stands for
// `kept` tokens of zeros, or, if that is 0, for as many as the taps reach.
StatusOr<Values> ConvolveCausally(Builder& b, const Node& node, Value* x, Value* past, int64_t dilation = 1,
                                  int64_t kept = 0);

// [batch, channels, length] as [batch, length, channels], or back. `x` may be null.
Value* SwapTokensAndChannels(Builder& b, Value* x);

}  // namespace frit::ops
