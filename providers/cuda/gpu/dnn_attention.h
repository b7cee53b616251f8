#pragma once

#include <memory>

#include "providers/cuda/gpu/dnn.h"

namespace frit::cuda {

// As Device::OfferAttention. cuDNN is not called until the product is tuned.
std::shared_ptr<const Product> OfferDnnAttention(const Device& device, Dnn& dnn, const AttentionCall& call,
                                                 const std::shared_ptr<const Product>& own);

}  // namespace frit::cuda
