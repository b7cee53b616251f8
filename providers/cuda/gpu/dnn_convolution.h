#pragma once

#include <memory>

#include "providers/cuda/gpu/dnn.h"

namespace frit::cuda {

StatusOr<std::shared_ptr<const Product>> PlanDnnConvolution(const Device& device, Dnn& dnn,
                                                            const ConvolutionCall& call);

}  // namespace frit::cuda
