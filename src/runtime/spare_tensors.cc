#include "src/runtime/spare_tensors.h"

namespace frit {
namespace {

constexpr size_t kMostTensors = 32;
constexpr size_t kLargestBytes = 16 << 10;

}  // namespace

// So that Recycle cannot throw.
SpareTensors::SpareTensors() { tensors_.reserve(kMostTensors); }

void SpareTensors::Recycle(Datum& datum) {
  const Tensor& tensor = datum.tensor();
  if (tensor.defined() && !tensor.shared() && tensor.device() == nullptr && tensor.dtype() != kString &&
      tensor.bytes() <= kLargestBytes) {
    if (tensors_.size() == kMostTensors) tensors_.clear();  // These are shapes that did not come back.
    tensors_.push_back(tensor);
  }
  datum = Datum();
}

Tensor SpareTensors::Take(DataType dtype, const Shape& shape) {
  for (Tensor& spare : tensors_) {
    if (spare.dtype() != dtype || spare.shape() != shape) continue;
    if (&spare != &tensors_.back()) std::swap(spare, tensors_.back());
    Tensor taken = std::move(tensors_.back());
    tensors_.pop_back();
    return taken;
  }
  return {};
}

}  // namespace frit
