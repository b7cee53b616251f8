#pragma once

#include "src/ops/attention.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// Whether the node is a frit.Attention that multiplies bfloat16 as it is. That rounds the softmax's weights too, so the
// caller must have asked for it.
bool AttendsInPairs(const Node& node);

// The attention kernel, for float32 or those pairs. The step finds its operands at the positions that AttentionInput
// gives.
Step PrepareAttention(const AttentionProblem& problem, PrepareContext& context);

// frit.CachedAttention, on that same kernel.
StatusOr<Step> PrepareCachedAttention(PrepareContext& context);

}  // namespace frit::cpu
