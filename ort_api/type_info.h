#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort_api/value.h"

struct OrtTensorTypeAndShapeInfo {
  static OrtTensorTypeAndShapeInfo Of(const frit::ort::Tensor& tensor);

  frit::ort::ElementType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  bool has_shape = false;
  std::vector<int64_t> shape;      // -1 where it varies.
  std::vector<std::string> names;  // By axis.
};

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtMapTypeInfo {
  frit::ort::ElementType key = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::shared_ptr<const OrtTypeInfo> value;
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> contents;
};

// Only the member of its kind is set.
struct OrtTypeInfo {
  static OrtTypeInfo Of(frit::Port port);
  static OrtTypeInfo Of(const OrtValue& value);

  ONNXType kind = ONNX_TYPE_UNKNOWN;
  std::string denotation;
  OrtTensorTypeAndShapeInfo tensor;
  OrtSequenceTypeInfo sequence;
  OrtMapTypeInfo map;
  OrtOptionalTypeInfo optional;
};
