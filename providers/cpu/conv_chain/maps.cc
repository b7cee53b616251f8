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

void Activate(const PixelKernels& kernels, const Activation& activation, const PixelRun& pixels) {
  if (activation.kind == Activation::Kind::kNone) return;
  const int64_t together = pixels.target_stride == pixels.channels ? pixels.pixels : 1;
  for (int64_t i = 0; i < pixels.pixels; i += together) {
    kernels.finish({.activation = activation}, 0, pixels.target + i * pixels.target_stride, together * pixels.channels);
  }
}

void ApplyMaps(const PixelKernels& kernels, Span<const ConvChain::Stage> maps, const RunContext& run,
               const PixelRun& pixels, int64_t first_channel) {
  const PixelRun in_place = PixelRun::InPlace(pixels.target, pixels.target_stride, pixels.pixels, pixels.channels);
  for (const ConvChain::Stage& map : maps) {
    ApplyMap(kernels, map, run, in_place, first_channel);
    Activate(kernels, map.activation, in_place);
  }
}

}  // namespace frit::cpu
