#pragma once

#include "src/graph/graph.h"

// The work that one call of a node stands for, from the shapes of its operands and results.
namespace frit::api {

// The multiplications and additions of a GEMM, a convolution, an attention or a recurrent layer, as its definition
// writes them, whatever a kernel skips. Zero for any other node.
double FlopsOf(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs);

// The least that it must read and write.
double BytesOf(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs);

}  // namespace frit::api
