#pragma once

#include "src/provider/kernel.h"

namespace frit::cpu {

StatusOr<Step> PrepareTopK(PrepareContext& context);

}  // namespace frit::cpu
