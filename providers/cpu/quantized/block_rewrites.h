#pragma once

#include "src/graph/rewrite_log.h"

namespace frit::cpu {

// Makes the operators of block_ops.h from the provider's block-quantised products:
//  - Products of one input, such as the queries, keys and values, or the halves of a gated layer, become one node,
//  which
//    quantises that input once and runs one parallel loop.
//  - A Gather from a weight, as of a tied embedding, reads its packed form, so that it is held once.
Status RewriteBlockProducts(Graph& graph, const Provider* provider, RewriteLog& log);

}  // namespace frit::cpu
