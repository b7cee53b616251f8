#pragma once

#include "src/provider/provider.h"

namespace frit {

// Runs the nodes placed on `provider` on the real tokens of a padded batch alone, where no padded row reaches an
// output. The number of tokens depends on data. That costs the CPU only a new plan; a device also waits for the host,
// which finds the tokens. The provider needs kernels for the other two operators of packed_tokens.h.
Status SkipPadding(Graph& graph, const Provider* provider, const RewriteOptions& options, RewriteLog& log);

}  // namespace frit
