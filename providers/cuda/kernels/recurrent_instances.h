#pragma once

#include "providers/cuda/kernels/instances.h"
#include "providers/cuda/kernels/recurrent.h"

// As instances.h, for recurrent_arguments.h.
namespace frit::cuda {

KernelFor<RecurrentArgs> StartSequencesKernel() { return CodeOf<StartSequences>(); }
KernelFor<RecurrentArgs> ResetStateKernel() { return CodeOf<ResetState>(); }
KernelFor<RecurrentArgs> AdvanceStateKernel() { return CodeOf<AdvanceState>(); }

}  // namespace frit::cuda
