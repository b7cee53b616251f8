#include "providers/cpu/conv/depthwise_bands.h"

namespace frit::cpu {
namespace {

int64_t PackedSize(const FilterView& view) {
  return RoundUp(RoundUp(view.groups, CurrentPixelKernels().lanes) * std::ssize(view.taps), kAlignment / sizeof(float));
}

// As [vector of channels, tap, lane].
void Pack(const FilterView& view, float* packed) {
  const int64_t lanes = CurrentPixelKernels().lanes;
  std::fill_n(packed, PackedSize(view), 0);
  for (int64_t first = 0; first < view.groups; first += lanes) {
    for (int64_t tap = 0; tap < std::ssize(view.taps); ++tap, packed += lanes) {
      for (int64_t lane = 0; lane < std::min(lanes, view.groups - first); ++lane) {
        packed[lane] = view.At(first + lane, 0, 0, tap);
      }
    }
  }
}

ConvStep Prepare(const ConvProblem& problem, PrepareContext& context) {
  return [bands = DepthwiseBands(problem, {}, context), channels = problem.groups](const ConvOperands& operands,
                                                                                   const RunContext& run) {
    bands.Run({operands.image, channels, operands.packed, operands.epilogue, operands.result}, run);
  };
}

}  // namespace

ConvMethod DepthwiseMethod() { return {PackedSize, Pack, Prepare}; }

}  // namespace frit::cpu
