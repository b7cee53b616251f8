// Cast, with the results of ConvertElements. Common pairs of types have a function each; the others pass through
// float32, int32 or int64.

#include <algorithm>
#include <cstring>

#include "providers/cpu/elementwise/functions.h"
#include "src/base/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/elementwise/conversions.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/elementwise/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

template <class To, class Vector>
HWY_INLINE auto Convert(Vector x) {
  using From = hn::TFromV<Vector>;
  const hn::Rebind<To, hn::DFromV<Vector>> to;
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To> && sizeof(To) < sizeof(From)) {
    return hn::TruncateTo(to, hn::BitCast(hn::RebindToUnsigned<hn::DFromV<Vector>>(), x));
  } else if constexpr (std::is_integral_v<From> != std::is_integral_v<To> && std::min(sizeof(To), sizeof(From)) < 4) {
    return Convert<To>(Convert<int32_t>(x));
  } else {
    // Highway saturates, but leaves NaN open.
    if constexpr (!std::is_integral_v<From> && std::is_integral_v<To>) x = hn::IfThenZeroElse(hn::IsNaN(x), x);
    if constexpr (sizeof(To) > sizeof(From)) {
      return hn::PromoteTo(to, x);
    } else if constexpr (sizeof(To) < sizeof(From)) {
      return hn::DemoteTo(to, x);
    } else {
      return hn::ConvertTo(to, x);
    }
  }
}

template <class From, class To>
ElementFunction Conversion() {
  const auto expression = [](auto x, auto /*unused*/, const Parameters& /*unused*/)
                              HWY_ATTR HWY_FLATTEN { return Convert<To>(x); };
  return Map<decltype(expression), 1, From, To>;
}

template <class T>
ElementFunction ToBool() {
  const auto expression = [](VectorOf<T> x, VectorOf<T> /*unused*/, const Parameters& /*unused*/)
                              HWY_ATTR HWY_FLATTEN { return hn::Not(hn::Eq(x, All<T>(0))); };
  return MapToBools<decltype(expression), 1, T>;
}

// To an integer of another width. Widening goes by the source's sign, and narrowing keeps the low bits.
template <class From, class To>
ElementFunction Resizing() {
  if constexpr (sizeof(To) < sizeof(From)) {
    return Conversion<std::make_unsigned_t<From>, To>();
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return Conversion<From, std::conditional_t<std::is_signed_v<From>, std::make_signed_t<To>, To>>();
  } else {
    return [](const ElementBlock& block, const Parameters& /*unused*/) {
      std::memmove(block.target, block.operands[0], block.count * sizeof(To));
    };
  }
}

template <class From>
ElementFunction FromInteger(DataType to) {
  if (to == kBool) return ToBool<std::make_unsigned_t<From>>();
  if (to == kInt8 || to == kUint8) return Resizing<From, uint8_t>();
  if (to == kInt16 || to == kUint16) return Resizing<From, uint16_t>();
  if (to == kInt32 || to == kUint32) return Resizing<From, uint32_t>();
  if (to == kInt64 || to == kUint64) return Resizing<From, uint64_t>();
  if constexpr (sizeof(From) >= 4) {
    if (to == kFloat64) return Conversion<From, double>();
  }
  return to == kFloat32 ? Conversion<From, float>() : nullptr;
}

template <class From>
ElementFunction FromReal(DataType to) {
  if (to == kBool) return ToBool<From>();
  if (to == kInt32) return Conversion<From, int32_t>();
  return to == kInt64 ? Conversion<From, int64_t>() : nullptr;
}

ElementFunction FindVectorConversion(DataType from, DataType to) {
  if (from == kBFloat16 && to == kFloat32) return Conversion<hwy::bfloat16_t, float>();
  if (from == kFloat32 && to == kBFloat16) return Conversion<float, hwy::bfloat16_t>();
  // Where Highway has to emulate float16, it does not keep infinities and NaN.
#if HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_WASM && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  if (from == kFloat16 && to == kFloat32) return Conversion<hwy::float16_t, float>();
  if (from == kFloat32 && to == kFloat16) return Conversion<float, hwy::float16_t>();
#endif
  if (from == kFloat32 && (to == kInt8 || to == kUint8)) return Conversion<float, uint8_t>();
  if (from == kFloat32 && (to == kInt16 || to == kUint16)) return Conversion<float, uint16_t>();
  if (from == kFloat32) return to == kFloat64 ? Conversion<float, double>() : FromReal<float>(to);
  if (from == kFloat64) return to == kFloat32 ? Conversion<double, float>() : FromReal<double>(to);
  if (from == kBool || from == kUint8) return FromInteger<uint8_t>(to);
  if (from == kInt8) return FromInteger<int8_t>(to);
  if (from == kInt16 || from == kUint16) return (from == kInt16 ? FromInteger<int16_t> : FromInteger<uint16_t>)(to);
  if (from == kInt32 || from == kUint32) return (from == kInt32 ? FromInteger<int32_t> : FromInteger<uint32_t>)(to);
  if (from == kInt64 || from == kUint64) return (from == kInt64 ? FromInteger<int64_t> : FromInteger<uint64_t>)(to);
  return nullptr;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(FindVectorConversion);

ElementFunction FindDirect(DataType from, DataType to) { return HWY_DYNAMIC_DISPATCH(FindVectorConversion)(from, to); }

// A type to pass through without changing the result; undefined if there is none.
DataType Between(DataType from, DataType to) {
  if (kHalfTypes.contains(from) || kHalfTypes.contains(to)) return kFloat32;
  if (to == kUint32) return kInt64;
  return ElementSize(from) < 4 || ElementSize(to) < 4 ? kInt32 : kUndefined;
}

void ConvertInTwoSteps(const ElementBlock& block, const Parameters& p) {
  constexpr int64_t kChunk = 1024;
  const DataType between = Between(p.from, p.to);
  const ElementFunction first = FindDirect(p.from, between);
  const ElementFunction second = FindDirect(between, p.to);
  alignas(64) std::byte middle[kChunk * sizeof(int64_t)];
  for (int64_t i = 0; i < block.count; i += kChunk) {
    const int64_t count = std::min(kChunk, block.count - i);
    first({{block.operand<std::byte>(0) + i * ElementSize(p.from)}, middle, count}, p);
    second({{middle}, block.result<std::byte>() + i * ElementSize(p.to), count}, p);
  }
}

}  // namespace

ElementFunction FindConversion(DataType from, DataType to) {
  if (const ElementFunction function = FindDirect(from, to)) return function;
  const DataType between = Between(from, to);
  if (FindDirect(from, between) != nullptr && FindDirect(between, to) != nullptr) return ConvertInTwoSteps;
  return [](const ElementBlock& block, const Parameters& p) {
    ConvertElements(p.from, block.operands[0], p.to, block.target, block.count);
  };
}

}  // namespace frit::cpu
#endif
