#pragma once

#include "src/ops/op_def.h"

namespace frit {

// frit.WeightLookup(weight, ids): a Gather from an embedding that is also the constant weight of a frit.Linear, whose
// packed form a kernel may read instead. The weight is [width, entries], or [entries, width] if `transposed`. The
// rows are float32.
const OpDef& WeightLookupOp();

}  // namespace frit
