#pragma once

#include "providers/cpu/vision/row_filters.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// Resize of any type, for filters that have exactly one tap at every position.
Step NearestStep(const PrepareContext& context, RowFilters filters);

}  // namespace frit::cpu
