#include "providers/cpu/conv_chain/maps.h"

namespace frit::cpu {

void ApplyMap(const PixelKernels& kernels, const ConvChain::Stage& map, const RunContext& run, const PixelRun& pixels,
              int64_t index) {
  using enum ConvChain::Stage::Kind;
  const auto operand = [&](size_t i) { return run.input<float>(map.operand + i) + index; };
  if (map.kind == kGate) {
    kernels.scale(pixels, operand(0), nullptr);
  } else if (map.kind == kAffine) {
    kernels.scale(pixels, operand(0), operand(1));
  } else if (map.kind == kPRelu) {
    kernels.prelu(pixels, operand(0));
  } else if (pixels.source != pixels.target) {
    kernels.copy(pixels);
  }
}

void ApplyMaps(const PixelKernels& kernels, Span<const ConvChain::Stage> maps, const RunContext& run,
               const PixelRun& pixels, int64_t first_channel) {
  for (const ConvChain::Stage& map : maps) {
    ApplyMap(kernels, map, run, pixels.InPlace(), first_channel);
    kernels.activate(pixels.InPlace(), map.activation);
  }
}

}  // namespace frit::cpu
