#pragma once

#include "providers/cuda/kernels/catalog.h"
#include "providers/cuda/kernels/intrinsics.h"

// What the lists of instances share. A program includes each list in one file, which defines EntryOf: the module's, for
// the GPU, or the test harness's, for the host.
namespace frit::cuda {

template <class Kernel>
const void* EntryOf();

template <class Kernel>
KernelFor<typename Kernel::Args> CodeOf() {
  return {{EntryOf<Kernel>(), Kernel::kThreads, Kernel::kSharedBytes, Kernel::kItemsPerBlock,
           sizeof(typename Kernel::Args)}};
}

template <class Choose>
auto ByHalfType(Element type, const Choose& choose) {
  return type == Element::kFloat16 ? choose(Float16{}) : choose(BFloat16{});
}

template <class Choose>
auto ByFloatType(Element type, const Choose& choose) {
  return type == Element::kFloat32 ? choose(float{}) : ByHalfType(type, choose);
}

}  // namespace frit::cuda
