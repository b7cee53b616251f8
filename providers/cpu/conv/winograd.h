#pragma once

#include <functional>

#include "providers/cpu/conv/winograd_filters.h"
#include "providers/cpu/conv/winograd_tiling.h"

// Winograd's method has three stages:
//
//   pixels -> [point, tile, chunk and channel] -> a matrix product for each point -> [point, tile, filter] -> results
//
// The filters have points too, which take several times the room of their taps. How large they are decides what stays
// in the cache.
namespace frit::cpu {

// Returns whether all sums were finite.
using WinogradStep = std::function<bool(const ConvOperands&, const RunContext&)>;

// Its packed weights are the filters' points, as FilterPoints writes them. They stay, and blocks of tiles pass by.
WinogradStep TiledStep(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context);

// For one group. Its packed weights are the taps, and their points exist a few at a time.
WinogradStep StreamedStep(const ConvProblem& problem, const WinogradTiling& tiling, const FilterPoints& filters,
                          PrepareContext& context);

}  // namespace frit::cpu
