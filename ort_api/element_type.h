#pragma once

#include <onnxruntime_c_api.h>

#include "frit/frit.h"

namespace frit::ort {

using ElementType = ONNXTensorElementDataType;

inline constexpr ElementType kStrings = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;

// The codes are ONNX's, but for the last three, which ONNX Runtime took up in another order.
constexpr frit_dtype ToDtype(ElementType type) {
  const int code = type;
  if (code < FRIT_FLOAT8E8M0 || code > FRIT_INT2)
    return code < FRIT_FLOAT8E8M0 ? static_cast<frit_dtype>(code) : FRIT_UNDEFINED;
  return code == FRIT_INT2 ? FRIT_FLOAT8E8M0 : static_cast<frit_dtype>(code + 1);
}

constexpr ElementType ToElementType(frit_dtype dtype) {
  const int code = dtype;
  return static_cast<ElementType>(code < FRIT_FLOAT8E8M0 ? code : dtype == FRIT_FLOAT8E8M0 ? int{FRIT_INT2} : code - 1);
}

// ONNX Runtime packs narrow elements into bytes, where Frit gives each a byte. Zero for strings.
inline size_t ElementBits(frit_dtype dtype) {
  if (dtype == FRIT_INT4 || dtype == FRIT_UINT4 || dtype == FRIT_FLOAT4E2M1) return 4;
  return dtype == FRIT_INT2 || dtype == FRIT_UINT2 ? 2 : 8 * frit_dtype_size(dtype);
}

// Strings, and elements narrower than a byte, are stored otherwise in Frit.
inline bool HasSameLayout(frit_dtype dtype) { return ElementBits(dtype) >= 8; }

}  // namespace frit::ort
