#include "providers/cpu/conv/winograd_tiling.h"

#include <algorithm>
#include <cmath>

#include "providers/cpu/conv/blocks.h"

namespace frit::cpu {
namespace {

// In cycles, as fitted on a Zen 3. All but the last are for one vector.
constexpr double kSumCycles = 3;            // To start and store a sum.
constexpr double kPointCycles = 4;          // To transform a point of pixels or of products.
constexpr double kFilterPointCycles = 10;   // To transform one of filters, and hand it to the other cores.
constexpr double kStreamedPointCycles = 4;  // To transform one for the core's own use, on a Zen 5.
constexpr double kFetchCycles = 1;          // To read a weight for the first time.
constexpr double kLoopCycles = 6000;        // A parallel loop.

// The most that the arena holds at once.
constexpr double kMostFilterPoints = 8 << 20;
// Fewer than these come back from the last-level cache in time, and all threads can share the work of making them.
constexpr double kLeastStreamedPoints = 2 << 20;

double FilterPointCount(const ConvProblem& problem, const WinogradTiling& tiling) {
  return static_cast<double>(tiling.filter_points()) * tiling.chunks() * problem.groups * problem.channels *
         problem.filters;
}

// One vector of filters has too few sums to keep the multipliers busy.
double ProductCycles(int64_t vectors) { return vectors * 0.53 + vectors % 2 * 0.2; }

bool Fits(const WinogradScheme& scheme, const WindowAxis& axis) {
  if (scheme.stride > 1) return axis.stride == scheme.stride && axis.kernel == scheme.taps;
  return scheme.is_direct() || axis.kernel > axis.stride;
}

}  // namespace

TileAxis::TileAxis(const WinogradScheme& scheme, const WindowAxis& axis)
    : scheme(&scheme), window(axis), tap_step(scheme.is_direct() ? 1 : axis.stride / scheme.stride) {
  if (window.kernel == 1) window.dilation = 1;
  classes = std::min(window.dilation, window.output);
  tiles = CeilDiv(CeilDiv(window.output, window.dilation), scheme.results);
  for (int64_t first = 0; first < window.kernel; first += scheme.taps * tap_step) {
    for (int64_t tap = first; tap < std::min(first + tap_step, window.kernel); ++tap) chunks.push_back(tap);
  }
}

WinogradTiling TileWith(const WinogradScheme& height, const WinogradScheme& width, const ConvWindow& window) {
  return {window[0], TileAxis(height, window[1]), TileAxis(width, window[2])};
}

bool StreamsFilters(const ConvProblem& problem, const WinogradTiling& tiling) {
  // Each row of points reads all the taps again, which pays only where the points far outnumber them.
  const auto expands = [](const TileAxis& axis) {
    return axis.scheme->stride == 1 && axis.scheme->results > axis.scheme->taps;
  };
  const bool has_few_tiles = static_cast<double>(problem.batch) * tiling.count() <= kMostStreamedTiles;
  const bool pays = has_few_tiles && expands(tiling.height) && expands(tiling.width);
  return problem.groups == 1 && FilterPointCount(problem, tiling) > (pays ? kLeastStreamedPoints : kMostFilterPoints);
}

double DirectCost(const ConvProblem& problem, int64_t lanes) {
  const int64_t vectors = CeilDiv(problem.filters, lanes);
  double positions = problem.batch;
  double depth = problem.channels;
  for (const WindowAxis& axis : problem.window) {
    positions *= axis.output;
    depth *= axis.kernel;
  }
  const double products = depth * ProductCycles(vectors) * ShareOfTapsToMultiply(problem);
  return problem.groups * (positions * (products + vectors * kSumCycles) + depth * vectors * kFetchCycles);
}

double TilingCost(const ConvProblem& problem, const WinogradTiling& tiling, int64_t lanes, bool transforms_filters) {
  const int64_t vectors = CeilDiv(problem.filters, lanes);
  const double tiles = static_cast<double>(problem.batch) * tiling.count();
  const double depth = tiling.chunks() * problem.channels;
  const double transformed = tiling.chunks() * CeilDiv(problem.channels, lanes) + vectors;
  // Fewer than four rows take as long as four.
  const double point = std::max(tiles, 4.0) * (depth * ProductCycles(vectors) + vectors * kSumCycles) +
                       tiles * transformed * kPointCycles;
  double filter_cycles = kFetchCycles;
  if (transforms_filters) {
    filter_cycles = StreamsFilters(problem, tiling) ? kStreamedPointCycles * std::ceil(tiles / kMostStreamedTiles)
                                                    : kFilterPointCycles;
  }
  return problem.groups * (tiling.points() * point + tiling.filter_points() * depth * vectors * filter_cycles) +
         (transforms_filters ? kLoopCycles : 0);
}

std::optional<WinogradTiling> CheapestTiling(const ConvProblem& problem, int64_t lanes) {
  const auto& [depth, height, width] = problem.window;
  const auto is_tiled = [](const WindowAxis& axis) {
    return axis.kernel > 0 && (axis.stride == 1 || axis.dilation == 1);
  };
  if (!is_tiled(height) || !is_tiled(width) || depth.kernel == 0 || problem.channels < lanes) return std::nullopt;
  // Pixels between the windows would be transformed in vain.
  if (width.stride > width.kernel) return std::nullopt;
  if (problem.groups > 1 && problem.filters % lanes != 0) return std::nullopt;

  std::optional<WinogradTiling> best;
  double least = kWorthwhile * DirectCost(problem, lanes);
  const auto consider = [&](const WinogradScheme& down, const WinogradScheme& across) {
    if (!Fits(down, height) || !Fits(across, width) || (down.is_direct() && across.is_direct())) return;
    WinogradTiling tiling = TileWith(down, across, problem.window);
    if (problem.groups > 1 && (tiling.chunks() > 1 || FilterPointCount(problem, tiling) > kMostFilterPoints)) return;
    if (const double cost = TilingCost(problem, tiling, lanes, true); cost < least) {
      least = cost;
      best = std::move(tiling);
    }
  };
  const WinogradSchemes& schemes = Schemes();
  for (const WinogradScheme& down : schemes.nesting) {
    for (const WinogradScheme& across : schemes.nesting) consider(down, across);
  }
  for (const WinogradScheme& scheme : schemes.lone) {
    consider(schemes.nesting[0], scheme);
    consider(scheme, schemes.nesting[0]);
  }
  return best;
}

}  // namespace frit::cpu
