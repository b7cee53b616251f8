#pragma once

#include "src/ops/math/block_quantized.h"
#include "src/provider/kernel.h"

// The operators that RewriteBlockProducts makes, which only the CPU has. They take frit.BlockQuantizedLinear's
// attributes, and begin their inputs as it does.
//
//   cpu.Int4Products  Several such products of one x in int8. The levels, scales, zero points and bias of each follow
//                     those of the one before, and each has a result. With the attribute `gate`, an Activation::Kind,
//                     there are two, and the one result is gate(first) * second.
//   cpu.BlockLookup   Gathers rows of the input that the attribute `table` names, the levels or the scales, from the
//                     packed weight. The ids stand in the place of x, and each row takes the shape `row`.
namespace frit {
class WeightStore;
}

namespace frit::cpu {

inline constexpr size_t kMostInt4Products = 3;
inline constexpr size_t kInputsPerProduct = ops::kColumnBias;

// Whether the input is one of those that a BlockMatrix holds.
inline bool IsBlockWeight(size_t input) { return input % kInputsPerProduct != 0; }

const OpDef& Int4ProductsOp();
const OpDef& BlockLookupOp();

// Also for a frit.BlockQuantizedLinear that takes int8 activations.
StatusOr<std::unique_ptr<Kernel>> CreateInt4Product(const Node& node, WeightStore& weights);
StatusOr<std::unique_ptr<Kernel>> CreateBlockLookup(const Node& node, WeightStore& weights);

}  // namespace frit::cpu
