#pragma once

#include "src/base/data_type.h"
#include "src/base/shape.h"

namespace frit::cuda {

// Attention in cuDNN's terms: softmax(scale * q . k') . v on a half type, where every query sees every key. As a
// Product, it takes q as a, k as b and v as c.
struct AttentionCall {
  // [batch, heads, length, size]. Strides are in elements and positive; the last is 1, and the others are whole
  // vectors.
  struct Operand {
    Shape shape, strides;

    // From the first element to past the last.
    int64_t span() const {
      int64_t last = 0;
      for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
      return last + 1;
    }
    bool operator==(const Operand&) const = default;
  };

  DataType dtype = kUndefined;
  Operand q, k, v, output;  // Neighbouring heads of q may share one of k and v.
  float scale = 1;

  bool operator==(const AttentionCall&) const = default;
};

}  // namespace frit::cuda
