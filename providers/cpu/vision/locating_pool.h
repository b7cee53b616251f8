#pragma once

#include "providers/cpu/vision/row_filters.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// A channels-first MaxPool that also gives the index of each maximum. `filters` has one entry for all planes, and then
// one for each spatial axis.
Step LocatingMaxPoolStep(PrepareContext& context, std::vector<AxisFilter> filters);

}  // namespace frit::cpu
