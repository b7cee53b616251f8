#pragma once

#include <functional>

#include "providers/cpu/conv/winograd_tiling.h"

namespace frit::cpu {

// Its packed weights are the filters' points, as FilterPoints writes them. Returns whether all sums were finite.
using WinogradStep = std::function<bool(const ConvOperands&, const RunContext&)>;
WinogradStep TiledStep(const ConvProblem& problem, const WinogradTiling& tiling, PrepareContext& context);

// Packed filters are padded to whole vectors, and lie in panels of up to `columns`.
struct PanelShape {
  int64_t lanes, columns;
};
PanelShape PackedPanels();

}  // namespace frit::cpu
