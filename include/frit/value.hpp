// Part of frit.hpp: the values that a model takes and gives, and its ports, which describe them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "frit/error.hpp"

namespace frit {
inline namespace v1 {
namespace detail {

// Wraps each handle, or frees them all.
template <class Wrapper>
std::vector<Wrapper> Adopt(std::vector<frit_value*>& handles) try {
  std::vector<Wrapper> values;
  values.reserve(handles.size());
  for (frit_value*& handle : handles) values.emplace_back(std::exchange(handle, nullptr));
  return values;
} catch (...) {
  for (frit_value* handle : handles) frit_value_free(handle);
  throw;
}

template <class T>
constexpr frit_dtype DtypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "pass this element type as a frit_dtype");
  if (std::is_same_v<T, bool>) return FRIT_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? FRIT_FLOAT32 : FRIT_FLOAT64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? FRIT_INT8 : FRIT_UINT8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? FRIT_INT16 : FRIT_UINT16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? FRIT_INT32 : FRIT_UINT32;
  return std::is_signed_v<T> ? FRIT_INT64 : FRIT_UINT64;
}

inline size_t ByteSize(frit_dtype dtype, const std::vector<int64_t>& shape) {
  size_t bytes = frit_dtype_size(dtype);
  for (const int64_t extent : shape) bytes *= static_cast<size_t>(extent);
  return bytes;
}

}  // namespace detail

// An input or an output of a model. It lasts as long as its session.
class Port {
 public:
  explicit Port(const frit_port* handle) : handle_(handle) {}
  const frit_port* handle() const { return handle_; }

  std::string name() const { return frit_port_name(handle_); }
  std::string type() const { return frit_port_type(handle_); }
  frit_kind kind() const { return frit_port_kind(handle_); }
  frit_dtype dtype() const { return frit_port_dtype(handle_); }
  bool is_optional() const { return frit_port_is_optional(handle_) != 0; }
  bool has_default() const { return frit_port_has_default(handle_) != 0; }
  std::optional<Port> contents() const {
    const frit_port* inner = frit_port_contents(handle_);
    return inner ? std::optional(Port(inner)) : std::nullopt;
  }
  frit_dtype key_dtype() const { return frit_port_key_dtype(handle_); }
  std::string denotation() const { return frit_port_denotation(handle_); }
  int rank() const { return frit_port_rank(handle_); }
  int64_t extent(size_t axis) const { return frit_port_extent(handle_, axis); }
  std::string dim_name(size_t axis) const { return frit_port_dim_name(handle_, axis); }

 private:
  const frit_port* handle_;
};

// A tensor, a sequence, a map or none. Copies share the elements.
class Value {
 public:
  // None.
  Value() : Value(Make(frit_value_none)) {}
  // Takes over the handle.
  explicit Value(frit_value* handle) : handle_(handle, frit_value_free) {}
  const frit_value* handle() const { return handle_.get(); }

  static Value Borrow(frit_dtype dtype, const void* data, const std::vector<int64_t>& shape,
                      const std::string& device = "cpu") {
    return Make(frit_value_borrow_on, device.c_str(), dtype, shape.data(), shape.size(), data,
                detail::ByteSize(dtype, shape));
  }
  template <class T>
  static Value Borrow(const T* data, const std::vector<int64_t>& shape, const std::string& device = "cpu") {
    return Borrow(detail::DtypeOf<T>(), data, shape, device);
  }
  static Value Allocate(frit_dtype dtype, const std::vector<int64_t>& shape, const std::string& device = "cpu") {
    return Make(frit_value_allocate, device.c_str(), dtype, shape.data(), shape.size());
  }
  // Keeps `owner` for as long as anything holds the elements.
  static Value Wrap(frit_dtype dtype, const void* data, const std::vector<int64_t>& shape, bool read_only,
                    std::shared_ptr<const void> owner, const std::string& device = "cpu") {
    using Owner = std::shared_ptr<const void>;
    auto kept = std::make_unique<Owner>(std::move(owner));
    auto* handle = detail::Receive<frit_value>(frit_value_wrap, device.c_str(), dtype, shape.data(), shape.size(), data,
                                               detail::ByteSize(dtype, shape), read_only ? 1 : 0, kept.get(),
                                               [](void* owned) { delete static_cast<Owner*>(owned); });
    std::ignore = kept.release();  // The handle owns it now.
    return Value(handle);
  }
  static Value FromDLPack(DLManagedTensorVersioned* tensor) { return Make(frit_value_from_dlpack, tensor); }
  static Value FromStridedDLPack(DLManagedTensorVersioned* tensor) {
    return Make(frit_value_from_strided_dlpack, tensor);
  }
  static Value Copy(frit_dtype dtype, const void* data, const std::vector<int64_t>& shape) {
    return Make(frit_value_copy, dtype, shape.data(), shape.size(), data, detail::ByteSize(dtype, shape));
  }
  template <class T>
  static Value Copy(const T* data, const std::vector<int64_t>& shape) {
    return Copy(detail::DtypeOf<T>(), data, shape);
  }
  static Value Strings(const std::vector<std::string>& strings, const std::vector<int64_t>& shape) {
    std::vector<const char*> pointers;
    std::vector<size_t> lengths;
    for (const std::string& text : strings) {
      pointers.push_back(text.data());
      lengths.push_back(text.size());
    }
    return Make(frit_value_strings, shape.data(), shape.size(), pointers.data(), lengths.data(), strings.size());
  }
  static Value Sequence(const std::vector<Value>& items) {
    std::vector<const frit_value*> handles;
    handles.reserve(items.size());
    for (const Value& item : items) handles.push_back(item.handle());
    return Make(frit_value_sequence, handles.data(), handles.size());
  }
  static Value Map(const Value& keys, const Value& values) {
    return Make(frit_value_map, keys.handle(), values.handle());
  }

  static Value Load(const std::string& path, Port port = Port(nullptr), std::string* name = nullptr) {
    frit_value* handle = nullptr;
    char* text = nullptr;
    detail::Check(frit_value_load(path.c_str(), port.handle(), &handle, name ? &text : nullptr));
    Value value(handle);
    if (name) *name = detail::TakeText(text);
    return value;
  }
  void Save(const std::string& path) const { detail::Check(frit_value_save(handle(), path.c_str())); }
  Value To(frit_dtype dtype) const { return Make(frit_value_convert, handle(), dtype); }
  DLManagedTensorVersioned* ToDLPack() const {
    return detail::Receive<DLManagedTensorVersioned>(frit_value_to_dlpack, handle());
  }
  void Assign(const Value& source) const { detail::Check(frit_value_assign(handle(), source.handle())); }
  Value CopyTo(const std::string& device) const {
    Value copy = Allocate(dtype(), shape(), device);
    copy.Assign(*this);
    return copy;
  }

  std::string device() const { return frit_value_device(handle()); }
  frit_kind kind() const { return frit_value_kind(handle()); }
  size_t count() const { return frit_value_count(handle()); }
  frit_dtype dtype() const { return frit_value_dtype(handle()); }
  std::vector<int64_t> shape() const {
    const int64_t* extents = frit_value_shape(handle());
    return {extents, extents + frit_value_rank(handle())};
  }
  // Throws unless T is the element type, or void.
  template <class T = void>
  const T* data() const {
    if constexpr (!std::is_void_v<T>) Require(detail::DtypeOf<T>());
    return static_cast<const T*>(frit_value_data(handle()));
  }
  // Copies of this Value count as one holder.
  bool is_shared() const { return frit_value_is_shared(handle()) != 0; }
  bool is_read_only() const { return frit_value_is_read_only(handle()) != 0; }
  std::string_view string(size_t index) const {
    Require(FRIT_STRING);
    size_t length = 0;
    const char* text = frit_value_string(handle(), index, &length);
    if (!text) throw Error(FRIT_INVALID, "the tensor has no element " + std::to_string(index));
    return {text, length};
  }
  Value item(size_t index) const { return Make(frit_value_item, handle(), index); }
  // The keys and the values of a map.
  std::pair<Value, Value> entries() const {
    frit_value* keys = nullptr;
    frit_value* values = nullptr;
    detail::Check(frit_value_entries(handle(), &keys, &values));
    return {Value(keys), Value(values)};
  }

 private:
  friend class Call;
  friend class Node;

  explicit Value(std::shared_ptr<const frit_value> handle) : handle_(std::move(handle)) {}
  static std::optional<Value> Lend(const frit_value* handle) {
    if (!handle) return std::nullopt;
    return Value(std::shared_ptr<const frit_value>(std::shared_ptr<void>(), handle));
  }
  template <class Function, class... Arguments>
  static Value Make(Function function, Arguments... arguments) {
    return Value(detail::Receive<frit_value>(function, arguments...));
  }
  void Require(frit_dtype wanted) const {
    if (dtype() == wanted) return;
    throw Error(FRIT_INVALID,
                std::string("the value holds ") + frit_dtype_name(dtype()) + ", not " + frit_dtype_name(wanted));
  }

  std::shared_ptr<const frit_value> handle_;
};

inline void OrderStreams(const std::string& device, void* producer, void* consumer) {
  detail::Check(frit_stream_order(device.c_str(), producer, consumer));
}

inline void SynchronizeStream(const std::string& device, void* stream) {
  detail::Check(frit_stream_synchronize(device.c_str(), stream));
}

}  // namespace v1
}  // namespace frit
