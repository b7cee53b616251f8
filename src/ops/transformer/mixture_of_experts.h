#pragma once

#include <string_view>

#include "src/ops/math/block_quantized.h"

// frit.MixtureOfExperts sends each row of x, [..., hidden], through the top_k of many small networks, and adds up
// their results:
//
//   y = sum over the chosen e of share[e] * (down[e] . activate(up[e] . x + up_bias[e]) + down_bias[e])
//
// The largest `logits`, [..., experts], choose. Of equal ones, the later wins. An expert's share is its entry in
// `shares` if that is given, and in the softmax of the logits otherwise. With `normalize`, the chosen shares are scaled
// to add up to 1. With `sparse_mixer`, each of two choices has instead a softmax of its own, over the logits that are
// left and lie within kSparseMixerMargin of it.
//
// With `gating`, the up projection gives a gate g and a value v for each inner channel, either "interleaved" or in
// "halves", and activate gives activation(min(g, limit)) * (clip(v, -limit, limit) + beta).
//
// A projection's weight is float [experts, columns, depth]. Or it is uint8 [experts, columns, blocks, block bytes],
// and each expert's part is as in frit.BlockQuantizedLinear. Its scales and zero points are then [experts, columns,
// blocks or 1]. Weights, scales and zero points may be of another float type than x.
namespace frit::ops::experts {

enum Input : uint8_t { kRows, kLogits, kShares, kUp, kDown = kUp + 4 };
// A projection's inputs, counted from kUp or kDown.
enum Part : uint8_t { kWeight, kScales, kZeroPoints, kBias };
inline size_t IndexOf(Input projection, Part part) { return static_cast<size_t>(projection) + part; }

// A share of the larger magnitude of the two logits.
inline constexpr float kSparseMixerMargin = 0.02F;

inline std::string_view BitsAttribute(Input projection) { return projection == kUp ? "up_bits" : "down_bits"; }
// Of a projection whose weight is uint8, and of a known shape.
StatusOr<BlockFormat> FormatOf(const Node& node, Input projection);

void DefineMixtureOfExperts(OpRegistry& ops);

}  // namespace frit::ops::experts
