#pragma once

#include "src/provider/kernel.h"

namespace frit::cpu {

StatusOr<Step> PrepareConcat(PrepareContext& context);
StatusOr<Step> PrepareSplit(PrepareContext& context);

}  // namespace frit::cpu
