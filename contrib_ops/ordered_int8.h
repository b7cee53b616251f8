#pragma once

#include "src/ops/op_def.h"

namespace frit::contrib {

// The QOrdered operators, QuantizeWithOrder and DequantizeWithOrder.
void DefineOrderedInt8(OpRegistry& ops);

}  // namespace frit::contrib
