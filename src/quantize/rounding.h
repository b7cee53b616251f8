#pragma once

#include "src/base/tensor.h"
#include "src/base/thread_pool.h"

// From real weights to levels: weight = (level - zero point) * scale. Each function takes finite float32 weights.
namespace frit::quantize {

struct Rounded {
  Tensor levels, scales, zero_points;
};

struct ChannelRounding {
  int64_t bits;
  bool per_channel;  // Otherwise all the scales are the same.
  bool is_signed;
};

// Bytes in the weight's own shape, symmetric about their zero point. Scales and zero points are vectors along `axis`.
// `least_scales`, unless empty, has a bound for each.
StatusOr<Rounded> RoundChannels(const Tensor& weight, int axis, Span<const float> least_scales,
                                const ChannelRounding& format);

struct BlockRounding {
  int64_t bits, block_size;
  bool symmetric;  // Then there are no zero points, and the middle level is zero.
  DataType scale_dtype;
};

// MatMulNBits' operands, from a matrix with its channels along `axis`. `importance`, unless empty, weighs the squared
// error at each depth.
StatusOr<Rounded> RoundBlocks(const Tensor& weight, int axis, Span<const float> importance, const BlockRounding& format,
                              ThreadPool& pool);

}  // namespace frit::quantize
