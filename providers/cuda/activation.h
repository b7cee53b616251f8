#pragma once

#include "providers/cuda/kernels/catalog.h"
#include "providers/cuda/layout.h"

namespace frit::cuda {

struct ActivateLaunch {
  KernelFor<ActivateArgs> kernel;
  int64_t items;
};

// In whole vectors, if the rows and the addresses allow.
inline ActivateLaunch PlanActivate(const ActivateArgs& args) {
  const int width = kVectorBytes / FloatBytes(args.type);
  const bool vectors = (args.inner > 1 ? args.inner : args.columns) % width == 0 &&
                       AddressAlignment(args.input, args.bias, args.residual, args.output) == kVectorBytes;
  return {ActivateKernel(args.type, vectors), vectors ? args.count / width : args.count};
}

}  // namespace frit::cuda
