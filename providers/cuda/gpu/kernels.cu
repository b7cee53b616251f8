#include "providers/cuda/kernels/instances.h"
#include "providers/cuda/kernels/quantized_instances.h"
#include "providers/cuda/kernels/recurrent_instances.h"

namespace frit::cuda {

// Zero leaves it to the compiler.
template <class Kernel>
constexpr int kResidentBlocksOf = 0;
template <class Kernel>
  requires(Kernel::kResidentBlocks > 0)
constexpr int kResidentBlocksOf<Kernel> = Kernel::kResidentBlocks;

// As a grid constant, the arguments can be passed on by reference without a copy in each thread's local memory.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, kResidentBlocksOf<Kernel>)
    Entry(const __grid_constant__ typename Kernel::Args args) {
  WaitForEarlierKernels();
  Kernel::Run(args);
}

template <class Kernel>
const void* EntryOf() {
  return reinterpret_cast<const void*>(&Entry<Kernel>);
}

}  // namespace frit::cuda
