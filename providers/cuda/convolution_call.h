#pragma once

#include "src/base/data_type.h"
#include "src/base/shape.h"

namespace frit::cuda {

// A convolution in cuDNN's terms: dense tensors of two or three spatial axes, padded alike on both sides. Sums are
// fp32. As a Product, it takes the weights as a, its operand as b, and the residual as c.
struct ConvolutionCall {
  DataType dtype = kUndefined;
  Shape image, weights, features;
  Shape pads, strides, dilations;
  int64_t groups = 1;
  bool tf32 = false;           // Whether float32 factors may be rounded to TF32.
  bool transposed = false;     // Goes from the features to the image.
  bool channels_last = false;  // Of all three tensors in memory. Their shapes list the channels second regardless.
  bool has_epilogue = false;   // Gives relu(features + bias + c), where c may be null. Channels last only.

  bool operator==(const ConvolutionCall&) const = default;
};

}  // namespace frit::cuda
