#include <algorithm>
#include <cmath>
#include <vector>

#include "providers/cpu/conv/paired_frames.h"
#include "providers/cpu/conv/winograd.h"
#include "providers/cpu/conv/winograd_filters.h"

// The methods that choose their tiles once they know the image.
namespace frit::cpu {
namespace {

// Whole panels, on any processor.
constexpr int64_t kSliceFilters = 64;

// The first of so many equal slices of the filters. To it, the results of the other slices are pixels that it skips.
ConvProblem FirstSlice(ConvProblem problem, int64_t slices) {
  problem.filters /= slices;
  ConvProblem::Placement& width = problem.placement.back();
  width = {width.extent * slices, width.first * slices, width.step * slices};
  return problem;
}

// Transforms the packed filters in each run. That costs as much as a dozen tiles do, and in return the weights take no
// more memory, and the tiles can suit the image. `problem` and `filters` are those of the first slice.
//
// A large tile carries a NaN or an infinity to results whose windows do not hold it, so `fallback` then starts afresh.
ConvStep TransformingStep(const ConvProblem& problem, const WinogradTiling& tiling, const FilterPoints& filters,
                          int64_t slices, ConvStep fallback, PrepareContext& context) {
  int64_t weights = problem.filters * problem.channels;
  for (const WindowAxis& axis : problem.window) weights *= axis.kernel;
  return [filters, slices, weights, width = problem.filters, fallback = std::move(fallback),
          winograd = TiledStep(problem, tiling, context),
          scratch = context.ReserveScratch(filters.size() * sizeof(float))](const ConvOperands& operands,
                                                                            const RunContext& run) {
    auto* points = run.scratch<float>(scratch);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const float* taps = operands.packed + slice * weights;
      run.pool().ForRanges(filters.parts(), filters.part_cost(), [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t part = begin; part < end; ++part) filters.Transform(taps, part, points);
      });
      ConvOperands transformed = operands;
      transformed.packed = points;
      transformed.result += slice * width;
      for (const float** array : {&transformed.epilogue.bias, &transformed.epilogue.residual}) {
        if (*array != nullptr) *array += slice * width;
      }
      if (!winograd(transformed, run)) return fallback(operands, run);
    }
  };
}

FilterPoints PointsOf(const ConvProblem& problem, const WinogradTiling& tiling) {
  return {tiling, problem.groups, problem.filters, problem.channels, PackedPanels()};
}

struct SlicedTiling {
  WinogradTiling tiling;
  int64_t slices;
};

// The points of a wide layer's filters do not fit the arena's share for them, but those of a slice do. Each slice
// transforms the pixels again.
std::optional<SlicedTiling> CheapestSlices(const ConvProblem& problem) {
  const int64_t lanes = PackedPanels().lanes;
  const bool can_slice = problem.groups == 1 && problem.filters % kSliceFilters == 0;
  const int64_t most = can_slice ? problem.filters / kSliceFilters : 1;
  std::optional<SlicedTiling> best;
  double least = HUGE_VAL;
  for (int64_t slices = 1; slices <= most; ++slices) {
    if (most % slices != 0) continue;
    const ConvProblem slice = FirstSlice(problem, slices);
    const std::optional<WinogradTiling> tiling = CheapestTiling(slice, lanes);
    if (!tiling) continue;
    if (const double cost = slices * TilingCost(slice, *tiling, lanes, true); cost < least) {
      least = cost;
      best = {*tiling, slices};
    }
  }
  return best;
}

ConvStep PrepareCheapest(const ConvProblem& problem, PrepareContext& context) {
  const std::optional<SlicedTiling> best = CheapestSlices(problem);
  if (!best && SuitsPairedFrames(problem)) return PairedFramesStep(problem, context);
  ConvStep direct = ImplicitProductMethod().prepare(problem, context);
  if (!best) return direct;
  const ConvProblem slice = FirstSlice(problem, best->slices);
  return TransformingStep(slice, best->tiling, PointsOf(slice, best->tiling), best->slices, std::move(direct), context);
}

constexpr int64_t kSmallPoints = 16;

int64_t SmallPointsSize(const FilterView& view) {
  return kSmallPoints * view.channels * RoundUp(view.filters, PackedPanels().lanes);
}

void PackSmallPoints(const FilterView& view, float* packed) {
  const WinogradTiling tiling = TileWith(Schemes().small, Schemes().small, {{{}, {.kernel = 3}, {.kernel = 3}}});
  std::vector<float> taps(9 * view.channels * PackedPanels().columns);
  for (int64_t first = 0; first < view.filters; first += PackedPanels().columns) {
    const FilterView panel = view.Part(first, std::min(PackedPanels().columns, view.filters - first));
    ImplicitProductMethod().pack(panel, taps.data());
    const FilterPoints points(tiling, 1, panel.filters, view.channels, PackedPanels());
    for (int64_t part = 0; part < points.parts(); ++part) points.Transform(taps.data(), part, packed);
    packed += points.size();
  }
}

ConvStep PrepareFromSmallPoints(const ConvProblem& problem, PrepareContext& context) {
  const WinogradTiling small = TileWith(Schemes().small, Schemes().small, problem.window);
  const WinogradTiling large = TileWith(Schemes().enlarged, Schemes().enlarged, problem.window);
  ConvStep step = TiledStep(problem, small, context);
  if (kWorthwhile * TilingCost(problem, small, PackedPanels().lanes, false) <=
      TilingCost(problem, large, PackedPanels().lanes, true))
    return step;
  FilterPoints filters = PointsOf(problem, large);
  filters.StartFrom(Schemes().small);
  return TransformingStep(problem, large, filters, /*slices=*/1, std::move(step), context);
}

}  // namespace

ConvMethod CheapestMethod() {
  ConvMethod method = ImplicitProductMethod();
  method.prepare = PrepareCheapest;
  return method;
}

ConvMethod WinogradMethod() { return {SmallPointsSize, PackSmallPoints, PrepareFromSmallPoints}; }

}  // namespace frit::cpu
