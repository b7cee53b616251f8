#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "frit/frit.hpp"
#include "ort_api/element_type.h"
#include "ort_api/memory_info.h"

namespace frit::ort {

// A tensor as ONNX Runtime's callers know it: they may write to any, at any time, so it is no frit::Value.
struct Tensor {
  // Checks the type and the shape. It has no data yet, but for empty strings.
  Tensor(frit_dtype dtype, std::span<const int64_t> shape, OrtMemoryInfo memory = {});

  static std::shared_ptr<Tensor> Allocate(frit_dtype dtype, std::span<const int64_t> shape, OrtAllocator& allocator);

  // Whether a frit::Value can lie over the data.
  bool is_viewable() const;
  Value View() const;
  // With elements of its own, on the host.
  std::shared_ptr<Tensor> Clone(OrtAllocator& allocator) const;
  // Of one type and shape.
  void Assign(const Tensor& source);

  frit_dtype dtype;
  std::vector<int64_t> shape;
  OrtMemoryInfo memory;
  size_t count = 1;
  size_t bytes = 0;
  void* data = nullptr;
  std::shared_ptr<const void> owner;  // Null if the data is the application's.
  std::vector<std::string> strings;
};

}  // namespace frit::ort

// Copies share their tensors.
struct OrtValue {
  static OrtValue Of(std::shared_ptr<frit::ort::Tensor> tensor) { return {ONNX_TYPE_TENSOR, std::move(tensor)}; }
  // Copies the elements only if they are not the caller's to write, or are stored otherwise.
  static OrtValue From(const frit::Value& value);
  // Sorted by key, as ONNX Runtime's maps are. It copies both.
  static OrtValue Map(const frit::ort::Tensor& keys, const frit::ort::Tensor& values);

  // It borrows the elements where it can.
  frit::Value ToFrit() const;
  // Fails unless the value is one.
  frit::ort::Tensor& AsTensor() const;

  ONNXType kind = ONNX_TYPE_UNKNOWN;  // Which stands for an optional that has no value.
  std::shared_ptr<frit::ort::Tensor> tensor;
  std::vector<OrtValue> items;  // Of a sequence; or the keys and the values of a map.
};
