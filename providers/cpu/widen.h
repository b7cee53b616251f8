#pragma once

#include "src/provider/kernel_table.h"
#include "src/provider/provider.h"

// The CPU computes float16 and bfloat16 in float32. Whole regions are widened, so conversions remain only at their
// borders and where the model itself casts. The weights of products stay in 16 bits.
namespace frit::cpu {

// Whether the node has half-precision operands, and a kernel once they are float32.
bool RunsWidened(const Node& node, const KernelTable& kernels);

// If the graph keeps_half_precision, every stored value is rounded, as it would be on a device.
Status WidenHalfPrecision(Graph& graph, const Provider* provider, const KernelTable& kernels);

}  // namespace frit::cpu
