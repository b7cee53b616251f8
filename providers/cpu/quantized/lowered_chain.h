#pragma once

#include <optional>

#include "src/ops/builder.h"

namespace frit::cpu {

// Reads a frit.Elementwise node, to find again what QuantizeLinear and DequantizeLinear were lowered to. Values are
// those of its body, unless they are called operands.
class LoweredChain {
 public:
  struct Conversion {
    // Appends the scale and the zero point, as constants.
    Values After(Builder& b, Values inputs) const;

    const Value* source;
    DataType dtype;  // Of the levels.
    float scale, zero_point;
    Attributes bounds;  // The `min` and `max` of a Relu or a Clip before the quantisation.
  };

  explicit LoweredChain(const Node& node) : node_(node), body_(node.attributes.GetGraph("body")) {}

  const Graph& body() const { return body_; }
  const Value* result() const { return body_.outputs()[0]; }
  // The node's operand that is this value, or null.
  Value* OperandOf(const Value* value) const;

  // The source is levels that are an operand.
  std::optional<Conversion> AsDequantized(const Value* real) const;
  // Of the result. The source is the real number.
  std::optional<Conversion> AsQuantized() const;

  // Builds the steps that come after `value`, with `replacement` for it.
  Value* BuildRest(Builder& b, const Value* value, Value* replacement) const;

 private:
  const Node& node_;
  const Graph& body_;
};

}  // namespace frit::cpu
