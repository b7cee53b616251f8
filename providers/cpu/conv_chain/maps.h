#pragma once

#include "providers/cpu/conv/pixel_kernels.h"
#include "providers/cpu/conv_chain/chain.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// The stages of a chain that work on each channel alone, between two of its convolutions.
using Maps = std::vector<ConvChain::Stage>;

// Without its activation. The run's first channel has the operands at `index`.
void ApplyMap(const PixelKernels& kernels, const ConvChain::Stage& map, const RunContext& run, const PixelRun& pixels,
              int64_t index);
// Each map and its activation, to the run's target.
void ApplyMaps(const PixelKernels& kernels, Span<const ConvChain::Stage> maps, const RunContext& run,
               const PixelRun& pixels, int64_t first_channel);

}  // namespace frit::cpu
