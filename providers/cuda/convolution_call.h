#pragma once

#include "providers/cuda/kernels/arguments.h"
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
  bool max_autotune = false;   // Whether tuning may compile kernels, and change how results are rounded.

  // The epilogue gives activation(features + c + bias). Only a forward call with its channels last and a bias has one.
  bool has_bias = false, has_c = false;
  Operation activation = Operation::kNone;  // Or kRelu, kClamp or kSilu.
  float alpha = 1, beta = 0;                // As in a Function.

  bool operator==(const ConvolutionCall&) const = default;
};

}  // namespace frit::cuda
