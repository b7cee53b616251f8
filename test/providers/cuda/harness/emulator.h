#pragma once

#include <functional>

#include "providers/cuda/chain.h"
#include "src/base/status.h"

namespace frit::test {

// What KernelCode::entry points to on the host.
using HostEntry = std::function<void(const void* args)>;

// The entry of each of Frit's kernels, with what the CUDA runtime would know of it.
struct HostKernel : HostEntry {
  int max_threads = 0, args_bytes = 0;
};

// Makes, one after another, the calls that the chain's source spells out.
HostKernel HostKernelOf(const cuda::Chain& chain, bool packs);

// Runs a kernel on the host, block after block, with one fibre for each thread. Fails on what a GPU would not
// forgive: a barrier that some threads miss, a misaligned vector, an access beyond the block's shared memory.
//
// The schedule is as unkind as the rules allow, and the same each time. Blocks run in a shuffled order. A thread runs
// until it must wait and a warp until the block's next barrier, in an order that reverses from block to block. Shared
// memory starts as NaN, and so does the target of an asynchronous copy until it is waited for. A missing barrier thus
// shows as a wrong result.
Status Emulate(const cuda::KernelCode& kernel, int64_t blocks, const void* args);

}  // namespace frit::test
