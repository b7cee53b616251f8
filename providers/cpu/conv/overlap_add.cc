#include "providers/cpu/conv/overlap_add.h"

#include <algorithm>

#include "providers/cpu/conv/interval.h"
#include "providers/cpu/conv/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/overlap_add.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// The pixel that a tap carries to a result, or -1.
int64_t SourceOf(const WindowAxis& axis, int64_t result, int64_t tap) {
  const int64_t start = result + axis.pad_begin - tap * axis.dilation;
  return start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.input ? start / axis.stride : -1;
}

// Adds one row of taps of a row of frames to some pixels of a row of results.
void AddFrames(const float* frames, int64_t frame_size, const WindowAxis& width, int64_t filters, const Part& pixels,
               float* row) {
  const int64_t first = pixels.first;
  const int64_t end = first + pixels.size;
  const Interval meeting =
      Inside(width.kernel - 1 - width.pad_begin - first, width.stride, width.input, pixels.size + width.kernel - 1);
  for (int64_t x = meeting.first; x < meeting.end; ++x) {
    const int64_t start = width.start(x);
    const float* taps = frames + x * frame_size + std::max<int64_t>(first - start, 0) * filters;
    float* sums = row + std::max(start, first) * filters;
    const int64_t count = (std::min(start + width.kernel, end) - std::max(start, first)) * filters;
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes)
      hn::StoreU(hn::Add(hn::LoadU(kFloats, sums + i), hn::LoadU(kFloats, taps + i)), kFloats, sums + i);
    for (; i < count; ++i) sums[i] += taps[i];
  }
}

// Some pixels of one row of results.
void ComputeResults(const ConvProblem& problem, const float* frames, const ConvOperands& operands, int64_t line,
                    const Part& pixels) {
  const auto& [depth, height, width] = problem.window;
  const int64_t filters = problem.filters;
  const int64_t frame_size = depth.kernel * height.kernel * width.kernel * filters;
  const int64_t offset = (line * width.output + pixels.first) * filters;
  float* sums = operands.result + offset;
  for (int64_t f = 0; f < filters; ++f) {
    const float bias = operands.epilogue.bias != nullptr ? operands.epilogue.bias[f] : 0;
    for (int64_t i = 0; i < pixels.size; ++i) sums[i * filters + f] = bias;
  }
  const int64_t item = line / height.output / depth.output;
  for (int64_t d = 0; d < depth.kernel; ++d) {
    const int64_t z = SourceOf(depth, line / height.output % depth.output, d);
    for (int64_t h = 0; h < height.kernel && z >= 0; ++h) {
      const int64_t y = SourceOf(height, line % height.output, h);
      if (y < 0) continue;
      const float* row = frames + ((item * depth.input + z) * height.input + y) * width.input * frame_size;
      AddFrames(row + (d * height.kernel + h) * width.kernel * filters, frame_size, width, filters, pixels,
                sums - pixels.first * filters);
    }
  }
  FinishRow(operands.epilogue, offset, sums, pixels.size * filters);
}

ConvStep PrepareOverlapAdd(const ConvProblem& problem, PrepareContext& context) {
  constexpr int64_t kPieceFloats = 2048;
  const auto& [depth, height, width] = problem.window;
  const ConvProblem pointwise = {.batch = problem.batch * depth.input * height.input * width.input,
                                 .groups = 1,
                                 .filters = depth.kernel * height.kernel * width.kernel * problem.filters,
                                 .channels = problem.channels};
  const int64_t pieces = CeilDiv(width.output * problem.filters, kPieceFloats);
  const int64_t tasks = problem.batch * depth.output * height.output * pieces;
  const int64_t cost = 8 * CeilDiv(pointwise.batch * pointwise.filters + context.output(0).count(), tasks);
  const size_t scratch = context.ReserveScratch(pointwise.batch * pointwise.filters * sizeof(float));
  return [=, multiply = ImplicitProductMethod().prepare(pointwise, context)](const ConvOperands& operands,
                                                                             const RunContext& run) {
    auto* frames = run.scratch<float>(scratch);
    multiply({.image = operands.image, .packed = operands.packed, .result = frames}, run);
    run.pool().ForRanges(tasks, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t task = begin; task < end; ++task)
        ComputeResults(problem, frames, operands, task / pieces, Part(problem.window[2].output, pieces, task % pieces));
    });
  };
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(PrepareOverlapAdd);

ConvStep OverlapAddStep(const ConvProblem& problem, PrepareContext& context) {
  return HWY_DYNAMIC_DISPATCH(PrepareOverlapAdd)(problem, context);
}

bool SuitsOverlapAdd(const Attributes& attributes, const Shape& weights) {
  const int64_t channels = weights[0];
  const int64_t filters = weights[1];
  // The frames may take a few times the memory of the image.
  return attributes.GetInt("group") == 1 && ReadWindow(attributes, weights.size() - 2).back().dilation == 1 &&
         filters * RunOfPixels(attributes, weights) < 16 && filters * weights.back() >= 8 && channels >= 16 &&
         ElementCount(weights) / channels <= 4 * channels;
}

}  // namespace frit::cpu
#endif
