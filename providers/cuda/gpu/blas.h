#pragma once

#include <memory>

#include "providers/cuda/device.h"

struct cublasLtContext;

namespace frit::cuda {

// A cuBLASLt handle. Threads share it; each call brings its own stream and workspace.
using Blas = cublasLtContext*;

std::string BlasVersion();
// That of the current GPU. It is never destroyed, as that can crash a process which is exiting.
StatusOr<Blas> BlasOf(int ordinal);
StatusOr<std::shared_ptr<const Product>> PlanBlasProduct(const Device& device, Blas blas, const ProductCall& call);

}  // namespace frit::cuda
