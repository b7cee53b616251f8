#pragma once

#include <memory>

#include "providers/cuda/device.h"

// What a library refuses to compute runs here instead: slowly, but for any shape, type and alignment.
namespace frit::cuda {

Status MultiplyPlainly(Queue& queue, const ProductCall& call, const ProductOperands& operands);
Status ConvolvePlainly(Queue& queue, const ConvolutionCall& call, const ProductOperands& operands);
// Applies the call's epilogue, if it has one, to the sums in d.
Status FinishConvolution(Queue& queue, const ConvolutionCall& call, const ProductOperands& operands);

std::shared_ptr<const Product> PlanPlainly(const ProductCall& call);
std::shared_ptr<const Product> PlanPlainly(const ConvolutionCall& call);

}  // namespace frit::cuda
