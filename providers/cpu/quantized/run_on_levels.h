#pragma once

#include "src/graph/rewrite_log.h"

namespace frit::cpu {

// Gives the chains that quantise and dequantise, among the nodes placed on `provider`, kernels of their own
// (level_ops.h), and moves what it can of them into the epilogue of an integer convolution or product. It comes after
// the layout is chosen.
Status RunOnLevels(Graph& graph, const Provider* provider, RewriteLog& log);

}  // namespace frit::cpu
