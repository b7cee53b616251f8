#include "contrib_ops/quantized_cache.h"

#include "contrib_ops/families.h"

namespace frit::contrib {
namespace {

// An int4 value is stored as itself plus this, and an even channel takes the low half of a byte.
constexpr double kNibbleOffset = 8;
constexpr double kNibbleRange = 16;

Value* UnpackNibbles(Builder& b, Value* bytes) {
  Value* range = b.Scalar(kNibbleRange, bytes);
  Value* high = b.Op("Floor", {b.Op("Div", {bytes, range})});
  Value* low = b.Op("Sub", {bytes, b.Op("Mul", {high, range})});
  Value* pairs = Concat(b, {b.Unsqueeze(low, {4}), b.Unsqueeze(high, {4})}, 4);
  return b.Op("Sub", {MergeLastAxes(b, pairs), b.Scalar(kNibbleOffset, bytes)});
}

Value* PackNibbles(Builder& b, Value* levels) {
  levels = b.Op("Add", {levels, b.Scalar(kNibbleOffset, levels)});
  Value* high = b.Op("Mul", {b.Slice(levels, 3, 1, INT64_MAX, 2), b.Scalar(kNibbleRange, levels)});
  return b.Op("Add", {b.Slice(levels, 3, 0, INT64_MAX, 2), high});
}

}  // namespace

StatusOr<CacheFormat> CacheFormat::Read(Builder& b, const Node& node, std::string_view mode, size_t scale,
                                        const Value* past) {
  CacheFormat format;
  const bool has_float_past = past != nullptr && kFloatTypes.contains(past->dtype());
  const std::string& granularity = node.attributes.GetString(mode);
  if (granularity == "NONE") {
    FRIT_REQUIRE(past == nullptr || has_float_past, "the cache is ", past->fact.ToString(), ", but ", mode, " is NONE");
    return format;
  }
  FRIT_REQUIRE(granularity == "PER_TENSOR" || granularity == "PER_CHANNEL", mode, " is '", granularity,
               "', but must be NONE, PER_TENSOR or PER_CHANNEL");
  FRIT_REQUIRE(node.input(scale) != nullptr, mode, " needs the input ", node.def().input(scale)->name);
  const int64_t heads = granularity == "PER_TENSOR" ? 1 : node.attributes.GetInt("kv_num_heads");
  format.scale_ = b.Reshape(b.Cast(node.input(scale), kFloat32), {heads, 1, -1});
  format.stores_floats_ = has_float_past;

  const int64_t bits = node.attributes.Has("kv_cache_bit_width") ? node.attributes.GetInt("kv_cache_bit_width") : 8;
  FRIT_REQUIRE(bits == 4 || bits == 8, "kv_cache_bit_width is ", bits, ", but must be 4 or 8");
  format.levels_ = bits == 4 ? kUint8 : kInt8;
  if (past == nullptr || has_float_past) return format;
  if (bits == 8 && past->dtype() == kFloat8E4M3FN) format.levels_ = kFloat8E4M3FN;
  FRIT_REQUIRE(past->dtype() == format.levels_, "the cache is ", past->fact.ToString(),
               ", but must be int8 or float8e4m3fn at 8 bits, and uint8 at 4");
  return format;
}

Value* CacheFormat::Levels(Builder& b, Value* x) const {
  x = b.Op("Div", {b.Cast(x, kFloat32), scale_});
  if (levels_ == kFloat8E4M3FN) return b.Cast(b.Cast(x, levels_), kFloat32);
  const double lowest = levels_ == kUint8 ? -kNibbleOffset : INT8_MIN;
  return b.Op("Clip", {b.Op("Round", {x}), b.Scalar(lowest, x), b.Scalar(-lowest - 1, x)});
}

Value* CacheFormat::Decode(Builder& b, Value* stored, DataType dtype) const {
  if (stored == nullptr || stores_floats_) return stored;
  Value* levels = b.Cast(stored, kFloat32);
  return b.Cast(b.Op("Mul", {levels_ == kUint8 ? UnpackNibbles(b, levels) : levels, scale_}), dtype);
}

Value* CacheFormat::Encode(Builder& b, Value* x) const {
  if (stores_floats_) return x;
  Value* levels = Levels(b, x);
  return b.Cast(levels_ == kUint8 ? PackNibbles(b, levels) : levels, levels_);
}

Value* CacheFormat::Round(Builder& b, Value* x) const {
  return scale_ == nullptr ? x : b.Cast(b.Op("Mul", {Levels(b, x), scale_}), x->dtype());
}

}  // namespace frit::contrib
