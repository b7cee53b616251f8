#pragma once

#include "src/base/hash_map.h"
#include "src/ops/builder.h"
#include "src/quantize/ranges.h"
#include "src/quantize/weights.h"

namespace frit::quantize {

// Spells quantised nodes with the operators that Frit and ONNX Runtime both run on integers.
class Forms {
 public:
  explicit Forms(const Settings& settings) : settings_(settings) {}

  // Puts QuantizeLinear and DequantizeLinear after a value of the main graph, for the static sites or for all readers.
  Status RoundActivation(Graph& graph, Value* value, Range range, bool for_all_readers);
  // Call it in running order, after all of those.
  Status Rewrite(const Site& site, const QuantizedWeight& weight);

 private:
  struct Dequantized {
    Value* value;
    float scale;
  };

  void DequantizeOperands(Builder& b, const Site& site, const QuantizedWeight& weight);
  Value* Product(Builder& b, const Site& site, const QuantizedWeight& weight);
  Value* Convolution(Builder& b, const Site& site, const QuantizedWeight& weight);
  Value* Lookup(Builder& b, const Site& site, const QuantizedWeight& weight) const;
  // The levels, the scale and the zero point of `x` in each run.
  const Values& QuantizeDynamically(Builder& b, Value* x);

  const Settings& settings_;
  HashMap<const Value*, Dequantized> dequantized_;
  HashMap<const Value*, Values> dynamic_;
};

}  // namespace frit::quantize
