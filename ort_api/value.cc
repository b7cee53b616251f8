#include "ort_api/value.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ort_api/allocator.h"
#include "ort_api/status.h"

namespace frit::ort {
namespace {

// The first element is in the lowest bits.
Value Unpack(const Tensor& tensor) {
  const size_t bits = ElementBits(tensor.dtype);
  const bool is_signed = tensor.dtype == FRIT_INT4 || tensor.dtype == FRIT_INT2;
  std::vector<int8_t> elements(tensor.count);
  for (size_t i = 0; i < tensor.count; ++i) {
    const auto top =
        static_cast<uint8_t>(static_cast<const uint8_t*>(tensor.data)[i * bits / 8] << (8 - bits - i * bits % 8));
    elements[i] = static_cast<int8_t>(is_signed ? static_cast<int8_t>(top) >> (8 - bits) : top >> (8 - bits));
  }
  return Value::Copy(tensor.dtype, elements.data(), tensor.shape);
}

void Pack(const uint8_t* elements, Tensor& tensor) {
  const size_t bits = ElementBits(tensor.dtype);
  auto* bytes = static_cast<uint8_t*>(tensor.data);
  std::fill_n(bytes, tensor.bytes, 0);
  for (size_t i = 0; i < tensor.count; ++i) bytes[i * bits / 8] |= (elements[i] & ((1 << bits) - 1)) << (i * bits % 8);
}

bool IsPacked(frit_dtype dtype) { return dtype != FRIT_STRING && ElementBits(dtype) < 8; }

std::shared_ptr<Tensor> TensorFrom(const Value& value) {
  if (IsPacked(value.dtype())) {
    const std::shared_ptr<Tensor> packed = Tensor::Allocate(value.dtype(), value.shape(), AllocatorOf());
    Pack(static_cast<const uint8_t*>(value.CopyTo("cpu").data()), *packed);
    return packed;
  }
  const auto tensor = std::make_shared<Tensor>(value.dtype(), value.shape(), OrtMemoryInfo::Of(value.device()));
  for (size_t i = 0; i < tensor->strings.size(); ++i) tensor->strings[i] = value.string(i);
  if (value.dtype() == FRIT_STRING) return tensor;
  const auto owner = std::make_shared<Value>(value.is_read_only() ? value.CopyTo(value.device()) : value);
  tensor->data = const_cast<void*>(owner->data());
  tensor->owner = owner;
  return tensor;
}

// Element `order[i]` of `source` becomes element i.
OrtValue Gather(const Tensor& source, std::span<const size_t> order) {
  const auto result = Tensor::Allocate(source.dtype, std::vector{std::ssize(order)}, AllocatorOf());
  const size_t size = frit_dtype_size(source.dtype);
  for (size_t i = 0; i < order.size(); ++i) {
    if (source.dtype == FRIT_STRING) {
      result->strings[i] = source.strings[order[i]];
    } else {
      std::memcpy(static_cast<char*>(result->data) + i * size, static_cast<const char*>(source.data) + order[i] * size,
                  size);
    }
  }
  return OrtValue::Of(result);
}

// The positions of the keys in ascending order. Of equal keys, the first counts.
template <class Key>
std::vector<size_t> SortedOrder(const Key* keys, size_t count) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](size_t position) -> const Key& { return keys[position]; };
  std::ranges::stable_sort(order, {}, key);
  order.erase(std::ranges::unique(order, {}, key).begin(), order.end());
  return order;
}

}  // namespace

Tensor::Tensor(frit_dtype dtype, std::span<const int64_t> shape, OrtMemoryInfo memory)
    : dtype(dtype), shape(shape.begin(), shape.end()), memory(std::move(memory)) {
  if (dtype != FRIT_STRING && ElementBits(dtype) == 0) Refuse("the tensor's element type is undefined or unknown");
  size_t bits = 0;
  bool overflows = false;
  for (const int64_t extent : shape) {
    Require(extent >= 0, "the tensor's shape has a negative dimension");
    overflows |= __builtin_mul_overflow(count, extent, &count);
  }
  Require(!overflows && !__builtin_mul_overflow(count, ElementBits(dtype), &bits), "the tensor's size overflows");
  bytes = bits / 8 + (bits % 8 != 0 ? 1 : 0);
  if (dtype == FRIT_STRING) strings.resize(count);
}

std::shared_ptr<Tensor> Tensor::Allocate(frit_dtype dtype, std::span<const int64_t> shape, OrtAllocator& allocator) {
  const auto tensor = std::make_shared<Tensor>(dtype, shape, *Required(allocator.Info(&allocator)));
  Allocated<char> block = ort::Allocate<char>(allocator, tensor->bytes);
  tensor->data = block.get();
  tensor->owner = std::move(block);
  return tensor;
}

bool Tensor::is_viewable() const {
  if (dtype == FRIT_STRING || IsPacked(dtype)) return false;
  return reinterpret_cast<uintptr_t>(data) % std::min<size_t>(frit_dtype_size(dtype), 8) == 0;
}

Value Tensor::View() const { return Value::Borrow(dtype, data, shape, memory.device()); }

std::shared_ptr<Tensor> Tensor::Clone(OrtAllocator& allocator) const {
  const std::shared_ptr<Tensor> copy = Allocate(dtype, shape, allocator);
  copy->Assign(*this);
  return copy;
}

void Tensor::Assign(const Tensor& source) {
  Require(dtype == source.dtype && shape == source.shape, "the two tensors differ in their type or their shape");
  strings = source.strings;
  const auto as_bytes = [](const Tensor& tensor) {
    return Value::Borrow(FRIT_UINT8, tensor.data, {static_cast<int64_t>(tensor.bytes)}, tensor.memory.device());
  };
  if (bytes > 0) as_bytes(*this).Assign(as_bytes(source));
}

}  // namespace frit::ort

using namespace frit;
using namespace frit::ort;

OrtValue OrtValue::From(const Value& value) {
  if (value.kind() == FRIT_TENSOR) return Of(TensorFrom(value));
  if (value.kind() == FRIT_MAP) {
    const auto [keys, values] = value.entries();
    return Map(*TensorFrom(keys), *TensorFrom(values));
  }
  OrtValue result = {value.kind() == FRIT_SEQUENCE ? ONNX_TYPE_SEQUENCE : ONNX_TYPE_UNKNOWN};
  for (size_t i = 0; i < value.count(); ++i) result.items.push_back(From(value.item(i)));
  return result;
}

OrtValue OrtValue::Map(const Tensor& keys, const Tensor& values) {
  Require(keys.dtype == FRIT_INT64 || keys.dtype == FRIT_STRING, "a map's keys are int64 or strings");
  Require(keys.count == values.count, "a map needs as many values as keys");
  Require(keys.memory.is_host() && values.memory.is_host() && !IsPacked(values.dtype),
          "a map's keys and values are whole bytes on the CPU");
  const std::vector<size_t> order = keys.dtype == FRIT_STRING
                                        ? SortedOrder(keys.strings.data(), keys.count)
                                        : SortedOrder(static_cast<const int64_t*>(keys.data), keys.count);
  return {ONNX_TYPE_MAP, nullptr, {Gather(keys, order), Gather(values, order)}};
}

Value OrtValue::ToFrit() const {
  if (kind == ONNX_TYPE_UNKNOWN) return {};
  if (kind == ONNX_TYPE_MAP) return Value::Map(items[0].ToFrit(), items[1].ToFrit());
  if (kind == ONNX_TYPE_SEQUENCE) {
    std::vector<Value> parts;
    parts.reserve(items.size());
    for (const OrtValue& item : items) parts.push_back(item.ToFrit());
    return Value::Sequence(parts);
  }
  if (tensor->is_viewable()) return tensor->View();
  if (tensor->dtype == FRIT_STRING) return Value::Strings(tensor->strings, tensor->shape);
  if (!tensor->memory.is_host()) return Of(tensor->Clone(AllocatorOf())).ToFrit().CopyTo("cpu");
  return IsPacked(tensor->dtype) ? Unpack(*tensor) : Value::Copy(tensor->dtype, tensor->data, tensor->shape);
}

Tensor& OrtValue::AsTensor() const {
  Require(tensor != nullptr, "the value is not a tensor");
  return *tensor;
}
