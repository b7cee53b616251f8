#pragma once

#include <memory>
#include <vector>

#include "providers/cuda/gpu/dnn.h"
#include "providers/cuda/gpu/dnn_descriptor.h"
#include "providers/cuda/gpu/tuned_product.h"

namespace frit::cuda {

// Which of cuDNN's engines may run a graph. None may sum in less than fp32, or in an order that varies.
struct EngineFilter {
  // Whether tensor cores may be used, which round float32 factors to TF32.
  bool tensor_cores = false;
  // Whether an engine may compile a kernel for the graph, which takes from 0.3 s to over 1 s.
  bool compiled = false;
  // Whether to go on to the engines that take nearly any graph, slowly.
  bool last_resorts = false;
  size_t workspace_bytes = 0;
};

// A computation in cuDNN's terms: operations, joined by the tensors that they name. cuDNN ranks its engines for the
// whole graph, and an engine with its settings becomes a plan, which runs on any operands of those shapes.
class DnnGraph {
 public:
  // A member of ProductOperands.
  enum Slot : uint8_t { kA = 1, kB, kC, kBias, kD };

  // Strides are in elements. The operand must start at a multiple of kVectorBytes.
  DnnDescriptor Operand(Slot slot, DataType dtype, const Shape& shape, const Shape& strides);
  // A float32 value between two operations, which is never stored.
  DnnDescriptor Intermediate(const Shape& shape, const Shape& strides);
  // A graph may have one.
  DnnDescriptor Scalar(float value);
  void Add(cudnnBackendDescriptorType_t operation, const std::vector<DnnDescriptor::Attribute>& attributes);

  // At least one plan and at most `count`, the likeliest to be fast first; or Unsupported. Nothing is timed. A plan's
  // Enqueue may be Unsupported too, and then adds no work. Its first may load kernels, so that must not be recorded.
  StatusOr<Products> Plan(Dnn& dnn, const EngineFilter& filter, size_t count) const;

 private:
  static constexpr int64_t kScalarId = kD + 1;
  class PlanProduct;

  std::vector<DnnDescriptor> operations_;
  Shape bound_ids_;  // The tensors that need an address.
  int64_t last_id_ = kScalarId;
  float scalar_ = 0;
};

}  // namespace frit::cuda
