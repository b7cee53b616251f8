#pragma once

#include <string_view>

#include "src/ops/builder.h"

namespace frit::contrib {

// How GroupQueryAttention stores its keys or its values: as floats, or as symmetric int8, int4 or float8 with a scale
// for the whole tensor or for each channel. The attention itself always works on floats.
class CacheFormat {
 public:
  // `mode` is the attribute k_quant_type or v_quant_type, and `scale` the index of the input that goes with it.
  static StatusOr<CacheFormat> Read(Builder& b, const Node& node, std::string_view mode, size_t scale,
                                    const Value* past);

  // These take and give [batch, heads, tokens, size].

  // The floats that a stored cache stands for. `stored` may be null.
  Value* Decode(Builder& b, Value* stored, DataType dtype) const;
  Value* Encode(Builder& b, Value* x) const;
  // What `x` becomes by being stored and read again.
  Value* Round(Builder& b, Value* x) const;

 private:
  Value* Levels(Builder& b, Value* x) const;

  Value* scale_ = nullptr;   // Null if nothing is quantised.
  DataType levels_ = kInt8;  // kUint8 holds two int4 values.
  bool stores_floats_ = true;
};

}  // namespace frit::contrib
