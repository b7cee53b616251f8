#pragma once

#include <optional>
#include <vector>

#include "providers/cpu/conv/method.h"
#include "providers/cpu/conv/winograd_schemes.h"

namespace frit::cpu {

// One axis of a convolution, in the tiles of a scheme.
//
// Under a dilation of d, the results fall into d classes. Each is an undilated convolution of every d-th pixel, and has
// tiles of its own. A filter that is longer than the scheme's is cut into chunks, whose products are summed like those
// of further channels. So are the phases of a strided filter, if the scheme has no stride.
struct TileAxis {
  TileAxis(const WinogradScheme& scheme, const WindowAxis& window);

  int64_t count() const { return classes * tiles; }
  // Pixels of a class from one tile to the next.
  int64_t hop() const { return scheme->results * window.stride; }
  // Pixels of a class that so many neighbouring tiles read.
  int64_t Span(int64_t neighbours) const {
    return (neighbours - 1) * hop() + chunks.back() + (scheme->pixels() - 1) * tap_step + 1;
  }
  int64_t FirstPixel(int64_t of_class, int64_t tile) const {
    return of_class + tile * hop() * window.dilation - window.pad_begin;
  }
  int64_t FirstResult(int64_t of_class, int64_t tile) const {
    return of_class + tile * scheme->results * window.dilation;
  }

  const WinogradScheme* scheme;
  WindowAxis window;
  int64_t classes, tiles;       // The latter in each class.
  int64_t tap_step;             // Between the taps of a chunk.
  std::vector<int64_t> chunks;  // The first tap of each, in order.
};

// The taps along the depth are summed directly, as chunks of one.
struct WinogradTiling {
  int64_t points() const { return height.scheme->points * width.scheme->points; }
  int64_t filter_points() const { return height.scheme->filter_points * width.scheme->filter_points; }
  int64_t chunks() const { return depth.kernel * std::ssize(height.chunks) * std::ssize(width.chunks); }
  int64_t count() const { return depth.output * height.count() * width.count(); }  // For one image.

  WindowAxis depth;
  TileAxis height, width;
};

WinogradTiling TileWith(const WinogradScheme& height, const WinogradScheme& width, const ConvWindow& window);

// Whether the filters' points are made a few at a time, and again for each block of up to this many tiles.
inline constexpr int64_t kMostStreamedTiles = 128;
bool StreamsFilters(const ConvProblem& problem, const WinogradTiling& tiling);

// The costs of a convolution on one core, in cycles, with vectors of `lanes` floats. They choose a method, and so the
// rounding, which is why they ignore the number of threads.
double DirectCost(const ConvProblem& problem, int64_t lanes);
double TilingCost(const ConvProblem& problem, const WinogradTiling& tiling, int64_t lanes, bool transforms_filters);

// Larger tiles round more, so they must bring the cost down to this share.
inline constexpr double kWorthwhile = 0.92;

// The cheapest way, for filters that are transformed in each run. None if that is the direct sum.
std::optional<WinogradTiling> CheapestTiling(const ConvProblem& problem, int64_t lanes);

}  // namespace frit::cpu
