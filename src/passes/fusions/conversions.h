#pragma once

#include <optional>

#include "src/graph/graph.h"

// Questions that rules ask about QuantizeLinear and DequantizeLinear.
namespace frit::passes::conversion {

enum Input : uint8_t { kLevels, kScale, kZeroPoint };

// The DequantizeLinear that makes the value, if it is from bytes to float32 and has no blocks.
const Node* DequantizedBytes(const Value* value);
// Whether the node is a QuantizeLinear from float32 to bytes, with a PositiveScale.
bool QuantizesToBytes(const Node& node);

bool HasOneScale(const Node& dequantize);
bool IsWeight(const Value* levels);
// The scale, if it is one constant that keeps the order of the levels.
std::optional<double> PositiveScale(const Node& conversion);
std::optional<double> ZeroPointOf(const Node& conversion);

}  // namespace frit::passes::conversion
