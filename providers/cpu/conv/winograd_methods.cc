#include <algorithm>
#include <cmath>
#include <vector>

#include "providers/cpu/conv/paired_frames.h"
#include "providers/cpu/conv/winograd.h"
#include "providers/cpu/conv/winograd_filters.h"

// The methods that choose their tiles once they know the image.
namespace frit::cpu {
namespace {

// Transforms all the packed filters in each run. That costs as much as a dozen tiles do, and in return the weights take
// no more memory, and the tiles can suit the image.
WinogradStep TransformingStep(const ConvProblem& problem, const WinogradTiling& tiling, const FilterPoints& filters,
                              PrepareContext& context) {
  return
      [filters, winograd = TiledStep(problem, tiling, context),
       scratch = context.ReserveScratch(filters.size() * sizeof(float))](ConvOperands operands, const RunContext& run) {
        auto* points = run.scratch<float>(scratch);
        run.pool().ForRanges(filters.parts(), filters.part_cost(), [&](int64_t begin, int64_t end, int /*worker*/) {
          for (int64_t part = begin; part < end; ++part) filters.Transform(operands.packed, part, points);
        });
        operands.packed = points;
        return winograd(operands, run);
      };
}

// A large tile carries a NaN or an infinity to results whose windows do not hold it, so `fallback` then starts afresh.
ConvStep LargeTileStep(const ConvProblem& problem, const WinogradTiling& tiling, const FilterPoints& filters,
                       ConvStep fallback, PrepareContext& context) {
  const auto prepare = StreamsFilters(problem, tiling) ? StreamedStep : TransformingStep;
  return [winograd = prepare(problem, tiling, filters, context), fallback = std::move(fallback)](
             const ConvOperands& operands, const RunContext& run) {
    if (!winograd(operands, run)) fallback(operands, run);
  };
}

FilterPoints PointsOf(const ConvProblem& problem, const WinogradTiling& tiling) {
  return {tiling, problem.groups, problem.filters, problem.channels};
}

ConvStep PrepareCheapest(const ConvProblem& problem, PrepareContext& context) {
  const std::optional<WinogradTiling> tiling = CheapestTiling(problem, PanelKernels().lanes);
  if (!tiling && SuitsPairedFrames(problem)) return PairedFramesStep(problem, context);
  ConvStep direct = ImplicitProductMethod().prepare(problem, context);
  if (!tiling) return direct;
  return LargeTileStep(problem, *tiling, PointsOf(problem, *tiling), std::move(direct), context);
}

constexpr int64_t kSmallPoints = 16;

int64_t SmallPointsSize(const FilterView& view) {
  return kSmallPoints * view.channels * RoundUp(view.filters, PanelKernels().lanes);
}

void PackSmallPoints(const FilterView& view, float* packed) {
  const WinogradTiling tiling = TileWith(Schemes().small, Schemes().small, {{{}, {.kernel = 3}, {.kernel = 3}}});
  std::vector<float> taps(9 * view.channels * PanelKernels().tile_columns);
  for (int64_t first = 0; first < view.filters; first += PanelKernels().tile_columns) {
    const FilterView panel = view.Part(first, std::min(PanelKernels().tile_columns, view.filters - first));
    ImplicitProductMethod().pack(panel, taps.data());
    const FilterPoints points(tiling, 1, panel.filters, view.channels);
    for (int64_t part = 0; part < points.parts(); ++part) points.Transform(taps.data(), part, packed);
    packed += points.size();
  }
}

ConvStep PrepareFromSmallPoints(const ConvProblem& problem, PrepareContext& context) {
  const WinogradTiling small = TileWith(Schemes().small, Schemes().small, problem.window);
  const WinogradTiling large = TileWith(Schemes().enlarged, Schemes().enlarged, problem.window);
  ConvStep step = TiledStep(problem, small, context);
  if (kWorthwhile * TilingCost(problem, small, PanelKernels().lanes, false) <=
      TilingCost(problem, large, PanelKernels().lanes, true))
    return step;
  FilterPoints filters = PointsOf(problem, large);
  filters.StartFrom(Schemes().small);
  return LargeTileStep(problem, large, filters, std::move(step), context);
}

}  // namespace

ConvMethod CheapestMethod() {
  ConvMethod method = ImplicitProductMethod();
  method.prepare = PrepareCheapest;
  return method;
}

ConvMethod WinogradMethod() { return {SmallPointsSize, PackSmallPoints, PrepareFromSmallPoints}; }

}  // namespace frit::cpu
