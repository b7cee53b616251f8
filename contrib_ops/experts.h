#pragma once

#include "src/ops/op_def.h"

namespace frit::contrib {

void DefineExperts(OpRegistry& ops);

}  // namespace frit::contrib
