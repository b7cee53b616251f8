#include "providers/cuda/operators/families.h"

#include "src/ops/tensor/strided_view.h"

namespace frit::cuda {

Function FunctionOf(const Activation& activation) {
  using enum Operation;
  // In the order of Activation::Kind.
  constexpr Operation kOperations[] = {kNone,    kRelu,  kGelu,      kGeluTanh,    kSilu,     kTanh,
                                       kSigmoid, kClamp, kLeakyRelu, kHardSigmoid, kHardSwish};
  static_assert(std::size(kOperations) == static_cast<size_t>(Activation::Kind::kHardSwish) + 1);
  return {kOperations[static_cast<size_t>(activation.kind)], activation.alpha, activation.beta};
}

StatusOr<Buffer> Upload(const Device& device, const void* data, size_t bytes) {
  FRIT_ASSIGN(const std::unique_ptr<Queue> queue, device.CreateQueue());
  FRIT_ASSIGN(Buffer buffer, device.Allocate(bytes));
  if (bytes > 0) FRIT_TRY(queue->Copy(data, buffer.get(), bytes));
  FRIT_TRY(queue->Wait());
  return buffer;
}

StatusOr<Buffer> UploadTransposed(const Device& device, const Tensor& tensor, const Shape& permutation) {
  FRIT_ASSIGN(const Buffer original, Upload(device, tensor.data(), tensor.bytes()));
  FRIT_ASSIGN(const std::unique_ptr<Queue> queue, device.CreateQueue());
  FRIT_ASSIGN(Buffer buffer, device.Allocate(tensor.bytes()));
  const StridedView view = TransposeView(tensor.shape(), permutation);
  const CopyArgs args{original.get(), buffer.get(), MakeWalk<2>(view.shape, {view.strides, Strides(view.shape)})};
  if (args.walk.count > 0) {
    FRIT_TRY(queue->Launch(CopyKernel(static_cast<int>(ElementSize(tensor.dtype()))), args.walk.count, &args));
  }
  FRIT_TRY(queue->Wait());
  return buffer;
}

}  // namespace frit::cuda
