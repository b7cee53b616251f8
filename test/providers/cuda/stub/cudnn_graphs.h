#pragma once

#include <cudnn_graph.h>

#include <map>
#include <vector>

#include "providers/cuda/convolution_call.h"

// An operation graph of the stub's cuDNN, apart from the descriptors that it was read from.
namespace frit::test::stub {

struct DnnTensor {
  // From the first element to the end of the last.
  size_t bytes() const;
  bool operator==(const DnnTensor&) const = default;

  int64_t id = 0;
  DataType dtype = kUndefined;
  Shape shape, strides;
  int64_t alignment = 0;
  bool is_virtual = false, by_value = false;
};

struct DnnOperation {
  enum Kind : uint8_t { kConvolve, kTransposed, kAdd, kRelu, kSwish, kAttend };

  Kind kind = kConvolve;
  // A convolution's weights and operand; a pointwise operation's x and b; attention's q, k, v and scale.
  std::vector<DnnTensor> inputs;
  DnnTensor output;
  Shape pads, strides, dilations;
  double low = 0, high = 0, swish_beta = 1;
};

using DnnOperations = std::vector<DnnOperation>;

// How an engine's results differ from the exact ones.
struct DnnQuirks {
  bool tf32 = false;
  bool drops_nan = false;  // In Relu.
  double error = 0;        // Relative, in the result.
};

// Whether the shapes and types of each operation fit, and each virtual tensor is written before it is read.
Status CheckGraph(const DnnOperations& operations);
// The tensors that need an address, by their ids.
std::map<int64_t, DnnTensor> BoundTensors(const DnnOperations& operations);
// In float64, with one rounding at the end.
void ComputeGraph(const DnnOperations& operations, const std::map<int64_t, void*>& addresses, DnnQuirks quirks);

}  // namespace frit::test::stub
