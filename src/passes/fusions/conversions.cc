#include "src/passes/fusions/conversions.h"

#include "src/graph/constants.h"

namespace frit::passes::conversion {

const Node* DequantizedBytes(const Value* value) {
  const Node* node = value->ProducedBy("DequantizeLinear");
  if (node == nullptr || !(kInt8 | kUint8).contains(node->input(kLevels)->dtype())) return nullptr;
  const Value* scale = node->input(kScale);
  const bool is_plain = value->dtype() == kFloat32 && scale->dtype() == kFloat32 && scale->has_shape() &&
                        scale->rank() <= 1 && node->attributes.GetInt("block_size") == 0;
  return is_plain ? node : nullptr;
}

bool HasOneScale(const Node& dequantize) { return Product(dequantize.input(kScale)->shape()) == 1; }

// Nothing is folded yet, and files from quantisation-aware training keep their weights as floats.
bool IsWeight(const Value* levels) {
  const Node* quantize = levels->ProducedBy("QuantizeLinear");
  return (quantize != nullptr ? quantize->input(0) : levels)->constant() != nullptr && levels->has_shape();
}

std::optional<double> PositiveScale(const Node& conversion) {
  const std::optional<double> scale = ScalarOf(conversion.input(kScale));
  // Neither a level times the scale nor its reciprocal leaves the normal range.
  return scale && *scale >= 0x1p-100 && *scale <= 0x1p100 ? scale : std::nullopt;
}

std::optional<double> ZeroPointOf(const Node& conversion) {
  return conversion.input(kZeroPoint) != nullptr ? ScalarOf(conversion.input(kZeroPoint)) : 0;
}

bool QuantizesToBytes(const Node& node) {
  return node.is("QuantizeLinear") && (kInt8 | kUint8).contains(node.output()->dtype()) &&
         node.input(0)->dtype() == kFloat32 && node.input(kScale)->dtype() == kFloat32 &&
         node.attributes.GetInt("precision") == 0 && PositiveScale(node);
}

}  // namespace frit::passes::conversion
