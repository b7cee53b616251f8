#pragma once

#include <map>

#include "providers/cuda/kernels/quantized_arguments.h"
#include "providers/cuda/operators/families.h"

// What the operators on int8 and uint8 levels share.
namespace frit::cuda {

// Of this type, within the node's attributes `min` and `max` if it has them.
QuantizedResult BoundedResult(DataType dtype, const Attributes& attributes);

// Keeps constant weights with their channels last, where the integer kernels read whole vectors of them.
class IntegerKernel : public Kernel {
 public:
  // If the input is constant. `axis` is that of its channels.
  Status Pack(const Device& device, const Node& node, size_t input, size_t axis);

  bool HasPacked(size_t input) const override { return packed_.contains(input); }
  size_t packed_bytes() const override { return bytes_; }

 protected:
  // The factor that is this input, of shape [..., channels, columns].
  IntegerProductArgs::Factor MatrixFactor(const PrepareContext& context, size_t input) const;
  const uint8_t* Weights(const RunContext& run, size_t input) const;

 private:
  std::map<size_t, Buffer> packed_;
  size_t bytes_ = 0;
};

// Chooses the kernel for an integer product. A step copies `args`, adds the addresses and launches `kernel`.
struct PlannedIntegerProduct {
  // `args` has its strides, its axes and its batch.
  static StatusOr<PlannedIntegerProduct> Of(IntegerProductArgs args, int64_t rows, int64_t columns, int64_t channels);

  IntegerProductArgs args;
  KernelFor<IntegerProductArgs> kernel;
};

// DynamicQuantizeLinear of `count` elements.
class PlannedQuantization {
 public:
  PlannedQuantization(PrepareContext& context, int64_t count);

  // `args` has the addresses of the operand and the results.
  void Run(const RunContext& run, DynamicQuantizeArgs args) const;

 private:
  int64_t count_, parts_;
  size_t bounds_;
};

}  // namespace frit::cuda
