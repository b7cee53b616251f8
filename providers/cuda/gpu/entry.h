#pragma once

#include "providers/cuda/kernels/code_of.h"

// Makes a __global__ function of each kernel that a list of instances names.
namespace frit::cuda {

// Zero leaves it to the compiler.
template <class Kernel>
constexpr int kResidentBlocksOf = 0;
template <class Kernel>
  requires(Kernel::kResidentBlocks > 0)
constexpr int kResidentBlocksOf<Kernel> = Kernel::kResidentBlocks;

template <class Kernel>
constexpr bool kWaitsItself = requires { requires Kernel::kWaitsItself; };

// As a grid constant, the arguments can be passed on by reference without a copy in each thread's local memory.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, kResidentBlocksOf<Kernel>)
    Entry(const __grid_constant__ typename Kernel::Args args) {
  if constexpr (!kWaitsItself<Kernel>) WaitForEarlierKernels();
  Kernel::Run(args);
  if constexpr (kWaitsItself<Kernel>) WaitForEarlierKernels();  // Even with nothing to do, it must not finish first.
}

template <class Kernel>
const void* EntryOf() {
  return reinterpret_cast<const void*>(&Entry<Kernel>);
}

}  // namespace frit::cuda
