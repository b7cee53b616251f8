#pragma once

#include "src/provider/kernel.h"

namespace frit::cpu {

StatusOr<Step> PrepareDeformConv(PrepareContext& context);

}  // namespace frit::cpu
