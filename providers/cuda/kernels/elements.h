#pragma once

#include <cmath>
#include <cstring>

#include "providers/cuda/kernels/intrinsics.h"

// Reading and writing elements. Whatever the storage, arithmetic is float or int64_t.
namespace frit::cuda {

inline constexpr float kInfinity = HUGE_VALF;

template <class To, class From>
FRIT_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <class T>
FRIT_DEVICE T Smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FRIT_DEVICE T Larger(T a, T b) {
  return a < b ? b : a;
}

FRIT_DEVICE float ToFloat(float value) { return value; }
FRIT_DEVICE float ToFloat(BFloat16 value) { return BitCast<float>(uint32_t{value.bits} << 16); }

template <class T>
FRIT_DEVICE T FromFloat(float value) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return value;
  } else {
    return {static_cast<uint16_t>(RoundPair(T{}, value, 0))};
  }
}

// The words of several elements: half a vector, or whole ones.
template <class T, int kWidth>
using WordsOf = uint32_t[kWidth * sizeof(T) / sizeof(uint32_t)];

template <int kWords>
FRIT_DEVICE void LoadWords(const void* address, uint32_t (&words)[kWords]) {
  if constexpr (kWords == 2) {
    const uint64_t pair = LoadHalfVector(address);
    words[0] = static_cast<uint32_t>(pair);
    words[1] = static_cast<uint32_t>(pair >> 32);
  } else {
    FRIT_UNROLL
    for (int i = 0; i < kWords; i += 4) {
      const Vector vector = LoadVector(static_cast<const uint32_t*>(address) + i);
      FRIT_UNROLL
      for (int k = 0; k < 4; ++k) words[i + k] = vector.words[k];
    }
  }
}

template <int kWords>
FRIT_DEVICE void StoreWords(void* address, const uint32_t (&words)[kWords]) {
  if constexpr (kWords == 2) {
    StoreHalfVector(address, words[0] | uint64_t{words[1]} << 32);
  } else {
    FRIT_UNROLL
    for (int i = 0; i < kWords; i += 4) {
      StoreVector(static_cast<uint32_t*>(address) + i, {{words[i], words[i + 1], words[i + 2], words[i + 3]}});
    }
  }
}

// Neighbours as they are stored. A thread waits for a load where it first touches the value, so to have several in
// flight it fetches them all before it unpacks one.
template <class T, int kWidth>
struct Packed {
  WordsOf<T, kWidth> words;
};
template <class T>
struct Packed<T, 1> {
  T element;
};

// Unless `inside`, gives zeros without reading.
template <int kWidth, class T>
FRIT_DEVICE Packed<T, kWidth> Fetch(const T* address, bool inside = true) {
  Packed<T, kWidth> packed = {};
  if constexpr (kWidth == 1) {
    if (inside) packed.element = *address;
  } else {
    if (inside) LoadWords(address, packed.words);
  }
  return packed;
}

template <class T, int kWidth>
FRIT_DEVICE void Unpack(const Packed<T, kWidth>& packed, float (&values)[kWidth]) {
  FRIT_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    if constexpr (kWidth == 1) {
      values[i] = ToFloat(packed.element);
    } else if constexpr (sizeof(T) == sizeof(float)) {
      values[i] = BitCast<float>(packed.words[i]);
    } else {
      values[i] = ToFloat(T{static_cast<uint16_t>(packed.words[i / 2] >> (i % 2 * 16))});
    }
  }
}

template <class T, int kWidth>
FRIT_DEVICE void AddUnpacked(const Packed<T, kWidth>& packed, float (&values)[kWidth]) {
  float addend[kWidth];
  Unpack(packed, addend);
  FRIT_UNROLL
  for (int i = 0; i < kWidth; ++i) values[i] += addend[i];
}

template <class T, int kWidth>
FRIT_DEVICE void LoadFloats(const T* address, float (&values)[kWidth]) {
  Unpack(Fetch<kWidth>(address), values);
}

template <class T, int kWidth>
FRIT_DEVICE void StoreFloats(T* address, const float (&values)[kWidth]) {
  if constexpr (kWidth == 1) {
    *address = FromFloat<T>(values[0]);
  } else {
    WordsOf<T, kWidth> words;
    FRIT_UNROLL
    for (int i = 0; i < sizeof(words) / sizeof(uint32_t); ++i) {
      if constexpr (sizeof(T) == sizeof(float)) {
        words[i] = BitCast<uint32_t>(values[i]);
      } else {
        words[i] = RoundPair(T{}, values[2 * i], values[2 * i + 1]);
      }
    }
    StoreWords(address, words);
  }
}

// The rest choose the type at run time. All threads take the same branch, which costs less than the access.
template <class Use>
FRIT_DEVICE void WithFloats(const void* data, Element type, Use use) {
  if (type == Element::kFloat32) return use(static_cast<const float*>(data));
  if (type == Element::kFloat16) return use(static_cast<const Float16*>(data));
  use(static_cast<const BFloat16*>(data));
}

template <class Number>
FRIT_DEVICE Number LoadAs(const void* data, Element type, int64_t at) {
  switch (type) {
    case Element::kFloat32:
      return static_cast<Number>(static_cast<const float*>(data)[at]);
    case Element::kFloat16:
      return static_cast<Number>(ToFloat(static_cast<const Float16*>(data)[at]));
    case Element::kBFloat16:
      return static_cast<Number>(ToFloat(static_cast<const BFloat16*>(data)[at]));
    case Element::kInt32:
      return static_cast<Number>(static_cast<const int32_t*>(data)[at]);
    case Element::kInt64:
      return static_cast<Number>(static_cast<const int64_t*>(data)[at]);
    case Element::kUint8:
      return static_cast<const uint8_t*>(data)[at];
    case Element::kInt8:
      return static_cast<const int8_t*>(data)[at];
    default:
      return static_cast<const uint8_t*>(data)[at] != 0 ? 1 : 0;
  }
}

// As on the CPU, a float that is out of range saturates, and NaN is zero. Integers wrap.
FRIT_DEVICE int64_t ToInteger(float x, int64_t highest) {
  const auto bound = static_cast<float>(highest);
  return x >= bound ? highest : x <= -bound ? -highest - 1 : x == x ? static_cast<int64_t>(x) : 0;
}
template <class Integer>
FRIT_DEVICE int64_t ToInteger(Integer x, int64_t /*highest*/) {
  return x;
}

template <class Number>
FRIT_DEVICE void StoreAs(void* data, Element type, int64_t at, Number value) {
  switch (type) {
    case Element::kFloat32:
      static_cast<float*>(data)[at] = static_cast<float>(value);
      break;
    case Element::kFloat16:
      static_cast<Float16*>(data)[at] = FromFloat<Float16>(static_cast<float>(value));
      break;
    case Element::kBFloat16:
      static_cast<BFloat16*>(data)[at] = FromFloat<BFloat16>(static_cast<float>(value));
      break;
    case Element::kInt32:
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(ToInteger(value, 0x7fffffff));
      break;
    case Element::kInt64:
      static_cast<int64_t*>(data)[at] = ToInteger(value, 0x7fffffffffffffff);
      break;
    case Element::kUint8:
    case Element::kInt8:
      static_cast<uint8_t*>(data)[at] = static_cast<uint8_t>(ToInteger(value, 0x7fffffff));
      break;
    default:
      static_cast<uint8_t*>(data)[at] = value != 0 ? 1 : 0;
  }
}

// Neighbours of a float type, or copies of one element if it `repeats`.
template <int kWidth>
FRIT_DEVICE void LoadPack(const void* data, Element type, int64_t at, float (&values)[kWidth], bool repeats = false) {
  if constexpr (kWidth > 1) {
    if (repeats) {
      float one[1];
      LoadPack(data, type, at, one);
      FRIT_UNROLL
      for (float& value : values) value = one[0];
      return;
    }
  }
  WithFloats(data, type, [&](const auto* floats) { LoadFloats(floats + at, values); });
}

template <int kWidth>
FRIT_DEVICE void StorePack(void* data, Element type, int64_t at, const float (&values)[kWidth]) {
  if (type == Element::kFloat32) return StoreFloats(static_cast<float*>(data) + at, values);
  if (type == Element::kFloat16) return StoreFloats(static_cast<Float16*>(data) + at, values);
  StoreFloats(static_cast<BFloat16*>(data) + at, values);
}

// One element of any type, or neighbours of a float type.
template <class Number, int kWidth>
FRIT_DEVICE void LoadNumbers(const void* data, Element type, int64_t at, Number (&values)[kWidth],
                             bool repeats = false) {
  if constexpr (kWidth == 1) {
    values[0] = LoadAs<Number>(data, type, at);
  } else {
    LoadPack(data, type, at, values, repeats);
  }
}

template <class Number, int kWidth>
FRIT_DEVICE void StoreNumbers(void* data, Element type, int64_t at, const Number (&values)[kWidth]) {
  if constexpr (kWidth == 1) {
    StoreAs(data, type, at, values[0]);
  } else {
    StorePack(data, type, at, values);
  }
}

FRIT_DEVICE void RaiseBadIndex(Fault* fault, int64_t index, int64_t size) {
  if (!Claim(&fault->raised)) return;
  fault->index = index;
  fault->size = size;
}

// Reads an index into an axis of `size`, which is not empty. A negative one counts from the end.
FRIT_DEVICE int64_t LoadIndex(const void* indices, Element type, int64_t at, int64_t size, Fault* fault) {
  const int64_t index =
      type == Element::kInt64 ? static_cast<const int64_t*>(indices)[at] : static_cast<const int32_t*>(indices)[at];
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  RaiseBadIndex(fault, index, size);
  return 0;
}

}  // namespace frit::cuda
