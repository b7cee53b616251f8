#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/data_type.h"
#include "src/base/memory.h"
#include "src/base/shape.h"

namespace frit {

class Provider;
class ThreadPool;

// A dense row-major array. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;

  // Uninitialised host memory; strings start empty.
  static StatusOr<Tensor> Allocate(DataType dtype, Shape shape);
  static Tensor Share(DataType dtype, Shape shape, Buffer buffer);
  // Points into memory that is only lent: a caller's input, or a model's bytes while it loads. Those may be
  // unaligned, so read them with memcpy or unaligned loads, or take Owned() first.
  static Tensor Borrow(DataType dtype, Shape shape, const void* data, Buffer lease = nullptr);
  // A weight that stays in its file, and counts as borrowed. The first use of its elements calls `load`, perhaps with
  // a pool, and throws std::bad_alloc if that fails.
  static Tensor Lazy(DataType dtype, Shape shape, std::function<StatusOr<Buffer>(ThreadPool*)> load,
                     std::string origin = {});

  // For small tensors. `values` holds one value per element.
  template <class T>
  static Tensor Of(Shape shape, Span<const T> values) {
    Tensor tensor = AllocateSmall(kDataTypeOf<T>, std::move(shape));
    std::copy(values.begin(), values.end(), tensor.mutable_data<T>());
    return tensor;
  }
  template <class T>
  static Tensor Vector(Span<const T> values) {
    return Of<T>({static_cast<int64_t>(values.size())}, values);
  }
  // `value` rounded to `dtype`.
  static Tensor Scalar(double value, DataType dtype);

  bool defined() const { return dtype_ != kUndefined; }
  bool borrowed() const { return borrowed_; }
  // Whether anything else may see the elements.
  bool shared() const { return borrowed_ || owner_.use_count() != 1; }
  // Names a lazy tensor's bytes without reading them: in any process, equal origins mean equal bytes. Empty if unknown.
  std::string_view origin() const;
  // The provider in whose memory the elements lie; null for the host.
  const Provider* device() const { return device_; }
  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t count() const { return ElementCount(shape_); }
  size_t bytes() const { return count() * ElementSize(dtype_); }

  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(lazy_ ? LoadedData() : data_);
  }
  template <class T = void>
  T* mutable_data() {
    return static_cast<T*>(data_);
  }
  template <class T>
  Span<const T> values() const {
    return Span<const T>(data<T>(), static_cast<size_t>(count()));
  }

  // The same elements under another shape of the same count.
  Tensor Reshaped(Shape shape) const;
  // The elements from this many bytes on. They count as shared for as long as the whole, or another part, is held.
  Tensor Part(size_t offset, Shape shape) const {
    Tensor part = Reshaped(std::move(shape));
    part.data_ = const_cast<std::byte*>(data<std::byte>()) + offset;
    part.lazy_ = false;
    return part;
  }
  // Declares that the address is one in the memory of `device`.
  Tensor On(const Provider* device) && {
    device_ = device;
    return std::move(*this);
  }

  // The rest read the elements, so the tensor must be on the host.
  StatusOr<Tensor> Clone() const;
  // This tensor or, if it is borrowed, an equal one that is not. A pool speeds up the first touch of each page.
  StatusOr<Tensor> Owned(ThreadPool* pool = nullptr) const;
  // Converts as the Cast operator does by default.
  StatusOr<Tensor> To(DataType dtype) const;
  // For small tensors of numbers or booleans.
  std::vector<double> ToDoubles() const;
  Shape ToInts() const;

  // Same type, shape and bits.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  class Loader;

  // Throws std::bad_alloc, like any small allocation.
  static Tensor AllocateSmall(DataType dtype, Shape shape);
  const void* LoadedData() const;

  DataType dtype_ = kUndefined;
  bool borrowed_ = false;
  bool lazy_ = false;  // Then `owner_` is a Loader.
  Shape shape_;
  void* data_ = nullptr;
  Buffer owner_;
  const Provider* device_ = nullptr;
};

// Copies `count` elements between host buffers: bytes, or strings by assignment.
void CopyElements(DataType dtype, const void* source, void* target, int64_t count);

}  // namespace frit
