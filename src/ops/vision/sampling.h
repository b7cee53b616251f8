#pragma once

#include "src/graph/attributes.h"
#include "src/ops/vision/coordinates.h"

namespace frit {

// From the attributes of GridSample and of RoiAlign.
GridRule GridRuleOf(const Attributes& attributes);
RoiRule RoiRuleOf(const Attributes& attributes);

}  // namespace frit
