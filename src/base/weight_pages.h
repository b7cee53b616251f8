#pragma once

#include "src/base/tensor.h"

namespace frit {

// As Tensor::Allocate, for a weight that every run streams through. Most are smaller than a huge page, so they are laid
// side by side in huge pages that they share. Each gives its own memory back when it is released.
StatusOr<Tensor> AllocateWeight(DataType dtype, Shape shape);

}  // namespace frit
